# Comes before every chart. fabdiff sets: name, heading, caption, versions[], panels[].
if (!exists("format")) { format = 'png' }
set encoding utf8
data = name.'.dat'

# The legend has up to four versions a row, and the picture grows to make room for it.
legend_columns = |versions| < 4 ? |versions| : 4
legend_rows = (|versions| + 3) / 4
width = 1200
height = 500 + 22 * legend_rows
from_top(pixels) = 1 - pixels / real(height)
from_bottom(pixels) = pixels / real(height)

if (format eq 'svg') {
    set terminal svg size width, height font 'sans,13' noenhanced background 'white'
} else {
    set terminal pngcairo size width, height font 'sans,11' noenhanced
}
set output name.'.'.format

# Okabe and Ito's colours, then Paul Tol's: both are safe for colour-blind readers.
array palette[10] = ['#0072B2', '#E69F00', '#009E73', '#CC79A7', '#56B4E9', \
                     '#D55E00', '#332288', '#999933', '#882255', '#777777']
colour(version) = palette[(version - 1) % |palette| + 1]
block(panel, version) = (panel - 1) * |versions| + version - 1

set border 3 linecolor '#555555'
set tics nomirror
set pointintervalbox 0
set grid ytics linecolor '#dddddd' linetype 1
unset key

# Labels from 1000 up are drawn once: each chart removes them after its first panel.
set label 1000 heading at screen 0.5, from_top(22) center font 'sans Bold,14'
set label 1001 caption at screen 0.5, from_bottom(16) center font 'sans,10' textcolor '#555555'
do for [v = 1:|versions|] {
    x = 0.5 + ((v - 1) % legend_columns - legend_columns / 2.0) * 0.22 + 0.04
    y = from_top(54 + 22 * ((v - 1) / legend_columns))
    set label 1001 + v versions[v] at screen x, y left offset 0.8, -0.35 \
        point pointtype 5 pointsize 1.8 linecolor rgb colour(v)
}
panels_top = from_top(84 + 22 * legend_rows)
