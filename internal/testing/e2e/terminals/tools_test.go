package terminals

import (
	"regexp"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

var first = args{"terminal_id": "term-1"}

func TestTerminalTools(t *testing.T) {
	w, live := open(t)
	if w.Exists(w.StateDir + "/terminals") {
		t.Error("a folder was made before any terminal")
	}
	live.ToolFails("terminal_read", first, "no such terminal", "terminal_list")
	harness.Contains(t, live.ToolOK("terminal_open", args{"label": "work\x1b[2J\nbench"}), "term-1 [pty, not durable] alive — work bench")
	harness.Contains(t, live.Status()+live.Type("/terminals"), "dsh · 1 terminal", "term-1 work bench")

	live.ToolFails("terminal_send", with(typing("touch typed", ""), "keys", []string{"Hyper-Z"}), "unknown key")
	live.ToolFails("terminal_send", typing("touch typed", "("), "nothing was typed")
	live.ToolFails("terminal_open", args{"command": "touch typed"}, `no argument "command"`)
	live.ToolFails("terminal_send", args{"terminal_id": "term-1", "text": "touch typed"}, `no argument "text"`, `"input"`)
	live.ToolFails("terminal_signal", args{"terminal_id": "term-1", "signal": "SIGNOPE"}, "unknown signal")
	if got := live.ToolOK("terminal_send", typing("false\n", prompt)); got != "$ false\n$ \n[exit code: 1]" || w.Exists("typed") {
		t.Errorf("got %q", got)
	}
	harness.Contains(t, live.ToolOK("terminal_read", first), "(no new output)")

	harness.Contains(t, live.ToolOK("terminal_resize", args{"terminal_id": "term-1", "cols": -3, "rows": 1e30}), "1x1000")
	harness.Contains(t, live.ToolOK("terminal_resize", args{"terminal_id": "term-1", "cols": 40.9, "rows": 5}), "40x5")
	live.ToolOK("terminal_send", typing(`printf '\e[2J\e[Habc\e[1;2HX\e[3;1H'; stty size`, `5 40\n\$ $`))
	if got := live.ToolOK("terminal_read", args{"terminal_id": "term-1", "screen": true}); got != "aXc\n\n5 40\n$\n[screen; cursor at row 4, column 3]" {
		t.Errorf("the screen is %q", got)
	}
	harness.Contains(t, live.Type("/terminals show term-1"), "aXc")

	harness.Contains(t, live.ToolOK("terminal_send", with(typing("yes", "never"), "timeout_ms", 50)), "wait_for did not match within 50ms")
	live.ToolOK("terminal_send", args{"terminal_id": "term-1", "wait_for": "^y$", "timeout_ms": 60_000})
	live.ToolOK("terminal_signal", args{"terminal_id": "term-1", "signal": "int"})
	live.ToolOK("terminal_send", args{"terminal_id": "term-1", "wait_for": `\$ $`, "timeout_ms": 60_000})
	harness.Contains(t, live.ToolOK("terminal_send", typing("seq 100000", prompt)), "earlier characters were dropped", "\n100000\n")

	live.ToolOK("terminal_signal", args{"terminal_id": "term-1", "signal": "SIGKILL"})
	harness.Eventually(t, "the exit", func() bool { return live.Status() == "dsh" })
	live.ToolFails("terminal_send", typing("x", ""), "has exited")
	harness.Contains(t, live.ToolOK("terminal_list", args{}), "exited with code 137")
	harness.Contains(t, live.Type("/terminals close term-1")+live.ToolOK("terminal_list", args{}), "Closed term-1.No terminals.")
}

func TestSendReturnsOnceOutputIsQuiet(t *testing.T) {
	_, live := open(t)
	live.ToolOK("terminal_open", args{})
	// The timeout is beyond the harness's patience, so only quiet can end these.
	for _, input := range []string{"true", "sleep 600"} {
		live.ToolOK("terminal_send", args{"terminal_id": "term-1", "input": input, "timeout_ms": 600_000})
	}
}

func TestBackgroundSendIsAJob(t *testing.T) {
	w, live := open(t)
	live.ToolOK("terminal_open", args{})
	background := func(in args) string { return live.ToolOK("terminal_send", with(in, "run_in_background", true)) }
	harness.Contains(t, background(typing("until [[ -e go ]]; do sleep 0.1; done; echo ready", "^ready")), "terminal-1")
	harness.Contains(t, live.ToolOK("job_list", args{}), "terminal-1 [terminal] running")
	w.Write("go", "")
	harness.Contains(t, live.ToolOK("job_output", args{"job_id": "terminal-1", "wait": true}), "\nready\n", "[wait_for matched]", "[status: completed]")

	background(typing("true", ""))
	live.ToolOK("job_kill", args{"job_id": "terminal-2"})
	background(typing("echo $((6 * 7)); exit", ""))
	harness.Contains(t, live.ToolOK("job_output", args{"job_id": "terminal-3", "wait": true}), "42\n", "[status: completed]")
	harness.Contains(t, live.ToolOK("terminal_read", first), "\nready\n", "42\n")

	live.ToolOK("terminal_open", args{})
	background(with(typing("exit 1", "^ready"), "terminal_id", "term-2"))
	harness.Contains(t, live.ToolOK("job_output", args{"job_id": "terminal-4", "wait": true}), "failed (the terminal exited before wait_for matched)")
}

func TestPersistentShell(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	w.Write(w.AgentDir+"/settings.json", `{"shellCommandPrefix": "n=0", "shellPath": "./bash-5"}`)
	w.Sh(`printf '#!/bin/sh\nchosen=yes exec bash "$@"' > bash-5; chmod +x bash-5`)
	live := w.Open(roster.Options{})
	run := func(command string) string { return live.ToolOK("bash_persistent", args{"command": command}) }
	if got := run("mkdir sub; cd sub; n=1") + run("echo $n ${PWD##*/}; false"); got != "[exit code: 0]1 sub\n[exit code: 1]" {
		t.Errorf("got %q", got)
	}
	harness.Contains(t, run("echo $chosen"), "yes\n")
	w.Sh("rmdir sub")
	harness.Contains(t, run("echo $n $PWD"), "no longer exists", "1 "+w.Workspace+"\n")

	long := live.Session().CallAsModel(t.Context(), "bash_persistent", []byte(`{"command": "seq 100000; printf end"}`)).Content.Text()
	saved := regexp.MustCompile(`^\[… cut; all \d+ bytes are in (\S+) …\]\n`).FindStringSubmatch(long)
	if saved == nil || !strings.HasSuffix(long, "\n100000\nend\n[exit code: 0]") {
		t.Fatalf("long output starts %.200q", long)
	}
	w.Sh("(seq 100000; printf end) | cmp - " + saved[1])

	run("sleep 600 & echo $! >pid")
	live.ToolFails("bash_persistent", args{"command": "sleep 600", "timeout_ms": 50}, "timed out after 50ms", "discarded")
	if state := w.Sh("ps -o stat= -p $(cat pid) || true"); state != "" && !strings.HasPrefix(state, "Z") {
		t.Errorf("the shell's child is still there: %s", state)
	}
	harness.Contains(t, run("echo n=$n.; n=2; exit 4"), "n=0.\n[exit code: 4]", "the shell exited")
	harness.Contains(t, run("echo n=$n."), "n=0.\n[exit code: 0]")
}
