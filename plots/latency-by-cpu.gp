# One panel for each version, and one line for each wait, from the lowest rate to the highest.
# Here versions[] holds the waits, and panels[] the versions.
stats data using 1:2 nooutput
set xrange [0:STATS_max_x * 1.2]
set logscale y
set yrange [STATS_min_y / 1.5:STATS_max_y * 1.5]
if (STATS_max_y < 20 * STATS_min_y) { unset logscale y; set yrange [0:STATS_max_y * 1.15] }
set format y '%g'
set xlabel 'CPU, both peers (cores)'
set ylabel 'Median latency (µs)'
rate(r) = r >= 1e6 ? sprintf('%gM', r / 1e6) : r >= 1e3 ? sprintf('%gk', r / 1e3) : sprintf('%g', r)

set multiplot layout 1, |panels| margins 0.08, 0.98, from_bottom(90), panels_top spacing 0.06
do for [p = 1:|panels|] {
    set title panels[p]
    plot for [v = 1:|versions|] data index block(p, v) using 1:2 \
             with linespoints linewidth 2 pointtype 7 linecolor rgb colour(v), \
         for [v = 1:|versions|] data index block(p, v) using 1:2:($4 > 0 ? rate($3) : '') \
             with labels left offset 0.7, 0.5 font 'sans,9' textcolor rgb colour(v)
    unset label
    unset ylabel
}
unset multiplot
