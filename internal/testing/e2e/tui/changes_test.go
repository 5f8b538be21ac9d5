package tui_test

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// afterShellEdits is a session whose one turn has changed both ends of a, and added b.
func afterShellEdits(t *testing.T) (*harness.World, *harness.Screen) {
	testenv.Need(t, "git")
	w := world(t, modeltest.Call("bash", map[string]string{"command": "sh ../edit"}), modeltest.Say("Edited."), modeltest.Say("Noted."))
	w.Sh(`seq 30 > a; echo 'sed -i "s/^2$/two/; s/^29$/late/" a; echo x > b' > ../edit`)
	s := start(w)
	say(s, "edit them", "Edited.")
	s.Await("changed a", "added b")
	return w, s
}

func TestTheDiffViewRevertsAHunkAndAFile(t *testing.T) {
	const down, revert, escape = "\x1b[B", "\x12", "\x1b"
	w, s := afterShellEdits(t)
	s.Type("/diff", enter)
	s.Await("Changes: 2 files")
	s.Type(enter)
	s.Await("+two")
	s.Type(revert)
	s.Await("Revert this hunk")
	s.Type(down, enter)
	s.Until("the other hunk alone", func(text string) bool { return strings.Contains(text, "+late") && !strings.Contains(text, "+two") })
	w.Sh("seq 30 | sed s/^29$/late/ | cmp - a")
	s.Type(escape)
	s.Await("Changes: 2 files")
	s.Type(down, revert)
	s.Await("Revert all changes to b")
	s.Type(down, enter)
	s.Await("Changes: 1 file")
	w.Sh("test ! -e b")
	s.Type(escape)
	s.AwaitGone("Changes: 1 file")
	say(s, "go on", "Noted.")
	harness.Contains(t, w.Model.Last().Text(), "restored files to another version")
}

func TestTheTreeCanTakeTheFilesBackAlone(t *testing.T) {
	const up, down = "\x1b[A", "\x1b[B"
	w, s := afterShellEdits(t)
	s.Type("/tree", enter)
	s.Await("Session tree")
	s.Type(up, up, enter)
	s.Await("restore a", "remove b", "Files only")
	s.Type(down, down, enter)
	s.Await("left the conversation", "Edited.")
	w.Sh("seq 30 | cmp - a && test ! -e b")
}
