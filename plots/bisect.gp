# The revisions that were measured, in the order of history. Also set: revisions[], unit.
stats data using 4 nooutput
set xrange [0.4:|revisions| + 0.6]
set yrange [0:STATS_max > 0 ? STATS_max * 1.1 : 1]
set xtics () rotate by 45 right font 'monospace,9'
do for [r = 1:|revisions|] { set xtics add (revisions[r] r) }
set format y '%.3h'
set ylabel unit
set lmargin at screen 0.1
set tmargin at screen panels_top
set bmargin at screen from_bottom(125)

plot data using 1:2 with lines linecolor '#bbbbbb', \
     data using 1:($5 > 0 ? NaN : $2):3:4 with yerrorbars linewidth 2 pointtype 7 linecolor rgb colour(1), \
     data using 1:($5 > 0 ? $2 : NaN):3:4 with yerrorbars linewidth 2 pointtype 5 pointsize 1.5 \
         linecolor rgb colour(2)
