# Each gate's change with its interval, with worse on the right. Also set: changes[] and reach.
# A row holds: row, harm, low, high, worse (1) or better (-1), and margin; all factors as log2.
set xrange [-reach:reach]
set xtics ('same' 0)
step = reach > 1.2 ? ceil(reach / 4) : round_step((2 ** reach - 1) / 3)
do for [t = 1:8] {
    x = reach > 1.2 ? t * step : log(1 + t * step) / log(2)
    set xtics add (times(x) x, times(x) -x)
}
set arrow 1 from 0, graph 0 to 0, graph 1 nohead linecolor '#555555'
set xlabel 'Times better than the base (left), or worse (right)' font 'sans,10' offset 0, 0.3
tint(called) = called > 0 ? 0xD55E00 : called < 0 ? 0x0072B2 : 0x777777

eval frame(1, 6, 58)
eval name_rows(1)
set rmargin at screen 1 - 170.0 / width
do for [r = 1:|rows|] { set label 100 + r changes[r] at graph 1, first r left offset 1, 0 font 'sans,10' }
plot data using (0):1:(within(-$6)):(within($6)):($1 - 0.5):($1 + 0.5) with boxxyerror \
         fillstyle solid noborder linecolor '#e8e8e8', \
     data using (within($2)):1:(within($3)):(within($4)):(tint($5)) with xerrorbars linewidth 2 \
         pointtype -1 linecolor rgb variable, \
     data using (within($2)):1:(tint($5)) with points pointtype 7 pointsize 1.2 linecolor rgb variable, \
     data using (within($2)):($5 != 0 ? NaN : $1) with points pointtype 7 pointsize 0.8 linecolor 'white'
