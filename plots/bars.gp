# One panel for each figure, and one bar for each version. Also set: units[], same_scale.
# A row holds: version, value, low, high, and the part of the bar that is solid.
set style fill solid noborder
set errorbars 0
# A value stands at the end of its bar, this many rows above the line of its interval.
above = |rows| < 4 ? 0.2 : 0.3

set multiplot
do for [p = 1:|panels|] {
    set xrange [*:*]; set yrange [*:*]
    stats data index (same_scale ? 0 : p - 1):(same_scale ? |panels| - 1 : p - 1) using 2:4 nooutput
    edge = capped(STATS_max_y, STATS_max_x)
    eval frame(p, 6, 58)
    eval name_rows(p)
    eval from_zero('x', edge * panel_width / (panel_width - 66), panel_width > 400 ? 8 : 4)
    set xlabel units[p] font 'sans,10' offset 0, 0.3
    plot for [v = 1:|rows|] data index p - 1 using 2:($1 == v ? v : NaN):(0):2:(v - 0.36):(v + 0.36) \
             with boxxyerror fillstyle solid 0.35 noborder linecolor rgb colour(v), \
         for [v = 1:|rows|] data index p - 1 using 2:($1 == v ? v : NaN):(0):5:(v - 0.36):(v + 0.36) \
             with boxxyerror linecolor rgb colour(v), \
         data index p - 1 using 2:($3 < $4 ? $1 : NaN):3:(least($4, edge)) \
             with xerrorbars pointtype -1 linecolor '#222222', \
         data index p - 1 using 2:($3 < $4 ? $1 - above : $1):(short($2)) \
             with labels left offset 0.5, 0 font 'sans,9'
    unset label
}
unset multiplot
