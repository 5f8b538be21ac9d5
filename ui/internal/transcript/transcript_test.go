package transcript

import (
	"fmt"
	"strings"
	"testing"

	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/ui/internal/paint"
)

func viewOf(t *testing.T, messages ...*llm.Message) *View {
	t.Helper()
	log := session.New(session.Options{})
	for _, m := range messages {
		if _, err := log.Append(session.MessageRecord(m)); err != nil {
			t.Fatal(err)
		}
	}
	v := New(log, nil)
	v.SetLook(Look{Theme: paint.NewTheme(paint.Dark, colorprofile.TrueColor), Width: 30})
	return v
}

func shown(v *View) string { return ansi.Strip(strings.Join(v.Frame(6), "\n")) }

func finish(v *View, progress Progress) Progress {
	for progress == Searching {
		progress = v.Continue()
	}
	return progress
}

func TestOnlyWhatIsSeenIsDrawnAndKept(t *testing.T) {
	var messages []*llm.Message
	for i := range 3 * maxDrawn {
		messages = append(messages, llm.NewUser(llm.Text(fmt.Sprint("message ", i))))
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
	filler := llm.NewUser(llm.Text(strings.Repeat("filler\n", 10)))
	v := viewOf(t,
		llm.NewUser(llm.Text("here the phrase is: Needle in (hay) first")), filler,
		&llm.Message{Role: llm.RoleToolResult, ToolName: "any", Content: llm.Text(strings.Repeat("x\n", 20) + "needle in (hay) second")}, filler,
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
