package tui_test

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// pane is an interactive shell in a tmux server of its own.
type pane struct {
	*harness.World
}

func newPane(w *harness.World) pane {
	testenv.Need(w.T, "tmux")
	w.Env = append(w.Env, "PI_DSH="+harness.Binary(w.T))
	p := pane{w}
	// dash, unlike bash, leaves the terminal's modes as a program left them.
	p.tmux("-f /dev/null new-session -d -x 80 -y 24 'PS1=ready: exec sh -i'")
	w.T.Cleanup(func() { p.tmux("kill-server") })
	p.await("ready:")
	return p
}

// tmux names its socket from the workspace, because an absolute path may be too long for one.
func (p pane) tmux(command string) string { return p.Sh("tmux -u -S ../tmux " + command) }

func (p pane) await(part string) {
	p.T.Helper()
	harness.Eventually(p.T, part, func() bool { return strings.Contains(p.tmux("capture-pane -p -S -"), part) })
}

// awaitRestored checks, from the shell, that the terminal is as it was.
func (p pane) awaitRestored() {
	p.T.Helper()
	harness.Eventually(p.T, "the normal screen, with a cursor and no mouse reports", func() bool {
		return p.tmux("display -p '#{alternate_on}#{mouse_any_flag}#{cursor_flag}'") == "001" && strings.HasSuffix(p.tmux("capture-pane -p"), "ready:")
	})
	p.tmux(`send-keys 'stty -g > now; cmp before now && echo same-$((1+1))' Enter`)
	p.await("same-2")
}

func TestTheTerminalIsRestored(t *testing.T) {
	for _, signal := range []string{"TERM", "INT", "HUP", "QUIT"} {
		t.Run("after SIG"+signal, func(t *testing.T) {
			p := newPane(world(t, modeltest.Say("half a reply").Stall()))
			p.tmux(`send-keys 'stty -g > before; echo old-$((2+2)); sh -c "echo \$\$ > pid; exec $PI_DSH hello"; echo status-$?' Enter`)
			p.await("half a reply")
			p.Sh("kill -" + signal + " $(cat pid)")
			p.await("status-130")
			p.awaitRestored()
			harness.Contains(t, p.tmux("capture-pane -p -S -"), "old-4", "half a reply")
			harness.Contains(t, p.Read(p.Sessions()[0]), "half a reply")
		})
	}
	t.Run("while suspended", func(t *testing.T) {
		p := newPane(world(t, modeltest.Say("welcome back")))
		p.Write("edit.sh", `echo editing; read line; echo "edited $line" > "$1"`)
		p.tmux(`send-keys 'stty -g > before; EDITOR="sh edit.sh" sh -c "echo \$\$ > pid; exec $PI_DSH"' Enter`)
		p.await("─ dsh")
		p.tmux("send-keys draft")
		for _, stop := range []string{"tmux -S ../tmux send-keys C-z", "kill -TSTP $(cat pid)"} {
			p.await("│ ❯ draft")
			p.Sh(stop)
			p.awaitRestored()
			p.tmux("send-keys 'clear; fg' Enter")
		}
		p.await("│ ❯ draft")
		p.tmux("send-keys C-g")
		p.await("editing")
		p.tmux("send-keys C-z")
		p.awaitRestored()
		p.tmux("send-keys fg Enter later Enter")
		p.await("│ ❯ edited later")
		p.tmux("send-keys Enter")
		p.await("welcome back")
		p.tmux("send-keys C-d")
		p.await("To continue")
	})
}

func TestCtrlZWithNoShellToReturnToDoesNotHang(t *testing.T) {
	s := start(world(t, modeltest.Say("still here")))
	s.Type("\x1a")
	s.Await("none to suspend to")
	say(s, "hello", "still here")
}
