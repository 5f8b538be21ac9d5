// Package transcript shows a conversation. Entries are decoded and drawn only
// when they come into view, so a frame costs the same however long the session is.
package transcript

import (
	"maps"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

// Look is everything besides its content that decides how a block is drawn.
type Look struct {
	Theme *paint.Theme
	Width int
	// Tools and Thinking say what is unfolded.
	Tools, Thinking bool
	ThinkingLabel   string
}

// block is a stored entry, a reply or call in progress, or a note. One in
// progress becomes its entry in place, so nothing moves under the reader.
type block struct {
	entry *session.Entry
	reply *reply
	call  *call
	shell *llm.Execution
	runs  bool // the shell command has not ended
	note  func(Look) []string

	// nested outlasts call: what a program called is not stored.
	nested []*call
	// retry is the reply that came straight after this one, and verdict what the run made of its error.
	retry   *session.Entry
	verdict string

	flipped bool // folded the other way than the look says
	version int  // of its content
	*drawing
}

// drawing is the part of a block that can be dropped and made again.
type drawing struct {
	lines   []string
	look    Look // zero when the lines are out of date
	foreign map[string]*foreignLines
}

func (b *block) changed() {
	b.version++
	b.redraw()
}

func (b *block) redraw() {
	if b.drawing != nil {
		b.look = Look{}
	}
}

// maxDrawn is how many blocks keep their lines.
const maxDrawn = 600

// View is one conversation on the screen. It belongs to the front end's loop.
type View struct {
	// Foreign, if set, lets extensions draw items.
	Foreign Foreign

	log    *session.Log
	look   Look
	blocks []*block
	drawn  []*block // oldest first
	known  int      // entries before this Seq are in blocks, or on another branch

	last      *block // of the newest stored message
	streaming *block
	running   map[string]*block // by call id
	shells    []*block

	viewport
	search    search
	selection selection
}

// New shows a log's branch after a greeting; either may be nil. Events for entries that it has already do no harm.
func New(log *session.Log, greeting func(Look) []string) *View {
	v := &View{log: log, running: map[string]*block{}, blocks: []*block{{note: greeting}}}
	if log == nil {
		return v
	}
	for _, e := range log.Branch() {
		v.store(e)
	}
	return v
}

// Look returns how blocks are drawn.
func (v *View) Look() Look { return v.look }

// SetLook changes how blocks are drawn, and keeps the reader's place.
func (v *View) SetLook(look Look) {
	if look == v.look {
		return
	}
	if v.scrolled && v.top.offset < 0 {
		v.top.offset = inkBefore(v.lines(v.top.block), v.top.line)
	}
	v.look, v.selection = look, selection{}
	if v.scrolled {
		v.top.line = lineAtInk(v.lines(v.top.block), v.top.offset)
	}
}

// Redraw draws every block afresh, extensions' parts too.
func (v *View) Redraw() {
	for _, b := range v.drawn {
		b.changed()
	}
}

// RedrawGreeting draws the greeting afresh.
func (v *View) RedrawGreeting() { v.blocks[0].redraw() }

// Add appends something that is shown but not stored.
func (v *View) Add(draw func(Look) []string) { v.blocks = append(v.blocks, &block{note: draw}) }

// Note appends outside text under a tone's mark.
func (v *View) Note(tone agent.Tone, s string) {
	s = strings.TrimRight(paint.Clean(s), "\n")
	v.Add(func(l Look) []string { return note(l, tone, s) })
}

// Apply takes in an event of the log's agent.
func (v *View) Apply(e agent.Event) {
	switch e.Type {
	case agent.EntryAppended:
		v.store(e.Entry)
	case agent.MessageUpdate:
		if v.streaming == nil {
			v.streaming = &block{reply: &reply{}}
			v.blocks = append(v.blocks, v.streaming)
		}
		v.streaming.reply.apply(e.Delta)
		v.streaming.changed()
	case agent.MessageStart:
		if e.Message.Role == llm.RoleAssistant {
			v.dropDraft()
		}
	case agent.RetryStart:
		if !e.Retry.Side {
			v.dropDraft()
		}
	case agent.ToolStart, agent.ToolUpdate, agent.ToolEnd:
		v.track(e)
	case agent.Settled:
		v.dropDraft()
		// An extension's own calls are never stored.
		maps.DeleteFunc(v.running, func(_ string, b *block) bool { return !b.call.running })
	case agent.Info:
		v.Note(agent.Plain, e.Text)
	case agent.Warning:
		v.Note(agent.Attention, e.Text)
	}
}

// dropDraft takes away a reply that will not be stored: its text is not the answer.
func (v *View) dropDraft() {
	if b := v.streaming; b != nil {
		b.reply, v.streaming = nil, nil
		b.changed()
	}
}

func (v *View) track(e agent.Event) {
	if parent := v.running[e.Call.ParentID]; parent != nil {
		parent.call.nest(e)
		parent.changed()
		return
	}
	if e.Call.ParentID != "" {
		return
	}
	b := v.running[e.Call.ID]
	if b == nil {
		b = &block{call: &call{id: e.Call.ID, name: e.Call.Name, args: e.Call.Args, running: true}}
		v.running[e.Call.ID], v.blocks = b, append(v.blocks, b)
	}
	if e.Result != nil {
		b.call.report(e.Result, e.Type == agent.ToolEnd)
	}
	b.changed()
}

// Shell shows the user's own command while it runs. Call update with its output
// so far, and end with how it went, or nil if it could not start.
func (v *View) Shell(command string, excluded bool) (update func(output string), end func(*llm.Message)) {
	b := &block{shell: &llm.Execution{Command: command, ExcludeFromContext: excluded}, runs: true}
	v.blocks, v.shells = append(v.blocks, b), append(v.shells, b)
	update = func(output string) {
		if b.entry == nil {
			b.shell.Output = output
			b.changed()
		}
	}
	return update, func(m *llm.Message) {
		if b.shell, b.runs = nil, false; b.entry == nil && m != nil {
			b.shell = m.Execution
		}
		b.changed()
	}
}

// inProgress returns the block that has stood for an entry until now, or nil.
func (v *View) inProgress(e *session.Entry) (b *block) {
	if e.Role == llm.RoleAssistant {
		b, v.streaming = v.streaming, nil
		return b
	}
	if len(v.running)+len(v.shells) == 0 {
		return nil
	}
	m, err := v.log.Message(e)
	if err != nil || m == nil {
		return nil
	}
	if i := slices.IndexFunc(v.shells, func(b *block) bool { return b.shell != nil && m.Execution != nil && b.shell.Command == m.Command }); i >= 0 {
		b = v.shells[i]
		v.shells = slices.Delete(v.shells, i, i+1)
	} else if m.Role == llm.RoleToolResult {
		b = v.running[m.ToolCallID]
		delete(v.running, m.ToolCallID)
	}
	return b
}

func (v *View) store(e *session.Entry) {
	if e.Seq < v.known {
		return
	}
	v.known = e.Seq + 1
	if foreign := e.Type == session.TypeCustom && !strings.HasPrefix(e.CustomType, "pi-dsh/"); !foreign && !e.HasMessage() {
		return
	}
	b := v.inProgress(e)
	if b == nil {
		b = &block{}
		v.blocks = append(v.blocks, b)
	}
	if b.call != nil {
		b.nested = b.call.nested
	}
	if before := v.last; before != nil && before.entry.Role == llm.RoleAssistant && e.Role == llm.RoleAssistant {
		before.retry = e
		before.changed()
	}
	if e.HasMessage() {
		v.last = b
	}
	b.entry, b.reply, b.call, b.shell = e, nil, nil, nil
	b.changed()
}

// lines returns a block's lines, the first of which is the gap above it.
func (v *View) lines(index int) []string {
	b := v.blocks[index]
	if b.drawing == nil {
		if len(v.drawn) == maxDrawn {
			for _, old := range v.drawn[:maxDrawn/2] {
				old.drawing = nil
			}
			v.drawn = slices.Delete(v.drawn, 0, maxDrawn/2)
		}
		b.drawing, v.drawn = &drawing{}, append(v.drawn, b)
	}
	if b.look != v.look {
		if b.lines, b.look = v.draw(b), v.look; len(b.lines) > 0 {
			b.lines = append([]string{""}, b.lines...)
		}
	}
	return b.lines
}

// Tail returns the conversation's last lines, and whether that is all of it.
func (v *View) Tail(limit int) (lines []string, whole bool) {
	var parts [][]string
	index, count := len(v.blocks)-1, 0
	for ; index > 0 && count < limit; index-- {
		parts = append(parts, v.lines(index))
		count += len(parts[len(parts)-1])
	}
	slices.Reverse(parts)
	return slices.Concat(parts...), index == 0
}
