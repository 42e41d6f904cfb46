# A chart's first panel in characters, for a mail with no attachments. It takes the place of
# common.gp and of the chart's own script, and is also given: kind.
lines = 18
if (has_rows) { lines = |rows| + 5 }
set terminal dumb size 72, lines noenhanced nofeed
set output name.'.txt'
unset key
set border 3
set tics nomirror scale 0
set tmargin 1; set bmargin 2; set rmargin 4

if (has_rows) {
    intervals = kind ne 'starts'
    stats data index 0 using (intervals ? $3 : $2):(intervals ? $4 : $2) nooutput
    set lmargin (row_names - 24) / letter + 2
    eval name_rows(1)
    unset grid
    set yrange [|rows| + 1:0]
    if (kind eq 'ratios') {
        set xrange [-reach:reach]
        set xtics ('same' 0)
        do for [t in '-0.8 -0.4 0.4 0.8'] {
            set xtics add (times(t * reach) t * reach)
        }
    } else {
        # Zero has no place on a logarithmic axis.
        eval spanning('x', STATS_min_x > 0 ? STATS_min_x : STATS_max_y, STATS_max_y, 4)
        if (STATS_min_x == 0) { set xrange [-top / 20:top] }
    }
    at(x) = kind eq 'ratios' ? within(x) : x
    plot data index 0 using (kind eq 'ratios' ? 0 : $2):1 with points pointtype '|', \
         data index 0 using (at(intervals ? $3 : $2)):1 with points pointtype '[', \
         data index 0 using (at(intervals ? $4 : $2)):1 with points pointtype ']', \
         data index 0 using (at($2)):1 with points pointtype '*'
} else {
    # Of the two series, history has both in one block.
    second = kind eq 'history' ? 0 : 1
    stats data index 0:second using 1:(most($2, column(3 - second))) nooutput
    set lmargin 8
    eval from_zero('x', STATS_max_x, 5)
    eval from_zero('y', STATS_max_y * 1.1, 4)
    # The axis would hide a value near zero.
    set yrange [-top / 12:top]
    plot data index 0 using 1:2 with points pointtype 'a', \
         data index second using 1:(column(3 - second)) with points pointtype 'b'
}
