# One panel for each metric, one group of bars for each wait. Also set: waits[].
bar = 0.8 / |versions|
place(x, version) = x + (version - (|versions| + 1) / 2.0) * bar
short(y) = y >= 1e6 ? sprintf('%.3gM', y / 1e6) : y >= 999.5 ? sprintf('%.3gk', y / 1e3) : \
           y >= 0.1 || y == 0 ? sprintf('%.3g', y) : sprintf('%.1g', y)
crowded = |versions| * |waits| > 6

set style fill solid noborder
set boxwidth 0.92 * bar
set errorbars (crowded ? 0.4 : 1)
set xrange [0.4:|waits| + 0.6]
set xtics () scale 0
do for [w = 1:|waits|] { set xtics add (waits[w] w) }
if (|waits| > 4) { set xtics rotate by 30 right }
set format y '%.3h'

set multiplot layout 1, |panels| margins 0.07, 0.98, from_bottom(85), panels_top spacing 0.07
do for [p = 1:|panels|] {
    set yrange [*:*]
    stats data index block(p, 1):block(p, |versions|) using 4 nooutput
    set yrange [0:STATS_max > 0 ? STATS_max * 1.18 : 1]
    set title panels[p]
    plot for [v = 1:|versions|] data index block(p, v) \
             using (place($1, v)):2 with boxes linecolor rgb colour(v), \
         for [v = 1:|versions|] data index block(p, v) \
             using (place($1, v)):2:3:4 with yerrorbars pointtype -1 linecolor '#222222', \
         for [v = 1:|versions|] data index block(p, v) \
             using (place($1, v)):4:(|versions| * |waits| > 24 ? '' : short($2)):(crowded ? 90 : 0) \
             with labels rotate variable offset 0, (crowded ? 1.3 : 0.6) font 'sans,9'
    unset label
}
unset multiplot
