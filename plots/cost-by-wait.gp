# One panel for each metric, one group of bars for each wait. Also set: waits[].
bar = 0.8 / |versions|
place(x, version) = x + (version - (|versions| + 1) / 2.0) * bar
bars = |versions| * |waits| * |panels|
crowded = bars > 18
tilted = |waits| * |panels| > 12

set style fill solid noborder
set boxwidth 0.92 * bar

# A value stands on its bar, so the interval is drawn at the bar's edge.
set multiplot
do for [p = 1:|panels|] {
    set xrange [*:*]; set yrange [*:*]
    stats data index block(p, 1):block(p, |versions|) using 2:4 nooutput
    edge = capped(STATS_max_y, STATS_max_x)
    eval frame(p, 64, tilted ? 70 : 40)
    eval from_zero('y', edge * 1.18, 6)
    set xrange [0.5:|waits| + 0.5]
    set xtics () scale 0
    do for [w = 1:|waits|] { set xtics add (waits[w] w) }
    if (tilted) { set xtics rotate by 30 right }
    plot for [v = 1:|versions|] data index block(p, v) \
             using (place($1, v)):2 with boxes linecolor rgb colour(v), \
         for [v = 1:|versions|] data index block(p, v) \
             using (place($1, v) - 0.4 * bar):3:(0):(least($4, edge) - $3) with vectors nohead linewidth 1.5 linecolor '#222222', \
         for [v = 1:|versions|] data index block(p, v) \
             using (place($1, v)):2:(bars > 48 ? '' : short($2)):(crowded ? 90 : 0) \
             with labels rotate variable offset 0, (crowded ? 1.3 : 0.6) font 'sans,9'
    unset label
}
unset multiplot
