# Each gate's change with its interval. Also set: version, changes[], and the widest margin.
# A row holds: row, ratio, low, high, whether it was called, and margin; all ratios as log2.
stats data using 3:4 nooutput
reach = most(most(-STATS_min_x, STATS_max_y), 1.5 * margin) * 1.08
set xrange [-reach:reach]
set xtics ('0' 0)
step = reach > 1.2 ? ceil(reach / 4) : round_step((2 ** reach - 1) / 3)
do for [t = -8:8] {
    x = reach > 1.2 ? t * step : t * step > -1 ? log(1 + t * step) / log(2) : 0
    set xtics add (percent(x) x)
}
set arrow 1 from 0, graph 0 to 0, graph 1 nohead linecolor '#555555'
set xlabel 'Change from the base' font 'sans,10' offset 0, 0.3

eval frame(1, 6, 58)
eval name_rows(1)
set rmargin at screen 1 - 170.0 / width
do for [r = 1:|rows|] { set label 100 + r changes[r] at graph 1, first r left offset 1, 0 font 'sans,10' }
plot data using (0):1:(-$6):6:($1 - 0.5):($1 + 0.5) with boxxyerror fillstyle solid noborder \
         linecolor '#e8e8e8', \
     data using 2:1:3:4 with xerrorbars linewidth 2 pointtype -1 linecolor rgb colour(version), \
     data using 2:1 with points pointtype 7 pointsize 1.2 linecolor rgb colour(version), \
     data using 2:($5 > 0 ? NaN : $1) with points pointtype 7 pointsize 0.8 linecolor 'white'
