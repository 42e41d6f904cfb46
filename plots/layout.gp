# Comes first in every chart: the picture's size, and where each panel goes, in pixels.
# fabdiff sets: name, kind, heading, caption, heading_lines, caption_lines, versions[], panels[],
# and for a chart that lists things from top to bottom, rows[].
if (!exists("format")) { format = 'png' }
set encoding utf8
data = name.'.dat'

most(a, b) = a > b ? a : b
least(a, b) = a < b ? a : b
rounded_up(a, b) = (a + b - 1) / b
letter = 7.6

width = 1200
has_rows = exists("rows")
row_names = 0
if (has_rows) {
    do for [r = 1:|rows|] { row_names = most(row_names, letter * strlen(rows[r]) + 24) }
}

# Rows carry their own names, so they need no legend.
legend_entry = 0
do for [v = 1:|versions|] { legend_entry = most(legend_entry, 9 * strlen(versions[v]) + 50) }
legend_columns = most(1, least(least(|versions|, 5), int((width - 40) / legend_entry)))
legend_rows = has_rows || kind eq 'flame' ? 0 : rounded_up(|versions|, legend_columns)
legend_top = 32 + 24 * heading_lines

panel_rows = rounded_up(|panels|, row_names > 300 || kind eq 'history' || kind eq 'releases' ? 2 : 4)
panel_columns = rounded_up(|panels|, panel_rows)
panel_height = panel_rows > 1 ? 310 : 430
if (has_rows) { panel_height = 92 + (|rows| < 4 ? 44 : 24) * |rows| }
if (kind eq 'flame') { panel_height = 92 + 22 * depth }

above_panels = legend_top + 22 * legend_rows - 6
below_panels = 14 + 18 * caption_lines
height = above_panels + panel_rows * panel_height + below_panels
from_top(pixels) = 1 - pixels / real(height)
from_bottom(pixels) = pixels / real(height)
panels_top = from_top(above_panels + 34)

# `eval frame(p, left, below)` places panel p, with that much room for its axes' labels.
column_of(p) = (p - 1) % panel_columns
panel_width = (width - row_names - 10.0) / panel_columns
panel_left(p) = row_names + column_of(p) * panel_width
panel_top(p) = above_panels + (p - 1) / panel_columns * real(height - above_panels - below_panels) \
               / panel_rows
frame(p, left, below) = sprintf( \
    'set lmargin at screen %f; set rmargin at screen %f; set tmargin at screen %f; \
     set bmargin at screen %f; set title panels[%d] offset 0, -0.4', \
    (panel_left(p) + left) / width, (panel_left(p) + panel_width - 24) / width, \
    from_top(panel_top(p) + 34), from_top(panel_top(p + panel_columns) - below), p)

# `eval name_rows(p)` writes the rows' names beside the first panel of each line. They are labels,
# since gnuplot would read a % in a tic as a format.
name_rows(p) = 'set yrange [|rows| + 0.6:0.4]; unset ytics; set grid xtics noytics; ' . \
    (column_of(p) > 0 ? '' : 'do for [r = 1:|rows|] { \
     set label r rows[r] at graph 0, first r right offset -0.8, 0 font "sans,10" }')

# One wild interval must not flatten every bar, so it is cut at the edge.
capped(high, median) = median > 0 ? least(high, 3 * median) : high

short(y) = y >= 999.5e6 ? sprintf('%.3gG', y / 1e9) : y >= 999.5e3 ? sprintf('%.3gM', y / 1e6) : \
           y >= 999.5 ? sprintf('%.3gk', y / 1e3) : y >= 0.1 || y == 0 ? sprintf('%.3g', y) : \
           sprintf('%.2g', y)
# These two serve the chart of ratios, whose axis is log2 of a factor. Only proven changes set its
# reach, so any other point may lie at the edge.
times(x) = sprintf('%.3gx', 2.0 ** abs(x))
within(x) = x > reach ? reach : x < -reach ? -reach : x
power_below(x) = 10.0 ** floor(log10(x))
round_step(x) = power_below(x) * (x / power_below(x) > 5 ? 10 : x / power_below(x) > 2 ? 5 : \
                                  x / power_below(x) > 1 ? 2 : 1)

# `eval from_zero('x', top, n)` gives an axis up to n steps from 0, with numbers such as 20k.
from_zero(axis, top, n) = sprintf('top = %e; step = round_step(top / %d); unset logscale %s; \
    set %srange [0:top]; set %stics nomirror ("0" 0); \
    do for [t = 1:int(top / step)] { set %stics add (short(t * step) t * step) }', \
    top > 0 ? top : 1, n, axis, axis, axis, axis)

# `eval spanning('y', low, high, n)` does the same, but goes by powers of ten over a wide range.
spanning(axis, low, high, n) = high < 30 * low || high <= 0 ? from_zero(axis, 1.12 * high, n) : \
    sprintf('low = %e; high = %e; set logscale %s; set %srange [low:high]; \
    set %stics nomirror ("" low); do for [t = floor(log10(low)):floor(log10(high))] { \
    do for [m in (high < 10 ** (%d / 2.0) * low ? "1 2 5" : "1")] { tic = m * 10.0 ** t; \
    set %stics add (short(tic) tic) } }', \
    (low > 0 ? low : high / 1e4) / 1.6, high * 1.6, axis, axis, axis, least(n, 6), axis)
