package dashboard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

// Widgets wrap to another row rather than get a column under minColumn cells.
const (
	minColumn = 30
	columnGap = "  "
)

// Strip draws the widgets that stay above the editor, side by side, in at most height lines.
func Strip(t *paint.Theme, widgets []api.Widget, width, height int) []string {
	var live []api.Widget
	for _, w := range widgets {
		if w.Items = slices.DeleteFunc(slices.Clone(w.Items), func(i api.Item) bool { return i.Past }); w.Rows > 0 && len(w.Items) > 0 {
			live = append(live, w)
		}
	}
	if len(live) == 0 || height < 2 {
		return nil
	}
	across := max((width+len(columnGap))/(minColumn+len(columnGap)), 1)
	bands := (len(live) + across - 1) / across
	across = (len(live) + bands - 1) / bands
	column := (width - (across-1)*len(columnGap)) / across
	var lines []string
	for band := range slices.Chunk(live, across) {
		rows := max((height-len(lines))/bands-1, 1)
		var columns [][]string
		for _, w := range band {
			columns = append(columns, stripColumn(t, w, column, min(rows, w.Rows)))
		}
		if drawn := paint.Beside(columns, column, columnGap); len(lines)+len(drawn) <= height {
			lines = append(lines, drawn...)
		}
		bands--
	}
	return lines
}

// firstOfInterest skips finished items if not all fit in the rows.
func firstOfInterest(items []api.Item, rows int) int {
	return max(min(slices.IndexFunc(items, func(i api.Item) bool { return i.Tone != api.Done && !i.Past }), len(items)-rows), 0)
}

func stripColumn(t *paint.Theme, w api.Widget, width, rows int) []string {
	first := firstOfInterest(w.Items, rows)
	shown := w.Items[first:min(first+rows, len(w.Items))]
	rest := ""
	if hidden := len(w.Items) - len(shown); hidden > 0 {
		rest = t.Muted.On(fmt.Sprintf("+%d", hidden))
	}
	lines := []string{paint.Rule(t.Border, paint.Bold.On(paint.Label(w.Title)), rest, width)}
	for _, item := range shown {
		lines = append(lines, itemLine(t, item, width))
	}
	return lines
}

// maxIndent keeps the text of a deep item in view.
const maxIndent = 6

func itemLine(t *paint.Theme, item api.Item, width int) string {
	label := paint.Label(item.Text)
	if item.Past || item.Tone == api.Done {
		label = t.Muted.On(label)
	}
	label = strings.Repeat("  ", min(max(item.Depth, 0), maxIndent)) + t.Mark(item.Tone) + " " + label
	note := paint.Fit(paint.Label(item.Note), max(width-paint.Width(label)-2, width/3))
	return paint.Spread(label, t.Muted.On(note), width)
}
