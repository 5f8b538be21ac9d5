package transcript

import (
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

// outline puts one block for each page above those that are held, so that a jump to the start reads only the first.
func (v *View) outline(ends []api.Entry, err error) {
	v.older, v.failure = "", err
	v.RedrawGreeting()
	pages := make([]*block, len(ends))
	for i, end := range ends {
		pages[i] = &block{unread: end.ID, note: drawUnread}
	}
	v.blocks = slices.Insert(v.blocks, 1, pages...)
	v.shift(0, len(pages))
}

func drawUnread(l Look) []string { return marked(" ", []string{l.Theme.Muted.On("…")}) }

// fillNear reads the first unread page in view, or else one just above.
func (v *View) fillNear(top int) {
	isUnread := func(b *block) bool { return b.unread != "" }
	end := v.step(v.first(), 2*v.height).block
	if at := slices.IndexFunc(v.blocks[top:min(end+1, len(v.blocks))], isUnread); at >= 0 && v.scrolled {
		v.fill(v.blocks[top+at])
		return
	}
	for _, b := range slices.Backward(v.blocks[max(top-lookAhead, 0):min(end+1, len(v.blocks))]) {
		if isUnread(b) {
			v.fill(b)
			return
		}
	}
}

func (v *View) fill(b *block) {
	v.load(api.Page{Last: b.unread}, func(entries []api.Entry, err error) { v.replace(b, entries, err) })
}

// replace puts a page's entries after the block that has stood for them, which then shows nothing but a failure.
func (v *View) replace(b *block, entries []api.Entry, err error) {
	at := slices.Index(v.blocks, b)
	if at < 0 || b.unread == "" {
		return
	}
	b.unread, b.note = "", nil
	if err != nil {
		b.note = func(l Look) []string {
			return note(l, api.Broken, "Cannot read these messages: "+paint.Clean(err.Error()))
		}
	}
	b.changed()
	page := New(nil)
	for i := range entries {
		page.store(&entries[i])
	}
	v.blocks = slices.Insert(v.blocks, at+1, page.blocks[1:]...)
	v.shift(at, len(page.blocks)-1)
}
