# Every start as a dot, one row for each version. Also set: unit.
# A row holds: version, value, and a shift that keeps equal values apart.
stats data using 2 nooutput
smallest = STATS_min; largest = STATS_max
eval frame(1, 6, 58)
eval name_rows(1)
eval spanning('x', smallest, largest, 10)
set xlabel unit font 'sans,10' offset 0, 0.3
# Zero has no place on a logarithmic axis, so it is drawn at the edge.
edge = smallest == 0 ? largest / 1e4 : 0
if (edge > 0) { set xtics add ('0' edge) }
do for [r = 2:|rows|:2] {
    set object r rectangle from graph 0, first r - 0.5 to graph 1, first r + 0.5 behind \
        fillcolor '#f3f3f3' fillstyle solid noborder
}

plot for [v = 1:|rows|] data using (most($2, edge)):($1 == v ? v + $3 : NaN) \
    with points pointtype 7 pointsize 0.7 linecolor rgb colour(v)
