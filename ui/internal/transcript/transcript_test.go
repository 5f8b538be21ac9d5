package transcript

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
	"github.com/pi-dsh/pi-dsh/ui/internal/screen"
)

func viewOf(t *testing.T, messages ...*api.Message) *View {
	t.Helper()
	v := New(nil)
	for _, m := range messages {
		v.Apply(api.Event{Type: api.EntryAppended, Entry: &api.Entry{Message: m}})
	}
	v.SetLook(Look{Theme: paint.NewTheme(paint.Dark, colorprofile.TrueColor), Width: 30})
	return v
}

func user(content api.Content) *api.Message {
	return &api.Message{Role: api.RoleUser, Content: content}
}

func shown(v *View) string { return ansi.Strip(strings.Join(v.Frame(6), "\n")) }

func finish(v *View, progress Progress) Progress {
	for progress == Searching {
		progress = v.Continue()
	}
	return progress
}

func TestOnlyWhatIsSeenIsDrawnAndKept(t *testing.T) {
	var messages []*api.Message
	for i := range 3 * maxDrawn {
		messages = append(messages, user(api.Text(fmt.Sprint("message ", i))))
	}
	v := viewOf(t, messages...)
	if shown(v); len(v.drawn) > 4 {
		t.Errorf("%d blocks were drawn for 6 lines", len(v.drawn))
	}
	v.Scroll(-1_000_000)
	if text := shown(v); !strings.Contains(text, "message 0 ") || len(v.drawn) > maxDrawn {
		t.Errorf("%d blocks keep their lines, at:\n%s", len(v.drawn), text)
	}
	if v.Scroll(1_000_000); v.Scrolled() {
		t.Error("the view does not follow the end again")
	}
}

func TestSearchFindsWrappedAndFoldedText(t *testing.T) {
	filler := user(api.Text(strings.Repeat("filler\n", 10)))
	v := viewOf(t,
		user(api.Text("here the phrase is: Needle in (hay) first")), filler,
		&api.Message{Role: api.RoleToolResult, ToolName: "any", Content: api.Text(strings.Repeat("x\n", 20) + "needle in (hay) second")}, filler,
	)
	shown(v)
	if finish(v, v.Search("needle in (hay)")) != Found || !strings.Contains(shown(v), "second") {
		t.Errorf("the folded match is not shown:\n%s", shown(v))
	}
	for _, want := range []string{"first", "second"} {
		if finish(v, v.Next(-1)) != Found || !strings.Contains(shown(v), want) {
			t.Errorf("the %s match is not shown:\n%s", want, shown(v))
		}
	}
	if finish(v, v.Search("needle in straw")) != NotFound {
		t.Error("found what is not there")
	}
}

// numbered is a conversation whose entry n says "message n".
type numbered struct{ api.Session }

func (numbered) Entries(_ context.Context, page api.Page) (entries []api.Entry, _ error) {
	last, _ := strconv.Atoi(page.Last)
	if page.Outline {
		for n := (last-1)%page.Limit + 1; n <= last; n += page.Limit {
			entries = append(entries, api.Entry{ID: strconv.Itoa(n)})
		}
		return entries, nil
	}
	for n := max(last-page.Limit, 0) + 1; n <= last; n++ {
		entries = append(entries, api.Entry{ID: strconv.Itoa(n), Message: user(api.Text(fmt.Sprint("message ", n, ".")))})
		if n > 1 {
			entries[len(entries)-1].ParentID = strconv.Itoa(n - 1)
		}
	}
	return entries, nil
}

func TestALongConversationIsReadAsNeededAndLetGoAgain(t *testing.T) {
	s := screen.New(t.Context())
	v := Open(t.Context(), s, Source{Session: numbered{}}, "3000", nil)
	v.SetLook(Look{Theme: paint.NewTheme(paint.Dark, colorprofile.TrueColor), Width: 30})
	settled := func() string {
		for shown(v); v.fetching; shown(v) {
			s.Wait()
			s.Deliver()
		}
		return shown(v)
	}
	if text := settled(); !strings.Contains(text, "message 3000.") || len(v.blocks) > firstPage+1 {
		t.Fatalf("it holds %d blocks to show:\n%s", len(v.blocks), text)
	}
	v.Scroll(-2 * (firstPage - 10))
	if before := shown(v); settled() != before || len(v.blocks) <= firstPage+1 {
		t.Errorf("reading ahead to %d blocks moved the view from:\n%s\nto:\n%s", len(v.blocks), before, shown(v))
	}
	progress := v.Search("message 1234.")
	for ; progress == Searching; progress = v.Continue() {
		settled()
	}
	if text := settled(); progress != Found || !strings.Contains(text, "message 1234.") {
		t.Errorf("the search ended at:\n%s", text)
	}
	v.Search("")
	if v.ToStart(); !strings.Contains(settled(), "message 1.") || len(v.blocks) > 2500 {
		t.Errorf("with %d blocks, the start is:\n%s", len(v.blocks), shown(v))
	}
	progress = v.Search("message 600.")
	for ; progress == Searching; progress = v.Continue() {
		settled()
	}
	if text := settled(); progress != Found || !strings.Contains(text, "message 600.") {
		t.Errorf("the search of a page that was skipped ended at:\n%s", text)
	}
	v.Search("")
	if v.ToEnd(); !strings.Contains(settled(), "message 3000.") || len(v.blocks) > maxHeld {
		t.Errorf("back at the end, it holds %d blocks", len(v.blocks))
	}
	if lines, whole := v.Tail(t.Context(), 1_000_000); !whole || len(lines) != 2*3000 {
		t.Errorf("all of it is %d lines (whole: %v)", len(lines), whole)
	}
}
