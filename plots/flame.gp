# A differential flame graph. Also set: unit, depth, and labels[] with a text for each box.
# A row holds: left, right, depth, and the change in the box's own cost, from -1 to 1.
stats data using 2 nooutput
eval frame(1, 24, 58)
eval from_zero('x', STATS_max, 10)
set yrange [0:depth]
unset ytics
unset grid
set border 1
set xlabel unit font 'sans,10' offset 0, 0.3
set palette defined (-1 '#56B4E9', 0 '#E8E8E8', 1 '#F0883E')
set cbrange [-1:1]
unset colorbox
set style fill solid border linecolor rgb 'white'
plot data using 1:3:1:2:3:($3 + 1):4 with boxxyerror fillcolor palette, \
     data using 1:($3 + 0.5):(labels[int($0) + 1]) with labels left offset 0.3, 0 font 'sans,9'
