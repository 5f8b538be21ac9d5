// Package terminals tests terminals and persistent shells through the real roster and the real binary.
package terminals

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

type args = map[string]any

const prompt = `^\$ $`

func open(t *testing.T) (*harness.World, *harness.Live) {
	t.Helper()
	t.Parallel()
	w := harness.New(t, modeltest.Always(modeltest.Say("ok")))
	return w, w.Open(roster.Options{})
}

// typing is a send to term-1 that waits patiently for a pattern.
func typing(input, waitFor string) args {
	return args{"terminal_id": "term-1", "input": input, "wait_for": waitFor, "timeout_ms": 60_000}
}

func pressing(waitFor string, keys ...string) args {
	return args{"terminal_id": "term-1", "keys": keys, "wait_for": waitFor, "timeout_ms": 60_000}
}

func with(in args, key string, value any) args {
	in[key] = value
	return in
}

// drive has the model open a terminal and make all the sends in one reply, and returns their results.
func drive(w *harness.World, durable bool, sends ...args) (results []string) {
	w.T.Helper()
	reply := modeltest.Call("terminal_open", args{"durable": durable})
	for _, in := range sends {
		reply = reply.Call("terminal_send", in)
	}
	w.Model.SetScript(modeltest.Replies(reply.Call("terminal_close", args{"terminal_id": "term-1"}), modeltest.Say("done")))
	w.Expect(0, "-p", "go")
	for _, result := range w.Model.Last().Results() {
		harness.Lacks(w.T, result.Text, "did not match", "Error:", "\x1b")
		results = append(results, result.Text)
	}
	return results[1:]
}

func eachBackend(t *testing.T, test func(t *testing.T, w *harness.World, durable bool)) {
	t.Parallel()
	for backend, durable := range map[string]bool{"pty": false, "tmux": true} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			if durable {
				testenv.Need(t, "tmux")
			}
			test(t, harness.New(t, nil), durable)
		})
	}
}

func TestDrivePython(t *testing.T) {
	testenv.Need(t, "python3")
	eachBackend(t, func(t *testing.T, w *harness.World, durable bool) {
		results := drive(w, durable,
			typing("python3", "^>>> $"),
			typing("n = 6 * 7; n", "^>>> $"),
			with(typing("n +", ""), "enter", false),
			typing(" 1", "^43"),
			pressing("^43", "Up", "Enter"),
			typing("import time; print('asleep'); time.sleep(600)", "^asleep"),
			pressing(`KeyboardInterrupt\n>>> $`, "Ctrl-C"),
			typing("open('answer', 'w').write(str(n))", "^2$"),
			typing("exit(3)", prompt),
		)
		harness.Contains(t, results[1], "\n42\n>>> ", "[a program is running]")
		harness.Contains(t, results[8], "[exit code: 3]")
		harness.Contains(t, w.Read("answer"), "42")
	})
}

func TestDriveVim(t *testing.T) {
	testenv.Need(t, "vim")
	eachBackend(t, func(t *testing.T, w *harness.World, durable bool) {
		w.Write("poem", "one\ntwo\n")
		results := drive(w, durable,
			typing("vim -u NONE -N poem", `"poem" 2L`),
			with(typing("ofresh 日本", "^fresh 日本$"), "keys", []string{"Escape", "Down", "x"}),
			typing(":wq", prompt),
		)
		if !strings.HasPrefix(results[0], "$ vim -u NONE -N poem\n") || !strings.Contains(results[0], "one\ntwo\n~\n") || w.Read("poem") != "one\nfresh 日本\ntw\n" {
			t.Errorf("the file is %q after %q", w.Read("poem"), results)
		}
	})
}

func TestDriveInteractiveRebase(t *testing.T) {
	testenv.Need(t, "vim")
	testenv.Need(t, "git")
	eachBackend(t, func(t *testing.T, w *harness.World, durable bool) {
		w.Sh(`git init -q; git config user.name test; git config user.email test@example.com; git config core.editor 'vim -u NONE -N'
			for n in base first second third; do touch $n; git add $n; git commit -qm $n; done`)
		w.Configure(`{"sandboxMode": "workspace-write"}`)
		drive(w, durable,
			typing("git rebase -i HEAD~3", `^pick \w+ (# )?third`),
			with(typing("cwreword", "^reword"), "keys", []string{"Escape"}),
			typing(":2s/pick/drop/ | wq", "(?s)^first$.*Please enter"),
			with(typing("A, reworded", "reworded"), "keys", []string{"Escape"}),
			typing(":wq", `Successfully rebased[^$]*\$ $`),
		)
		if got := w.Sh("git log --format=%s; ls"); got != "third\nfirst, reworded\nbase\nbase\nfirst\nthird" {
			t.Errorf("the repository has %q", got)
		}
	})
}

func TestDurableTerminalSurvivesKill(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "tmux")
	w := harness.New(t, modeltest.Replies(
		modeltest.Call("terminal_open", args{"label": "server"}).Call("terminal_open", args{"durable": false}).
			Call("terminal_send", typing("state=kept; echo listening", "^listening")).
			Call("terminal_send", with(typing("echo $$ >pid; echo mortal", "^mortal"), "terminal_id", "term-2")),
		modeltest.Say("working").Stall(),
		modeltest.Call("terminal_list", args{}).Call("terminal_read", args{"terminal_id": "term-2"}).
			Call("terminal_send", typing("echo $state; echo $$ >pid", `^kept\n\$ $`)).Call("terminal_close", args{"terminal_id": "term-1"}),
		modeltest.Say("done")))
	w.Configure(`{"durableTerminals": true}`)
	shellEnds := func() bool { return w.Sh("ps -o stat= -p $(cat pid) | grep -v Z || true") == "" }
	first := w.Start("-p", "start")
	harness.Eventually(t, "the second request", func() bool { return w.Model.Count() == 2 })
	first.Kill()
	harness.Eventually(t, "the plain terminal's end", shellEnds)

	harness.Contains(t, w.Expect(0, "-c", "-p", "/terminals").Stderr, "term-1 (server) keeps running")
	w.Expect(0, "-c", "-p", "go on")
	results := w.Model.Last().Results()
	harness.Contains(t, results[0].Text, "term-1 [tmux, durable] alive — server, in "+w.Workspace, "term-2 [pty, not durable] exited")
	harness.Contains(t, results[1].Text, "\nmortal\n", "has exited")
	harness.Contains(t, results[2].Text, "\nlistening\n", "\nkept\n")
	if !shellEnds() {
		t.Error("the durable shell outlived terminal_close")
	}
}

func TestDurableTerminalWorksOnAfterKill(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "tmux")
	const build = "ps -o ppid= -p $PPID >server; until [ -e killed ]; do seq 5000; done; seq 200000; touch built"
	w := harness.New(t, modeltest.Replies(
		modeltest.Call("terminal_open", args{"durable": true}).Call("terminal_send", typing(build, "^500")),
		modeltest.Say("working").Stall(),
		modeltest.Say("done")))
	first := w.Start("-p", "start")
	harness.Eventually(t, "the second request", func() bool { return w.Model.Count() == 2 })
	first.Kill()
	w.Write("killed", "")
	harness.Eventually(t, "the command's end", func() bool { return w.Exists("built") })

	w.Expect(0, "-c", "-p", "/terminals close term-1")
	harness.Eventually(t, "the end of tmux", func() bool { return w.Sh("ps -o stat= -p $(cat server) | grep -v Z || true") == "" })
}

func TestDurableNeedsTmux(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(modeltest.Call("terminal_open", args{"durable": true}), modeltest.Say("done")))
	w.Env = append(w.Env, "PATH="+t.TempDir())
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Last().Text, "Error: durable terminals need tmux", "install")
}
