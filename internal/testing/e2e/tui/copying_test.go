package tui_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func awaitCopy(t *testing.T, s *harness.Screen, want string) {
	t.Helper()
	sequence := "\x1b]52;c;" + base64.StdEncoding.EncodeToString([]byte(want)) + "\a"
	harness.Eventually(t, "a copy of "+want, func() bool { return strings.Contains(s.Output(), sequence) })
}

func TestCopyingGivesTheTextAsItWasWritten(t *testing.T) {
	prose := "Opening " + strings.Repeat("and more words ", 9) + "to the close."
	code := "func f() {\n\tif ok {\n\t\treturn \"" + strings.Repeat("long", 30) + "\"\n\t}\n} // last"
	link := "https://example.com/authorize?" + strings.Repeat("state=a-b&", 15) + "end=1"
	s := start(world(t, modeltest.Say(prose+"\n\n```go\n"+code+"\n```\n\nSee "+link+".")))
	s.Resize(80, 40)
	screen := say(s, "write", "end=1")
	drag := func(from, to string) {
		s.Type(fmt.Sprintf("\x1b[<0;1;%dM\x1b[<32;80;%[2]dM\x1b[<0;80;%[2]dm", rowOf(screen, from)+1, rowOf(screen, to)+1))
	}
	drag("Opening", "close.")
	awaitCopy(t, s, prose)
	drag("if ok", "// last")
	awaitCopy(t, s, strings.TrimPrefix(code, "func f() {\n"))
	s.Type(fmt.Sprintf("\x1b[<0;8;%dM\x1b[<0;8;%[1]dm", rowOf(screen, "https:")+2))
	awaitCopy(t, s, link)
	s.Type("/copy", enter)
	s.Await("The whole reply", "go, 5 lines")
	s.Type(down, enter)
	awaitCopy(t, s, code)
}
