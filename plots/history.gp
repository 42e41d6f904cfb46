# One panel for each gate, over the runs. Also set: ticks[], dates[], marks[], causes[].
set xrange [-0.5:ticks[|ticks|] + 0.5]
set yrange [0:*]
set offsets 0, 0, graph 0.12, 0
set xtics () rotate by 45 right font 'sans,9'
do for [t = 1:|ticks|] { set xtics add (dates[t] ticks[t]) }
set format y '%.3h'
dot = ticks[|ticks|] < 60 ? 0.5 : 0

set multiplot layout 1, |panels| margins 0.07, 0.98, from_bottom(105), panels_top spacing 0.06
do for [p = 1:|panels|] {
    set title panels[p]
    do for [m = 2:|marks|] {
        set arrow m from marks[m] - 0.5, graph 0 to marks[m] - 0.5, graph 1 \
            nohead dashtype 2 linecolor '#555555'
        set label m causes[m] at marks[m] - 0.5, graph 0.02 left rotate by 90 offset 0.8, 0 \
            font 'sans,9' front
    }
    if (dot > 0) {
        plot for [v = 1:2] data index p - 1 using 1:v + 1 \
            with linespoints linewidth 1.5 pointtype 7 pointsize dot linecolor rgb colour(v)
    } else {
        plot for [v = 1:2] data index p - 1 using 1:v + 1 with lines linecolor rgb colour(v)
    }
    unset label
}
unset multiplot
