# One panel for each wait, one line for each version. Also set: sizes[], size_names[].
stats data using 3:4 nooutput
set logscale xy
set xrange [sizes[1] / 2.0:sizes[|sizes|] * 2.0]
set yrange [(STATS_min_x > 0 ? STATS_min_x : STATS_max_y / 1e4) / 1.5:STATS_max_y * 1.5]
if (STATS_max_y < 30 * STATS_min_x) { unset logscale y; set yrange [0:STATS_max_y * 1.1] }
set xtics ()
do for [s = 1:|sizes|] { set xtics add (size_names[s] sizes[s]) }
if (|sizes| * |panels| > 12) { set xtics rotate by 45 right }
set format y '%g'
set xlabel 'Payload size'
set ylabel 'Gbit/s'

set multiplot layout 1, |panels| margins 0.08, 0.98, from_bottom(110), panels_top spacing 0.06
do for [p = 1:|panels|] {
    set title panels[p]
    plot for [v = 1:|versions|] data index block(p, v) using 1:2:3:4 \
             with yerrorlines linewidth 2 pointtype 7 pointsize 0.7 linecolor rgb colour(v)
    unset label
    unset ylabel
}
unset multiplot
