# One panel for each wait or figure, one line for each version. Also set: unit, sizes[], size_names[].
stats data using 3:4 nooutput
eval spanning('y', STATS_min_x, STATS_max_y, 6)
set logscale x
set xrange [sizes[1] / 2.0:sizes[|sizes|] * 2.0]
set xtics ()
do for [s = 1:|sizes|] { set xtics add (size_names[s] sizes[s]) }
tilted = |sizes| * panel_columns > 12
if (tilted) { set xtics rotate by 45 right }
set xlabel 'Payload size' font 'sans,10' offset 0, 0.3

# Many versions stand a little apart at each size, so that none hides another.
apart(size, version) = |versions| < 3 ? size : size * 2.0 ** ((version - 0.5) / |versions| - 0.5)

set multiplot
do for [p = 1:|panels|] {
    eval frame(p, 76, tilted ? 90 : 58)
    set ylabel (column_of(p) > 0 ? '' : unit) font 'sans,10' offset 1, 0
    plot for [v = 1:|versions|] data index block(p, v) using (apart($1, v)):2:3:4 with yerrorlines \
             linewidth (|versions| > 4 ? 1.2 : 2) pointtype shape(v) pointsize 0.9 linecolor rgb colour(v)
    unset label
}
unset multiplot
