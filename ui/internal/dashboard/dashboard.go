// Package dashboard draws the packs' widgets: in a strip above the editor, and
// as the full-screen /dsh. It knows them only as data.
package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/dialog"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
	"github.com/pi-dsh/pi-dsh/ui/internal/screen"
)

const (
	// pollInterval is how often an open dashboard rereads what changes without an event: logs, screens, ages.
	pollInterval = 500 * time.Millisecond
	// splitWidth is the width from which the chosen item's detail stands beside the list.
	splitWidth = 110
)

// Dashboard is the overview page.
type Dashboard struct {
	screen  *screen.Screen
	session api.Session

	widgets []api.Widget
	entries []api.Item
	// chosen names an item across refreshes, so that a key never acts on one that has slid under the cursor.
	chosen api.ItemRef
	first  int
	detail string // of the chosen item
	opened *textPage

	poll            *time.Timer
	reading, closed bool
}

// Open shows the dashboard.
func Open(s *screen.Screen, session api.Session, now []api.Widget) {
	d := &Dashboard{screen: s, session: session}
	d.Show(now)
	s.Open(d)
	d.refresh()
}

// Show replaces the widgets.
func (d *Dashboard) Show(widgets []api.Widget) {
	was := d.position()
	d.widgets, d.entries = widgets, nil
	for _, w := range widgets {
		if w.Title != "" {
			d.entries = append(d.entries, w.Items...)
		}
	}
	if d.position() < 0 && len(d.entries) > 0 && d.opened == nil {
		d.chosen, d.detail = d.entries[min(max(was, 0), len(d.entries)-1)].Ref, ""
	}
}

func (d *Dashboard) position() int {
	return slices.IndexFunc(d.entries, func(e api.Item) bool { return e.Ref == d.chosen })
}

func (d *Dashboard) item() api.Item {
	if at := d.position(); at >= 0 {
		return d.entries[at]
	}
	return api.Item{}
}

func (d *Dashboard) refresh() {
	if d.reading || d.closed {
		return
	}
	if d.poll != nil {
		d.poll.Stop()
	}
	d.reading = true
	chosen, page := d.chosen, d.opened
	showsDetail := d.item().HasDetail && (page != nil || d.screen.Width >= splitWidth)
	d.screen.Go(func(ctx context.Context) func() {
		// What cannot be read, as when an item has just gone, stays as it was.
		var detail string
		if showsDetail {
			reply, err := d.session.Do(ctx, api.GetDetail{Item: chosen})
			detail, showsDetail = paint.Clean(reply.Text), err == nil
		}
		now, err := d.session.Do(ctx, api.GetState{})
		return func() {
			d.reading = false
			if err == nil {
				d.Show(now.State.Widgets)
			}
			if chosen != d.chosen || page != d.opened {
				d.refresh()
				return
			}
			if showsDetail {
				d.detail = detail
			}
			d.poll = d.screen.After(pollInterval, d.refresh)
		}
	})
}

// Closed implements [screen.Page].
func (d *Dashboard) Closed() { d.closed = true }

// HasLetterShortcuts implements [screen.Lettered].
func (d *Dashboard) HasLetterShortcuts() {}

// Paste implements [screen.Layer].
func (d *Dashboard) Paste(string) {}

// Mouse implements [screen.Page].
func (d *Dashboard) Mouse(event tea.MouseMsg) {
	if lines := screen.Wheel(event); lines != 0 {
		d.choose(min(max(d.position()+cmp.Compare(lines, 0), 0), len(d.entries)-1))
	}
}

func (d *Dashboard) choose(position int) {
	if position >= 0 && position < len(d.entries) {
		d.chosen, d.detail = d.entries[position].Ref, ""
		d.refresh()
	}
}

// Key implements [screen.Layer].
func (d *Dashboard) Key(press tea.KeyPressMsg) {
	bound := d.screen.Keys
	switch by, name := d.screen.ListMove(press, 10), keys.Name(press); {
	case by != 0:
		d.choose(dialog.Step(d.position(), by, len(d.entries)))
	case name == "tab" || name == "right":
		d.jump(1)
	case name == "shift+tab" || name == "left":
		d.jump(-1)
	case bound.Is(press, keys.Confirm) && d.position() >= 0:
		d.open()
	case d.act(press):
	case bound.Match(press, keys.Cancel, keys.Dashboard) != "" || name == "q":
		d.screen.Close(d)
	}
}

// jump goes to the first item of the next widget, or of the previous one.
func (d *Dashboard) jump(direction int) {
	at := d.position()
	for range d.entries {
		at = dialog.Step(at, direction, len(d.entries))
		if widget := d.entries[at].Ref.Widget; widget != d.chosen.Widget {
			d.choose(slices.IndexFunc(d.entries, func(e api.Item) bool { return e.Ref.Widget == widget }))
			return
		}
	}
}

func (d *Dashboard) open() {
	switch item := d.item(); {
	case item.HasConsole:
		attach(d, item)
	case item.HasConversation:
		openConversation(d, item)
	default:
		d.opened = &textPage{dashboard: d, item: item, following: item.Tone == api.Active}
		d.screen.Open(d.opened)
		d.refresh()
	}
}

// act runs the chosen item's action for a key, if it has one.
func (d *Dashboard) act(press tea.KeyPressMsg) bool {
	item := d.item()
	at := slices.IndexFunc(item.Actions, func(a api.Action) bool { return a.Key == keys.Name(press) })
	if at < 0 {
		return false
	}
	action := item.Actions[at]
	run := func(input string) {
		d.screen.Go(func(ctx context.Context) func() {
			reply, err := d.session.Do(ctx, api.Act{Item: item.Ref, Key: action.Key, Input: input})
			said := reply.Text
			if err != nil {
				said = "Error: " + err.Error()
			}
			return func() { d.screen.Say(said); d.refresh() }
		})
	}
	switch {
	case action.Prompt != "":
		dialog.Ask(d.screen, api.Question{Kind: api.Line, Title: action.Prompt}, run)
	case action.Confirm:
		dialog.Ask(d.screen, api.Question{Kind: api.Confirm, Title: "Really " + action.Label + "?", Detail: item.Text}, run)
	default:
		run("")
	}
	return true
}

func actionHints(item api.Item) (pairs []string) {
	for _, a := range item.Actions {
		pairs = append(pairs, paint.Label(a.Key), strings.ToLower(paint.Label(a.Label)))
	}
	return pairs
}

// page frames a body, drawn in the size that it is given, with a title and the keys that work.
func page(s *screen.Screen, title, aside string, hints []string, width, height int, body func(width, height int) []string) screen.Frame {
	t := s.Theme
	foot := t.Hints(width-2, hints...)
	if s.Toast != "" {
		foot = t.Warn.On(s.Toast)
	}
	frame := screen.Frame{Lines: []string{t.Panel.Behind(" "+paint.Spread(t.Accent.With(paint.Bold).On(title), t.Muted.On(paint.Fit(aside, width-4-min(paint.Width(title), width/2))), width-2), width)}}
	frame.Add("")
	frame.Add(paint.Indent(paint.Height(body(width-2, max(height-3, 0)), height-3), " ", " ")...)
	frame.Add(t.Panel.Behind(" "+paint.Fit(foot, width-2), width))
	return frame
}

// View implements [screen.Layer].
func (d *Dashboard) View(width, height int) screen.Frame {
	item, verb := d.item(), "open"
	if item.HasConsole {
		verb = "take over"
	}
	hints := []string{d.screen.Keys.Label(keys.Cancel), "close"}
	if len(d.entries) > 0 {
		hints = slices.Concat(hints, []string{d.screen.Keys.Label(keys.Confirm), verb}, actionHints(item), []string{"↑↓", "move", "tab", "next section"})
	}
	return page(d.screen, "Dashboard", paint.Label(api.StatusLine(d.widgets)), hints, width, height, func(inner, height int) []string {
		if width < splitWidth {
			return d.list(inner, height)
		}
		half := (inner - 3) / 2
		return paint.Beside([][]string{paint.Height(d.list(half, height), height), d.preview(item, half, height)}, half, d.screen.Theme.Border.On(" │ "))
	})
}

func (d *Dashboard) preview(item api.Item, width, height int) []string {
	lines := describe(d.screen.Theme, item, width)
	room := max(height-len(lines), 0)
	detail := paint.Break(strings.TrimRight(d.detail, "\n"), width)
	if item.Tone == api.Active {
		detail = detail[max(len(detail)-room, 0):]
	}
	return paint.Height(append(lines, detail...), height)
}

func describe(t *paint.Theme, item api.Item, width int) []string {
	lines := paint.Wrap(paint.Bold.On(paint.Clean(item.Text)), width)
	if item.Note != "" {
		lines = append(lines, paint.Wrap(t.Muted.On(paint.Clean(item.Note)), width)...)
	}
	return append(lines, "")
}

// list gives each widget as many rows as let all of them be seen at once.
func (d *Dashboard) list(width, height int) []string {
	t := d.screen.Theme
	widgets := slices.DeleteFunc(slices.Clone(d.widgets), func(w api.Widget) bool { return w.Title == "" })
	needs := func(rows int) (total int) {
		for _, w := range widgets {
			total += 1 + min(len(w.Items), rows)
		}
		return total
	}
	rows := max(height, 1)
	for rows > 1 && needs(rows) > height {
		rows--
	}
	spaced := needs(rows)+len(widgets) <= height
	var lines []string
	chosen, chosenLine, before := d.position(), 0, 0
	for _, w := range widgets {
		first, aside := firstOfInterest(w.Items, rows), ""
		if at := chosen - before; at >= 0 && at < len(w.Items) {
			first = paint.Window(first, at, rows, len(w.Items))
		}
		last := min(first+rows, len(w.Items))
		if len(w.Items) == 0 {
			aside = paint.Fit(paint.Label(cmp.Or(w.Empty, "none")), width/2)
		} else if len(w.Items) > rows {
			aside = fmt.Sprintf("%d–%d of %d", first+1, last, len(w.Items))
		}
		if spaced && len(lines) > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, paint.Rule(t.Border, paint.Bold.On(paint.Label(w.Title)), t.Muted.On(aside), width))
		for i := first; i < last; i++ {
			if before+i == chosen {
				chosenLine = len(lines)
			}
			lines = append(lines, dialog.Row(t, itemLine(t, w.Items[i], width-2), before+i == chosen, width))
		}
		before += len(w.Items)
	}
	d.first = paint.Window(min(d.first, chosenLine-1), chosenLine, max(height, 1), len(lines))
	return lines[min(d.first, len(lines)):]
}
