# Latency by percentile, one line for each version. A row holds: nines (2 is 99%), microseconds.
stats data using 1:2 nooutput
array percentiles[6] = ['90', '99', '99.9', '99.99', '99.999', '99.9999']
eval frame(1, 90, 60)
eval spanning('y', STATS_min_y, STATS_max_y, 6)
set xrange [0:STATS_max_x * 1.03]
set xtics ('0' 0, '50' log10(2))
do for [n = 1:|percentiles|] { set xtics add (percentiles[n] n) }
set grid xtics ytics
set xlabel 'Percentile of messages'
set ylabel 'Latency (µs)'

plot for [v = 1:|versions|] data index v - 1 using 1:2 with linespoints linewidth 2 \
    pointtype shape(v) pointsize 0.9 pointinterval 4 linecolor rgb colour(v)
