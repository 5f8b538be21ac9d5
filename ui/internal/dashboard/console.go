package dashboard

import (
	"cmp"
	"context"
	"image"
	"io"
	"iter"
	"sync"

	tea "charm.land/bubbletea/v2"
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/vt"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/keys"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
	"github.com/pi-dsh/pi-dsh/ui/internal/screen"
)

// maxTypeAhead is how many keys and pastes may wait for a program that does not read them.
const maxTypeAhead = 4096

// order is a request for the terminal, once the id of its view is known.
type order func(view string) api.Request

// consolePage is one of the agent's terminals in the user's hands. Its output
// is emulated, so none of it reaches the real terminal as it is. Keys go to the
// console and nowhere else.
type consolePage struct {
	screen *screen.Screen
	title  string
	ending string // why nothing more can be typed
	size   image.Point
	detach context.CancelFunc
	orders chan order

	mu                sync.Mutex // guards the fields below
	emulator          *vt.Emulator
	modes             map[ansi.Mode]bool
	repaintWasOrdered bool
}

func attach(d *Dashboard, item api.Item) {
	s := d.screen
	ctx, cancel := context.WithCancel(s.Life())
	size := image.Pt(s.Width, max(s.Height-1, 1))
	p := &consolePage{
		screen: s, title: paint.Label(item.Text), size: size, detach: cancel, orders: make(chan order, maxTypeAhead),
		emulator: vt.NewEmulator(size.X, size.Y), modes: map[ansi.Mode]bool{},
	}
	p.emulator.SetScrollbackSize(1)
	p.emulator.SetCallbacks(vt.Callbacks{
		EnableMode:  func(mode ansi.Mode) { p.modes[mode] = true },
		DisableMode: func(mode ansi.Mode) { delete(p.modes, mode) },
	})
	s.Open(p)
	s.Go(func(context.Context) func() {
		opened, output, err := d.session.Watch(ctx, api.Watch{Item: &item.Ref, Console: &api.Size{Cols: size.X, Rows: size.Y}})
		// The page stays until the user leaves it, or the rest of a password would be typed somewhere else.
		if err != nil {
			return func() { p.ending = "Error: " + paint.Label(err.Error()) }
		}
		p.serve(ctx, d.session, opened.View, output)
		return func() { p.ending = "The terminal has ended" }
	})
}

// serve returns when the terminal ends or the user leaves it.
func (p *consolePage) serve(ctx context.Context, session api.Session, view string, output iter.Seq[api.Event]) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	// The terminal's own emulator has answered its program's queries already.
	helpers.Go(func() { _, _ = io.Copy(io.Discard, p.emulator) })
	helpers.Go(func() {
		for {
			select {
			case order := <-p.orders:
				_, _ = session.Do(ctx, order(view)) // a console that has ended also ends its output
			case <-ctx.Done():
				return
			}
		}
	})
	defer func() {
		p.detach()
		if replies, closes := p.emulator.InputPipe().(io.Closer); closes {
			_ = replies.Close()
		}
	}()
	for e := range output {
		p.show(e.Data)
	}
}

// show takes the terminal's output, off the loop.
func (p *consolePage) show(output []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.repaintWasOrdered {
		p.repaintWasOrdered = true
		p.screen.Post(func() {})
	}
	_, _ = p.emulator.Write(output) // it takes any bytes
}

func (p *consolePage) order(order order) {
	if p.ending != "" {
		return
	}
	select {
	case p.orders <- order:
	default:
		p.screen.Say("The terminal is not reading its input")
	}
}

func (p *consolePage) send(input string) {
	p.order(func(view string) api.Request { return api.TypeInConsole{View: view, Data: []byte(input)} })
}

func (p *consolePage) mode(mode ansi.Mode) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.modes[mode]
}

func (p *consolePage) Closed()            { p.detach() }
func (p *consolePage) Mouse(tea.MouseMsg) {}

func (p *consolePage) Key(press tea.KeyPressMsg) {
	if p.screen.Keys.Is(press, keys.Detach) {
		p.screen.Close(p)
	} else {
		p.send(keys.Bytes(press, p.mode(ansi.ModeCursorKeys)))
	}
}

func (p *consolePage) Paste(s string) {
	if p.mode(ansi.ModeBracketedPaste) {
		s = ansi.BracketedPasteStart + s + ansi.BracketedPasteEnd
	}
	p.send(s)
}

func (p *consolePage) View(width, height int) screen.Frame {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.repaintWasOrdered = false
	// A question that covers part of the page does not resize the program under it.
	if size := image.Pt(p.screen.Width, max(p.screen.Height-1, 1)); size != p.size {
		p.size = size
		p.emulator.Resize(size.X, size.Y)
		p.order(func(view string) api.Request {
			return api.ResizeConsole{View: view, Size: api.Size{Cols: size.X, Rows: size.Y}}
		})
	}
	t := p.screen.Theme
	bar := paint.Spread(cmp.Or(p.ending, p.screen.Toast, "Typing into "+p.title), p.screen.Keys.Label(keys.Detach)+" detaches", width-2)
	frame := screen.Frame{Lines: []string{t.Warn.With(paint.Reverse).On(" " + bar + " ")}}
	for y := range min(height-1, p.size.Y) {
		frame.Add(p.row(y))
	}
	if at := p.emulator.CursorPosition(); !p.emulator.CursorHidden() {
		frame.Caret = new(image.Pt(at.X, at.Y+1))
	}
	return frame
}

// row keeps the cells' text and style, and drops their links.
func (p *consolePage) row(y int) string {
	line := make(uv.Line, p.size.X)
	for x := range line {
		if cell := p.emulator.CellAt(x, y); cell != nil {
			line[x] = uv.Cell{Content: paint.Clean(cell.Content), Style: cell.Style, Width: cell.Width}
		}
	}
	return line.Render()
}
