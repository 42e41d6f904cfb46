# One panel for each version, and one line for each wait, from the lowest rate to the highest.
# Here versions[] holds the waits, and panels[] the versions. Also set: legend_by_shape.
stats data using 1:2 nooutput
eval from_zero('x', STATS_max_x * 1.2, panel_columns > 2 ? 5 : 8)
eval spanning('y', STATS_min_y, STATS_max_y, 6)
set xlabel 'CPU, both peers (cores)' font 'sans,10' offset 0, 0.3

set multiplot
do for [p = 1:|panels|] {
    eval frame(p, 70, 58)
    set ylabel (column_of(p) > 0 ? '' : 'Median latency (µs)') font 'sans,10' offset 1, 0
    plot for [v = 1:|versions|] data index block(p, v) using 1:2 with linespoints linewidth 1.5 \
             dashtype v pointtype shape(v) pointsize 1.1 linecolor rgb colour(p), \
         for [v = 1:|versions|] data index block(p, v) using 1:2:($4 > 0 ? short($3) : '') \
             with labels left offset 0.7, 0.6 font 'sans,9'
    unset label
}
unset multiplot
