package transcript

import (
	"strconv"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// Foreign draws items for extensions, in another process.
type Foreign interface {
	Draws(kind api.DrawKind, name string) bool
	// Draw returns at once, and calls done later on the front end's loop.
	Draw(item api.Drawing, done func(lines []string, ok bool))
}

// foreignLines is the last answer for one part of a block, which stays up until the next one comes.
type foreignLines struct {
	lines   []string
	ok      bool
	pending bool
	asked   foreignRequest
}

type foreignRequest struct {
	version, width int
	expanded       bool
}

// foreign returns an extension's lines for a part of a block, and asks for newer ones if need be.
func (v *View) foreign(b *block, part int, item api.Drawing, data any) ([]string, bool) {
	if v.Foreign == nil || !v.Foreign.Draws(item.Kind, item.Name) {
		return nil, false
	}
	if b.foreign == nil {
		b.foreign = map[string]*foreignLines{}
	}
	key := string(item.Kind) + strconv.Itoa(part)
	if b.foreign[key] == nil {
		b.foreign[key] = &foreignLines{}
	}
	f := b.foreign[key]
	item.Width, item.Expanded = v.look.Width-gutter, v.look.Tools != b.flipped
	if wanted := (foreignRequest{b.version, item.Width, item.Expanded}); !f.pending && f.asked != wanted {
		if data != nil {
			item.Data, _ = api.Marshal(data) // it was decoded from JSON
		}
		f.pending, f.asked = true, wanted
		v.Foreign.Draw(item, func(lines []string, ok bool) {
			f.lines, f.ok, f.pending = lines, ok, false
			b.redraw()
		})
	}
	return f.lines, f.ok
}

// prose is a message's Markdown after any extension has transformed it.
func (v *View) prose(b *block, part int, role api.Role, source string) string {
	if lines, ok := v.foreign(b, part, api.Drawing{Kind: api.DrawMarkdown, Name: string(role)}, source); ok {
		return strings.Join(lines, "\n")
	}
	return source
}
