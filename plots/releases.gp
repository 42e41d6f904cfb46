# One panel for each metric, and one line for each provider, which versions[] names here.
# Also set: releases[], units[].
set multiplot
do for [p = 1:|panels|] {
    set xrange [*:*]; set yrange [*:*]; unset logscale y
    stats data index block(p, 1):block(p, |versions|) using 2 nooutput
    eval frame(p, 84, 84)
    eval spanning('y', STATS_min, STATS_max, 6)
    set ylabel units[p] font 'sans,10'
    set xrange [0.5:|releases| + 0.5]
    set xtics () rotate by 45 right font 'sans,9'
    do for [r = 1:|releases|] { set xtics add (releases[r] r) }
    plot for [v = 1:|versions|] data index block(p, v) using 1:2 \
             with linespoints linewidth 1.5 pointtype shape(v) pointsize 0.9 linecolor rgb colour(v), \
         for [v = 1:|versions|] data index block(p, v) using ($3 > 0 ? $1 : -9):2 \
             with points pointtype 6 pointsize 2.2 linecolor 'black'
    unset label
}
unset multiplot
