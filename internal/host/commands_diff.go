package host

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/tools/checkpoints"
)

const (
	diffTitle = "Changes"
	keyRevert = "app.diff.revert"
	keyBack   = "tui.select.cancel"
	// maxDiffRows bounds the lines of one file that a list shows.
	maxDiffRows = 20_000
)

func (b builtins) diff(ctx context.Context, args string) (none api.Reply, err error) {
	if b.s.Timeline == nil {
		return none, errNoCheckpoints
	}
	turn, err := checkpoints.ParseTurn(args)
	if err != nil {
		return none, usagef("use /diff for the whole session, /diff last, or /diff with a turn's number")
	}
	diff, err := b.s.Timeline.Diff(ctx, turn)
	if err != nil {
		return none, err
	}
	for _, missed := range diff.Missed {
		b.s.Warn("not recorded, so not shown: %s", missed)
	}
	switch {
	case len(diff.Changes) == 0:
		return api.Reply{Note: "No files have changed"}, nil
	case b.h.opts.Mode == roster.ModeTUI || b.s.App.Detached():
		return none, (&diffBrowser{b, diff.Span, diff.Changes}).files(ctx)
	}
	patch, err := b.s.Checkpoints.Patch(ctx, diff.Span.From, diff.Span.To, checkpoint.PatchOptions{Binary: true})
	return api.Reply{Text: patch}, err
}

// diffBrowser shows what is left of a change, as the user reverts parts of it.
type diffBrowser struct {
	builtins
	span    checkpoint.Span
	changes []checkpoint.Change
}

func (d *diffBrowser) find(path string) (checkpoint.Change, bool) {
	if at := slices.IndexFunc(d.changes, func(c checkpoint.Change) bool { return c.Path == path }); at >= 0 {
		return d.changes[at], true
	}
	return checkpoint.Change{}, false
}

func (d *diffBrowser) files(ctx context.Context) error {
	for current := 0; len(d.changes) > 0; {
		p := picker{title: diffTitle + ": " + text.Count(len(d.changes), "file")}
		p.Keys = []api.PickerKey{{Action: keyRevert, Hint: "revert file"}}
		for i, c := range d.changes {
			p.add(strconv.Itoa(i), api.Row{Lead: c.Verb(), Label: checkpoint.Printable(c.Path), Current: i == min(current, len(d.changes)-1)})
		}
		chosen, key, err := d.pick(ctx, p)
		if err != nil {
			return err
		}
		if current, err = strconv.Atoi(chosen); err != nil || current < 0 || current >= len(d.changes) {
			continue
		}
		if key == keyRevert {
			d.warnUnlessDismissed(d.revert(ctx, d.changes[current], nil))
		} else {
			d.warnUnlessDismissed(d.hunks(ctx, d.changes[current].Path))
		}
	}
	return nil
}

// hunks shows one file until the user goes back, or nothing is left of its change.
func (d *diffBrowser) hunks(ctx context.Context, path string) error {
	for c, changed := d.find(path); changed; c, changed = d.find(path) {
		hunks, err := d.s.Checkpoints.Hunks(ctx, d.span, path)
		if err != nil {
			return err
		}
		chosen, key, err := d.pick(ctx, hunkList(path, hunks))
		if err != nil || key != keyRevert {
			return err
		}
		var number int
		if _, err := fmt.Sscan(chosen, &number); err == nil && number >= 0 && number < len(hunks) {
			d.warnUnlessDismissed(d.revert(ctx, c, &hunks[number]))
		}
	}
	return nil
}

func hunkList(path string, hunks []checkpoint.Hunk) picker {
	p := picker{title: checkpoint.Printable(path)}
	p.Empty, p.Keys = "No lines to show: it is binary or empty, or only its permissions changed", []api.PickerKey{{Action: keyRevert, Hint: "revert hunk"}, {Action: keyBack}}
	for number, hunk := range hunks {
		for line := range strings.Lines(hunk.Text) {
			if len(p.Rows) == maxDiffRows {
				p.title += fmt.Sprintf(" (the first %d lines)", maxDiffRows)
				return p
			}
			p.add(fmt.Sprint(number, len(p.Rows)), api.Row{Label: strings.TrimRight(line, "\r\n"), DiffLine: true})
		}
	}
	return p
}

func (d *diffBrowser) revert(ctx context.Context, c checkpoint.Change, hunk *checkpoint.Hunk) error {
	const keep, revert = "Keep it", "Revert it"
	q := api.Question{Kind: api.Select, Title: "Revert all changes to " + checkpoint.Printable(c.Path) + "?", Options: []string{keep, revert}}
	if hunk != nil {
		q.Title, q.Detail = "Revert this hunk of "+checkpoint.Printable(c.Path)+"?", text.Clip(hunk.Text, 2000)
	}
	if answer, err := d.ask(ctx, q); err != nil || answer != revert {
		return err
	}
	back, err := d.s.Checkpoints.Reverting(ctx, d.span, c, hunk)
	if err != nil {
		return err
	}
	_, err = d.restoreFiles(ctx, func(ctx context.Context) (*checkpoints.Plan, error) {
		p, err := d.s.Timeline.PlanSpan(ctx, back)
		if err == nil && len(p.Missed) > 0 {
			err = errors.New(p.Done())
		}
		if err != nil {
			return nil, err
		}
		return p, p.Err()
	})
	if err != nil {
		return err
	}
	d.span.To = back.To
	d.changes, err = d.s.Checkpoints.Changes(ctx, d.span.From, d.span.To)
	return err
}
