package paint

import (
	"slices"
	"strings"
	"time"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// TabWidth is how many cells a tab takes.
const TabWidth = 4

// Clean makes outside text safe to lay out: it has no control sequence and no tab.
func Clean(s string) string {
	return strings.ReplaceAll(text.Inert(s), "\t", strings.Repeat(" ", TabWidth))
}

// Label is outside text on one line.
func Label(s string) string { return text.OneLine(text.Inert(text.Head(s, 4096))) }

// Width counts a line's cells.
func Width(line string) int { return ansi.StringWidth(line) }

// Fit cuts a line to a width, ending it with an ellipsis if anything is lost.
func Fit(line string, width int) string { return ansi.Truncate(line, max(width, 0), "…") }

// Pad makes a line exactly as wide as asked.
func Pad(line string, width int) string {
	line = Fit(line, width)
	return line + strings.Repeat(" ", max(width-Width(line), 0))
}

// Spread puts two texts at the ends of a line. The left one gives way.
func Spread(left, right string, width int) string {
	if right == "" {
		return Fit(left, width)
	}
	return Fit(Pad(left, width-Width(right)-1)+" "+right, width)
}

// Join is strings.Join without the empty parts.
func Join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(s string) bool { return s == "" }), separator)
}

// Wrap breaks prose between words. Each line carries its own style.
func Wrap(s string, width int) []string {
	return Break(ansi.Wrap(s, max(width, 1), ""), width) // which alone lets a hyphen pass the edge
}

// Break breaks code at the edge, keeping every space.
func Break(s string, width int) []string { return carry(ansi.Hardwrap(s, max(width, 1), true)) }

// carry splits text into lines, and reopens on each the ink that the one before left open.
func carry(s string) []string {
	lines := strings.Split(s, "\n")
	open := ""
	for i, line := range lines {
		line, open = open+line, ""
		if at := strings.LastIndex(line, "\x1b["); at >= 0 && !strings.HasPrefix(line[at:], ansi.ResetStyle) {
			open = line[at : at+strings.IndexByte(line[at:], 'm')+1]
			line += ansi.ResetStyle
		}
		lines[i] = line
	}
	return lines
}

// Indent returns the lines with one prefix before the first and another before the rest.
func Indent(lines []string, first, rest string) []string {
	indented := make([]string, len(lines))
	for i, line := range lines {
		indented[i], first = first+line, rest
	}
	return indented
}

// Height cuts or extends lines to a count.
func Height(lines []string, count int) []string {
	exact := make([]string, max(count, 0))
	copy(exact, lines)
	return exact
}

// Beside sets columns of one width next to each other.
func Beside(columns [][]string, width int, gap string) []string {
	height := 0
	for _, column := range columns {
		height = max(height, len(column))
	}
	rows := make([]string, height)
	for c, column := range columns {
		for i, cell := range Height(column, height) {
			if c > 0 {
				rows[i] += gap
			}
			rows[i] += Pad(cell, width)
		}
	}
	return rows
}

// Rule is a horizontal line with a label near each end. The right one is dropped if both do not fit.
func Rule(ink Ink, left, right string, width int) string {
	if right != "" && Width(left)+Width(right)+7 <= width {
		right = " " + right + " " + ink.On("─")
	} else {
		right = ""
	}
	if left != "" {
		left = ink.On("─") + " " + Fit(left, width-4) + " "
	}
	return left + ink.On(strings.Repeat("─", max(width-Width(left)-Width(right), 0))) + right
}

// Box is a frame with labels in its edges.
type Box struct {
	Ink                                        Ink
	TopLeft, TopRight, BottomLeft, BottomRight string
}

// BoxInset is how many cells a box takes on each side of its content.
const BoxInset = 2

// Around frames lines.
func (b Box) Around(lines []string, width int) []string {
	edge := lipgloss.RoundedBorder()
	framed := []string{b.Ink.On(edge.TopLeft) + Rule(b.Ink, b.TopLeft, b.TopRight, width-2) + b.Ink.On(edge.TopRight)}
	for _, line := range lines {
		framed = append(framed, b.Ink.On(edge.Left)+" "+Pad(line, width-2*BoxInset)+" "+b.Ink.On(edge.Right))
	}
	return append(framed, b.Ink.On(edge.BottomLeft)+Rule(b.Ink, b.BottomLeft, b.BottomRight, width-2)+b.Ink.On(edge.BottomRight))
}

// Splice writes over a line from a cell on.
func Splice(line string, at int, over string) string {
	before := ansi.Truncate(line, at, "")
	gap := strings.Repeat(" ", max(at-Width(before), 0))
	return before + ansi.ResetStyle + gap + over + ansi.ResetStyle + ansi.TruncateLeft(line, at+Width(over), "")
}

// Restyle gives the cells from one to before another a new ink.
func Restyle(line string, from, to int, ink Ink) string {
	if part := ansi.Cut(ansi.Strip(line), from, to); part != "" {
		return Splice(line, from, ink.On(part))
	}
	return line
}

// Window returns the first of size rows that keep the chosen one in view, moving as little as it can.
func Window(first, chosen, size, total int) int {
	return max(min(max(first, chosen-size+1), chosen, total-size), 0)
}

// Seconds shows a duration without its fraction.
func Seconds(d time.Duration) string { return d.Truncate(time.Second).String() }
