# The look of every chart. It comes after layout.gp.
if (format eq 'svg') {
    set terminal svg size width, height font 'sans,11' fontscale 1.25 noenhanced background 'white'
} else {
    if (format eq 'pdf') {
        set terminal pdfcairo size width / 72.0, height / 72.0 font 'sans,11' fontscale 1 noenhanced
    } else {
        set terminal pngcairo size width, height font 'sans,11' noenhanced
    }
}
set output name.'.'.format

# Okabe and Ito's colours, then Paul Tol's: both are safe for colour-blind readers.
array palette[14] = ['#0072B2', '#E69F00', '#009E73', '#CC79A7', '#56B4E9', \
                     '#D55E00', '#332288', '#999933', '#882255', '#777777', \
                     '#000000', '#F0E442', '#CC6677', '#44AA99']
# Further versions step round the hues by the golden ratio, so that no two share a colour.
hue(version) = 0.618034 * version - floor(0.618034 * version)
colour(version) = version <= |palette| ? palette[version] : \
                  sprintf('#%06x', hsv2rgb(hue(version), 0.9, version % 2 ? 0.4 : 0.85))
array shapes[7] = [7, 5, 9, 13, 11, 6, 4]
shape(n) = shapes[(n - 1) % |shapes| + 1]
block(panel, version) = (panel - 1) * |versions| + version - 1

set border 3 linecolor '#555555'
set tics nomirror font 'sans,10'
set pointintervalbox 0
set grid ytics linecolor '#dddddd' linetype 1
unset key

# Labels from 1000 up are drawn once: each chart removes them after its first panel.
set label 1000 heading at screen 0.5, from_top(22) center font 'sans Bold,14'
set label 1001 caption at screen 0.5, from_bottom(18 * caption_lines - 2) center font 'sans,10' \
    textcolor '#555555'
# In a legend, colour means a version. Where the legend lists something else, only its shapes differ.
do for [v = 1:(legend_rows > 0 ? |versions| : 0)] {
    x = 0.5 + (((v - 1) % legend_columns - legend_columns / 2.0) * legend_entry + 20) / width
    y = from_top(legend_top + 22 * ((v - 1) / legend_columns))
    set label 1001 + v versions[v] at screen x, y left offset 0.8, -0.35 point pointtype shape(v) \
        pointsize 1.5 linecolor rgb (exists("legend_by_shape") ? '#555555' : colour(v))
}
