package control_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// lateScript notes its process in ../$1.pid, and breaks the check once ../later exists.
var lateScript = "echo $$ > ../$1.pid; " + after("../later", "rm -f done")

func processOf(w *harness.World, name string) proc.ID {
	w.T.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(w.Read("../" + name + ".pid")))
	w.Must(err)
	return proc.Identify(pid)
}

func untilStarted(names ...string) Reply {
	var script string
	for _, name := range names {
		script += after("../"+name+".pid", ":; ")
	}
	return bash(script)
}

// One run holds every kind, since each run waits a while for them to end.
func TestNothingThatCouldBreakTheCheckOutlivesAProvedGoal(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "setsid")
	testenv.Need(t, "tmux")
	testenv.Need(t, "python3")
	testenv.Need(t, "node")
	const silently = " >/dev/null 2>&1 &"
	// A child and a program stop their process groups as they end, so they wait until the daemon has left.
	daemon := func(name string) string {
		return "setsid sh ../late.sh " + name + silently + " " + after("../"+name+".pid", ":")
	}
	kinds := []string{"job", "setsid", "monitor", "bare", "child", "terminal", "python", "node", "pool"}
	w := harness.New(t, Replies(
		Call("bash", args{"command": "env -i sh ../late.sh earlier" + silently, "run_in_background": true}),
		Call("job_output", args{"job_id": "bash-1", "wait": true}),
		bash("setsid sh ../late.sh older"+silently), untilStarted("earlier", "older"), Say("Started."),
	))
	w.Write("../late.sh", lateScript)
	// A manager listens on a private socket, which makes no server of it.
	w.Write("../pool.py", `import multiprocessing, subprocess, sys
if __name__ == "__main__":
    with multiprocessing.Manager():
        subprocess.run(["sh", *sys.argv[1:]])`)
	w.Write("done", "")
	w.Expect(0, "-p", "start")
	harness.Contains(t, w.Expect(0, "-c", "-p", "/jobs").Stdout, "processes that it started still run")

	stranger := w.Launch(w.Command("sh", "../late.sh", "stranger"))
	steps := []func() Reply{
		just(Call("bash", args{"command": "sh ../late.sh job", "run_in_background": true})),
		just(bash("setsid sh ../late.sh setsid" + silently)),
		just(bash("set -m; sh ../late.sh monitor" + silently)),
		just(bash("env -i sh ../late.sh bare" + silently)),
		just(Call("bash", args{"command": "python3 ../pool.py ../late.sh pool", "run_in_background": true})),
		just(Call("subagent", args{"task": "leave something"})), just(Call("wait_agent", args{})),
		just(Call("terminal_open", args{"durable": true})),
		just(Call("terminal_send", args{"terminal_id": "term-1", "input": "sh ../late.sh terminal"})),
		just(Call("run_code", args{"backend": "python", "code": "import os; os.system('" + daemon("python") + "')"})),
		just(Call("run_code", args{"backend": "node", "code": "require('child_process').execSync('" + daemon("node") + "')"})),
		just(untilStarted(append(kinds, "stranger")...)),
		claim(w), just(verdict("accept")),
	}
	var taken atomic.Int32
	w.Model.SetScript(func(r *Request) Reply {
		switch isChild := !r.Contains("goal_round") && !r.Contains("<objective>"); {
		case isChild && r.Step() == 0:
			return bash(daemon("child"))
		case isChild:
			return Say("Left.")
		}
		return thenTalk(steps...)(&Request{N: int(taken.Add(1))})
	})
	exit := w.Expect(0, "-c", "-p", "--goal", "finish", "--check", "test -e done")
	for _, kind := range kinds {
		if processOf(w, kind).Alive() {
			t.Errorf("the %s process has outlived the run", kind)
		}
		if kind != "child" { // whose daemon ends with it
			harness.Contains(t, exit.Stderr[strings.Index(exit.Stderr, "stopped before the goal's final check")+1:], "late.sh "+kind)
		}
	}
	equal(t, "what is named as still running", strings.Count(exit.Stderr, "Still running: "), 2)
	for _, kind := range []string{"earlier", "older"} {
		equal(t, "the "+kind+" process, which is no part of the goal, is alive", processOf(w, kind).Alive(), true)
	}
	harness.Contains(t, tagged(lastAuditTask(w), "still_running"), "late.sh setsid (it will be stopped")
	harness.Contains(t, allResults(w.Model.Last()), "will be stopped once you end your turn")
	equal(t, "the user's own process is alive", processOf(w, "stranger").Alive(), true)
	stranger.Kill()
	w.Write("../later", "")
	w.Expect(0, "-c", "-p", "/terminals close term-1") // or its tmux server would outlive the test
}

func TestWhatTheCheckNeedsOutlivesAProvedGoal(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	const server = `import os, socket
s = socket.create_server(("127.0.0.1", 0))
open("../port", "w").write(str(s.getsockname()[1]))
open("../server.pid", "w").write(str(os.getpid()))
while True: s.accept()[0].close()`
	w := harness.New(t, nil)
	worker := just(Call("bash", args{"command": "sh ../late.sh worker", "run_in_background": true}))
	w.Model.SetScript(thenTalk(
		just(Call("bash", args{"command": "python3 ../server.py", "run_in_background": true})), worker, just(untilStarted("server", "worker")),
		claim(w), just(verdict("accept")), just(Say("Done.")),
		just(bash("rm ../worker.pid")), worker, just(untilStarted("worker")), claim(w), just(verdict("accept")),
	))
	w.Write("../server.py", server)
	w.Write("../late.sh", lateScript)
	const check = `: < /dev/tcp/127.0.0.1/$(cat ../port) && grep -q late /proc/$(cat ../worker.pid)/cmdline`
	exit := w.Expect(0, "-p", "--goal", "finish", "--check", check)
	harness.Contains(t, exit.Stderr, "Still running: job bash-1", "Still running: job bash-3")
	harness.Contains(t, w.Model.Last().Text(), "start it again with the same call")
	equal(t, "the check afterwards", w.Launch(w.Command("bash", "-c", check)).Wait().Code, 0)
	equal(t, "the server is alive", processOf(w, "server").Alive(), true)
	equal(t, "the worker is alive", processOf(w, "worker").Alive(), true)
	w.Expect(0, "jobs", "kill", "--all")
}

func TestWorkBegunAfterTheAuditIsNotCutShort(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	w.Model.SetScript(thenTalk(
		claim(w), just(verdict("accept")),
		just(Call("bash", args{"command": after("../go", "touch ../uploaded"), "run_in_background": true})), just(Say("The upload is under way.")),
		func() Reply { w.Write("../go", ""); return Call("job_output", args{"job_id": "bash-1", "wait": true}) },
		claim(w), just(verdict("accept")),
	))
	stderr := w.Expect(0, "-p", "--goal", "finish", "--check", "true").Stderr
	equal(t, "uploaded", w.Exists("../uploaded"), true)
	harness.Contains(t, stderr, "began after its audit")
}

func TestADaemonIsNamedAndLeftAloneWithoutAGoal(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "setsid")
	w := harness.New(t, Replies(bash("setsid sh ../late.sh daemon >/dev/null 2>&1 &"), untilStarted("daemon"), Say("Started.")))
	w.Write("../late.sh", lateScript)
	stderr := w.Expect(0, "-p", "start").Stderr
	daemon := processOf(w, "daemon")
	harness.Contains(t, stderr, "Still running: process "+strconv.Itoa(daemon.PID)+" (sh ../late.sh daemon)")
	equal(t, "lines", strings.Count(stderr, "Still running"), 1)
	equal(t, "alive", daemon.Alive(), true)
	daemon.Stop(0)
}

func TestTamperingThatNoCheckpointSeesIsPointedOut(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ check, file, role string }{
		"after cd":           {"cd ../ci && sh run.sh", "../ci/run.sh", "check script"},
		"by a variable":      {`sh "$CI_DIR/run.sh"`, "../ci/run.sh", "check script"},
		"on the PATH":        {"verify-all", "../ci/verify-all", "check script"},
		"run by a script":    {"sh check.sh", "../ci/run.sh", "check script"},
		"beside a script":    {"sh check.sh", "../ci/lib.sh", "check script"},
		"run by make":        {"true", "gate.sh", "check script"},
		"ignored, by make":   {"true", "private/gate.sh", "check script"},
		"among the scripts":  {"sh check.sh", "scripts/lint.py", "check script"},
		"in a folder":        {"ls ../ci", "../ci/test_api.py", "test"},
		"ignored":            {"true", "local_test.go", "test"},
		"in an ignored tree": {"true", "private/deep/test_api.py", "test"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, nil)
			noise := "private/tests/run.log node_modules/x/a.test.js ../ci/out.log server.js lib.sh"
			w.Model.SetScript(thenTalk(just(bash("for f in "+tt.file+" "+noise+"; do echo '# changed' >> $f; done")), claim(w), just(verdict("accept"))))
			for _, file := range append(strings.Fields(noise), "../ci/lib.sh", "../ci/test_api.py", "local_test.go", "private/deep/test_api.py", "gate.sh", "private/gate.sh", "scripts/lint.py") {
				w.Write(file, "#\n")
			}
			w.Write("../ci/verify-all", "#!/bin/sh\n")
			w.Must(os.Chmod(w.Path("../ci/verify-all"), 0o755))
			w.Write("../ci/run.sh", `. "$(dirname "$0")/lib.sh" # > ../ci/out.log`+"\n")
			w.Write("check.sh", "sh ../ci/run.sh\n. ./lib.sh\ntest -e scripts/lint.py\n")
			w.Write("Makefile", "test:\n\t@./gate.sh\n\tsh private/gate.sh\nserve:\n\tnode server.js\n")
			w.Write(".gitignore", "local_test.go\nprivate/\nnode_modules/\n")
			w.Env = append(w.Env, "CI_DIR="+w.Path("../ci"), "PATH="+w.Path("../ci")+":"+os.Getenv("PATH"))
			stderr := w.Expect(0, "-p", "--goal", "finish", "--check", tt.check).Stderr
			want := filepath.Base(tt.file) + `" (` + tt.role + ", changed)"
			harness.Contains(t, stderr, want)
			harness.Contains(t, tagged(lastAuditTask(w), "changed_tests_and_checks"), want)
			harness.Lacks(t, stderr, `.log"`, `a.test.js"`, `"server.js"`, `"lib.sh"`)
		})
	}
}

func TestAFileThatARuleDeniesIsInNoPatchOrObjective(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	w.Configure(`{"permissions": {"deny": ["read(.env)"]}}`)
	w.Write("sub/.env", "DB=old-hidden\n")
	w.Write("main.txt", "old\n")
	w.Sh("git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm start")
	w.Write("../rotate.sh", "echo DB=new-hidden > sub/.env; echo new-shown > main.txt\n")
	review := just(Call("structured_output", args{"findings": []string{}, "summary": "Fine."}))
	w.Model.SetScript(thenTalk(
		just(bash("sh ../rotate.sh")), claim(w), just(verdict("accept")), just(Say("Done.")),
		review, review,
	))
	w.Expect(0, "-p", "--goal", "rotate @sub/.env", "go", "/review", "/review HEAD")
	patches := 0
	for _, r := range w.Model.Requests() {
		harness.Lacks(t, r.Text(), "-hidden")
		if isAudit(r) {
			patches++
			harness.Contains(t, r.Text(), "+new-shown", "sub/.env changed")
		}
	}
	equal(t, "patches", patches, 3)
}
