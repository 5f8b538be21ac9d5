package shell

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
	"github.com/pi-dsh/pi-dsh/jobs"
)

func TestShortCommandsLeaveNoFile(t *testing.T) {
	w := newWorld(t)
	w.Write("sub/file", "inside")
	live := w.Open(roster.Options{})
	for _, tt := range []struct {
		name string
		args call
		want string
	}{
		{"merged output", call{Command: "echo a; echo b >&2; echo c"}, "a\nb\nc"},
		{"failure is no tool error", call{Command: "echo a; exit 3"}, "a\n[exit code: 3]"},
		{"silence", call{Command: "true"}, "(no output)"},
		{"signal", call{Command: "kill -9 $$"}, "(no output)\n[exit code: 137]"},
		{"signal to its own group", call{Command: "trap '' TERM; kill 0; exit 5"}, "(no output)\n[exit code: 5]"},
		{"workdir", call{Command: "cat file", Workdir: "sub"}, "inside"},
		{"no input, terminal or pager", call{Command: "cat; (: </dev/tty) 2>/dev/null || echo $GIT_PAGER"}, "cat"},
		{"output that trails the exit", call{Command: "echo late > >(cat); wait $!"}, "late"},
		{"bytes that are not text", call{Command: `printf 'a\377b'`}, "a\uFFFDb"},
		{"session variables", call{Command: "echo $PI_PROVIDER/$PI_MODEL"}, modeltest.Route},
		{"missing workdir", call{Command: "true", Workdir: "/missing"}, `Error: the working folder "/missing" does not exist or is not a folder`},
		{"blank command", call{Command: " "}, "Error: command is empty"},
	} {
		if got := use(live, "bash", tt.args); got != tt.want {
			t.Errorf("%s: got %q, want %q", tt.name, got, tt.want)
		}
	}
	if w.Exists(roster.JobsDir(w.AgentDir)) || w.Sh("ls -A") != "sub" {
		t.Error("files were left behind")
	}
}

func TestCutOutputNamesAFileWithAllOfIt(t *testing.T) {
	w := newWorld(t, modeltest.Call("bash", call{Command: "cat long; exit 2"}), modeltest.Say("done"))
	long := strings.Repeat("é世😀", 23_000) + "\n\n"
	w.Write("long", long)
	w.Open(roster.Options{}).Prompt("go")
	got := results(w)[0]
	file := regexp.MustCompile(`is in (\S+) …\]`).FindStringSubmatch(got)
	if file == nil || len(got) > 50_000 || !utf8.ValidString(got) || strings.Contains(got, "\uFFFD") || !strings.HasPrefix(got, "é世") || !strings.HasSuffix(got, "😀\n\n[exit code: 2]") {
		t.Fatalf("a bad cut of %d bytes: %.100q … %q", len(got), got, got[len(got)-100:])
	}
	if info, err := os.Stat(file[1]); err != nil || info.Mode().Perm() != 0o600 || w.Read(file[1]) != long || !strings.HasPrefix(file[1], w.StateDir) {
		t.Errorf("%s is not a private, whole copy in the state folder: %v", file[1], err)
	}
}

func TestShellThatLeavesAChildReturnsAndTheChildBecomesAJob(t *testing.T) {
	w := newWorld(t)
	live := w.Open(roster.Options{})
	harness.Contains(t, use(live, "bash", call{Command: "(while :; do echo x; sleep 0.05; done) & echo $! > pid; echo ok", Timeout: 600}), "ok\n", "background job bash-1")
	child := awaitPID(w)
	harness.Eventually(t, "more output", func() bool { return strings.HasPrefix(use(live, "job_output", call{Job: "bash-1"}), "x\n") })
	harness.Contains(t, use(live, "job_kill", call{Job: "bash-1"}), "killed (cancelled)")
	if child.Alive() {
		t.Error("the child survived")
	}
}

func TestWhatAShellLeftIsNotGivenTheShellsExitCode(t *testing.T) {
	w := newWorld(t)
	live := w.Open(roster.Options{})
	use(live, "bash", call{Command: "(until [ -e go ]; do sleep 0.02; done; exit 7) > log 2>&1 &"})
	w.Write("go", "")
	told := use(live, "job_output", call{Job: "bash-1", Wait: true})
	harness.Contains(t, told, "completed (", "exit code is unknown")
	harness.Lacks(t, told, "exit code: 0")
}

func TestAbortEndsTheGroupAndKeepsItsOutput(t *testing.T) {
	w := newWorld(t)
	w.Configure(`{"jobKillGraceMs": 50}`)
	live := w.Open(roster.Options{})
	ctx, abort := context.WithCancel(t.Context())
	defer abort()
	result := make(chan string)
	go func() {
		result <- useWith(ctx, live, "bash", call{Command: "trap '' TERM; sleep 600 & echo $! > pid; echo so far; wait"})
	}()
	child := awaitPID(w)
	harness.Eventually(t, "live output", func() bool {
		return slices.ContainsFunc(live.Events(agent.ToolUpdate), func(e agent.Event) bool { return e.Result.Content.Text() == "so far\n" })
	})
	abort()
	harness.Contains(t, <-result, "Error: the command was killed (aborted)", "so far")
	if child.Alive() {
		t.Error("the child survived")
	}
}

func TestPwsh(t *testing.T) {
	testenv.Need(t, "pwsh")
	live := newWorld(t).Open(roster.Options{})
	equal(t, use(live, "pwsh", call{Command: `"sum: $(1 + 2)"; sh -c 'exit 7' # note`}), "sum: 3\n[exit code: 7]")
}

func TestShellSettingsAndTheUsersOwnCommand(t *testing.T) {
	w := newWorld(t)
	settings := w.AgentDir + "/settings.json"
	w.Write(settings, `{"shellPath":"/bin/sh","shellCommandPrefix":"GREETING=hello",`+w.Read(settings)[1:])
	live := w.Open(roster.Options{})
	equal(t, use(live, "bash", call{Command: "echo $0 $GREETING"}), "/bin/sh hello")
	for command, exclude := range map[string]bool{"echo $GREETING-shown; exit 4": false, "echo hidden": true} {
		_, err := live.Session().RunShell(t.Context(), command, exclude, jobs.Foreground{})
		w.Must(err)
	}
	live.Prompt("well?")
	harness.Contains(t, w.Model.Last().Text(), "hello-shown", "[exit code: 4]")
	harness.Lacks(t, w.Model.Last().Text(), "hidden")
}
