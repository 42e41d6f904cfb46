# The rate during the worst start and during a healthy one. Also set: version, legend_by_shape.
stats data using 1:2 nooutput
eval frame(1, 90, 60)
eval from_zero('x', STATS_max_x * 1.03, 10)
eval from_zero('y', STATS_max_y * 1.1, 6)
set xlabel 'Time since the window began (ms)'
set ylabel 'Messages per second'

plot for [v = 1:2] data index v - 1 using 1:2 with linespoints linewidth (v == 1 ? 3 : 1) \
    dashtype v pointtype shape(v) linecolor rgb colour(version)
