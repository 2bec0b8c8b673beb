package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's measures, in pixels. It has two columns of panels.
const (
	panelWidth = 440
	labelWidth = 170
	barWidth   = 210
	lineHeight = 19
	margin     = 16
)

// chart draws a panel of bars for each charted case that inhaul completed.
func chart(results []result) string {
	var body strings.Builder
	heights := [2]int{margin + 2*lineHeight, margin + 2*lineHeight}
	for _, res := range results {
		if !res.charted || math.IsNaN(res.figures.least(res.show[0], inhaul)) {
			continue
		}
		column := 0
		if heights[1] < heights[0] {
			column = 1
		}
		heights[column] = res.panel(&body, margin+column*panelWidth, heights[column])
	}
	width, height := 2*panelWidth+2*margin, max(heights[0], heights[1])
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="%d" font-size="15" font-weight="bold">Time taken, as a multiple of inhaul's. Shorter is better.</text>
%s</svg>
`, width, height, margin, margin+lineHeight/2, &body)
}

// panel draws a case at x and y, on a scale of its own, and returns the next y.
func (r result) panel(w *strings.Builder, x, y int) int {
	m, longest := r.show[0], 0.0
	for _, f := range r.figures {
		longest = max(longest, f[m])
	}
	y += lineHeight / 2
	fmt.Fprintf(w, `<text x="%d" y="%d" font-weight="bold">%s</text>`+"\n", x, y, html.EscapeString(r.work))
	for _, name := range r.contenders {
		v, ok := r.figures[name][m]
		if !ok {
			continue
		}
		y += lineHeight
		color, length := "#afb8c1", max(1, v/longest*barWidth)
		if isOurs(name) {
			color = "#0969da"
		}
		fmt.Fprintf(w, `<text x="%d" y="%d" text-anchor="end">%s</text>`, x+labelWidth-6, y, html.EscapeString(name))
		fmt.Fprintf(w, `<rect x="%d" y="%d" width="%.1f" height="14" fill="%s"/>`, x+labelWidth, y-11, length, color)
		fmt.Fprintf(w, `<text x="%.1f" y="%d">%.1f×</text>`+"\n", float64(x+labelWidth+5)+length, y, v/r.figures[inhaul][m])
	}
	return y + lineHeight*3/2
}
