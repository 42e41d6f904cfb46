# The revisions that were measured, in the order of history. Also set: unit.
# A row holds: order, value, low, high, and whether it is the first with a confirmed change.
stats data using 4 nooutput
eval frame(1, 6, 58)
eval name_rows(1)
eval from_zero('x', STATS_max * 1.1, 10)
set xlabel unit font 'sans,10' offset 0, 0.3

plot data using 2:1 with lines linecolor '#bbbbbb', \
     data using 2:($5 > 0 ? NaN : $1):3:4 with xerrorbars linewidth 2 pointtype 7 linecolor rgb colour(1), \
     data using 2:($5 > 0 ? $1 : NaN):3:4 with xerrorbars linewidth 2 pointtype 5 pointsize 1.5 \
         linecolor rgb colour(2)
