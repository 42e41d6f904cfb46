# One panel for each gate, over the runs. Also set: units[], ticks[], dates[], marks[], causes[].
dot = ticks[|ticks|] < 60 ? 0.5 : 0

set multiplot
do for [p = 1:|panels|] {
    set xrange [*:*]; set yrange [*:*]
    stats data index p - 1 using (most($2, $3)) nooutput
    eval frame(p, 90, strlen(dates[1]) > 10 ? 112 : 76)
    eval from_zero('y', STATS_max * 1.12, 6)
    set ylabel units[p] font 'sans,10'
    set xrange [-0.5:ticks[|ticks|] + 0.5]
    set xtics () rotate by 45 right font 'sans,9'
    do for [t = 1:|ticks|] { set xtics add (dates[t] ticks[t]) }
    do for [m = 2:|marks|] {
        set arrow m from marks[m] - 0.5, graph 0 to marks[m] - 0.5, graph 1 \
            nohead dashtype 2 linecolor '#555555'
        set label m causes[m] at marks[m] - 0.5, graph 0.02 left rotate by 90 offset 0.8, 0 \
            font 'sans,9' front
    }
    if (dot > 0) {
        plot for [v = 1:2] data index p - 1 using 1:v + 1 \
            with linespoints linewidth 1.5 pointtype shape(v) pointsize dot linecolor rgb colour(v)
    } else {
        plot for [v = 1:2] data index p - 1 using 1:v + 1 with lines linecolor rgb colour(v)
    }
    unset label; unset arrow
}
unset multiplot
