package shell

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// crashAfter runs one bash call, and kills pi-dsh as it waits for the next reply.
func crashAfter(w *harness.World, args call, flags ...string) {
	w.T.Helper()
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		if r.Step() == 0 {
			return modeltest.Call("bash", args)
		}
		return modeltest.Say("").Stall()
	})
	p := w.Start(append(flags, "-p", "start it")...)
	harness.Eventually(w.T, "the call's result", func() bool { return w.Model.Count() >= 2 })
	p.Kill()
}

// resume continues the session with some calls, and returns their results.
func resume(w *harness.World, calls ...modeltest.Reply) []string {
	w.T.Helper()
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		if done := len(r.Of(modeltest.ToolResult)) - 1; done < len(calls) {
			return calls[done]
		}
		return modeltest.Say("done")
	})
	w.Expect(0, "-c", "-p", "go on")
	return results(w)[1:]
}

// breakBubblewrap puts first on PATH a bwrap that fails as it does without namespaces.
func breakBubblewrap(w *harness.World) {
	path := filepath.Join(w.Home, "bin", "bwrap")
	w.Sh(fmt.Sprintf(`mkdir ~/bin; printf '#!/bin/sh\necho "bwrap: setting up uid map: Permission denied" >&2; exit 1\n' > %[1]s; chmod +x %[1]s`, path))
	w.Env = append(w.Env, "PATH="+filepath.Dir(path)+":"+os.Getenv("PATH"))
}

// eachConfinement runs a test unconfined and under each runner.
func eachConfinement(t *testing.T, test func(w *harness.World, flags ...string)) {
	t.Parallel()
	t.Run("unconfined", func(t *testing.T) { test(newWorld(t)) })
	for _, runner := range []string{"bubblewrap", "Landlock"} {
		t.Run(runner, func(t *testing.T) {
			w := newWorld(t)
			if runner == "Landlock" {
				breakBubblewrap(w)
			}
			if status := w.Run("--no-session", "--sandbox", "read-only", "-p", "/sandbox").Stdout; !strings.Contains(status, "confined by "+runner) {
				testenv.Missing(t, runner+" is not in use: "+status)
			}
			test(w, "--sandbox", "workspace-write")
		})
	}
}

const devServer = `
import http.server, signal, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_error(404)
def stop(*_: object) -> None:
    print("shutting down", flush=True)
    sys.exit(0)
signal.signal(signal.SIGTERM, stop)
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print("listening on", server.server_port, flush=True)
server.serve_forever()
`

func TestDevServerSurvivesKillAndIsReadAndStoppedOnResume(t *testing.T) {
	testenv.Need(t, "python3")
	eachConfinement(t, func(w *harness.World, flags ...string) {
		w.Write("server.py", devServer)
		crashAfter(w, call{Command: "python3 server.py", Background: true}, flags...)
		port := 0
		harness.Eventually(w.T, "the server to listen", func() bool {
			n, _ := fmt.Sscanf(w.Read(leftovers(w)[0].Log), "listening on %d\n", &port)
			return n == 1
		})
		request := fmt.Sprintf(`exec 3<>/dev/tcp/127.0.0.1/%d; printf 'GET /while-away HTTP/1.0\r\n\r\n' >&3; cat <&3`, port)
		harness.Contains(w.T, w.Sh(request), "404")

		job := call{Job: "bash-1"}
		got := resume(w, modeltest.Call("job_output", job), modeltest.Call("job_kill", job), modeltest.Call("job_output", job))
		harness.Contains(w.T, got[0], "listening on", "GET /while-away", "[status: running]")
		equal(w.T, got[2], "shutting down\n[status: killed (cancelled)]")
		if exec.Command("bash", "-ec", request).Run() == nil || len(leftovers(w)) > 0 || w.Sh("ls -A") != "server.py" {
			w.T.Errorf("something is left: %v; files %q", leftovers(w), w.Sh("ls -A"))
		}
	})
}

func TestPromotedCommandKeepsItsExitCodeAcrossAKill(t *testing.T) {
	eachConfinement(t, func(w *harness.World, flags ...string) {
		crashAfter(w, call{Command: "echo before; " + untilGo + "echo after; exit 42", Timeout: 1}, flags...)
		w.Write("go", "")
		harness.Eventually(w.T, "the job to end", func() bool { return len(leftovers(w)) == 0 })
		equal(w.T, resume(w, modeltest.Call("job_output", call{Job: "bash-1"}))[0], "before\nafter\n[exit code: 42]\n[status: completed]")
		resume(w)
		if n := strings.Count(w.Model.Last().Text(), "completed (exit code 42)"); n != 1 {
			w.T.Errorf("the notice came %d times", n)
		}
	})
}

func TestLogStaysCappedWhileTheAgentIsGone(t *testing.T) {
	w := newWorld(t)
	const limit = 100_000
	w.Configure(fmt.Sprintf(`{"jobLogMaxBytes": %d}`, limit))
	crashAfter(w, call{Command: untilGo + "echo first; yes | head -c 20000000; echo last; sleep 600", Background: true})
	w.Write("go", "")
	log := leftovers(w)[0].Log
	harness.Eventually(t, "all the output", func() bool {
		tail, _ := os.ReadFile(strings.TrimSuffix(log, ".log") + ".tail")
		return strings.HasSuffix(string(tail), "last\n")
	})
	if size := len(w.Read(log)) + len(w.Read(strings.TrimSuffix(log, ".log")+".tail")); size > limit {
		t.Errorf("%d bytes on disk", size)
	}

	harness.Contains(t, w.Expect(0, "jobs").Stdout, "bash-1", "running", w.Workspace)
	harness.Contains(t, w.Expect(1, "jobs", "kill", "bash-2").Stderr, "bash-2")
	w.Expect(0, "jobs", "kill", "bash-1")
	equal(t, strings.TrimSpace(w.Expect(0, "jobs", "--json").Stdout), "[]")
	harness.Contains(t, w.Read(log), "first\n", "bytes dropped", "last\n")
	harness.Contains(t, resume(w, modeltest.Call("job_output", call{Job: "bash-1"}))[0], "bytes were missed", "last\n[status: killed (by the user")
}

func TestForegroundCommandEndsWhenTheAgentIsKilled(t *testing.T) {
	w := newWorld(t, modeltest.Call("bash", call{Command: "sleep 600 & echo $! > pid; wait"}))
	p := w.Start("-p", "go")
	child := awaitPID(w)
	t.Cleanup(func() { child.Stop(0) })
	p.Kill()
	harness.Eventually(t, "the command to end", func() bool { return !child.Alive() })
}

func TestPrintModeNamesTheJobsItLeavesAndHidesSecrets(t *testing.T) {
	w := newWorld(t, modeltest.Call("bash", call{Command: "env"}).Call("bash", call{Command: "sleep 600", Background: true}), modeltest.Say("started"))
	w.Env = append(w.Env, "DEPLOY_TOKEN=hidden-value-1", "EDITOR=plain-value")
	exit := w.Expect(api.ExitDone, "-p", "go")
	equal(t, exit.Stdout, "started\n")
	harness.Contains(t, exit.Stderr, "bash-1")
	harness.Contains(t, results(w)[0], "plain-value")
	harness.Lacks(t, results(w)[0], "hidden-value")
	if len(leftovers(w)) != 1 {
		t.Error("the job did not outlive the program")
	}
	harness.Contains(t, w.Expect(api.ExitUsage, "--sandbox", "loose", "-p", "go").Stderr, "workspace-write")
}

func TestStubbornJobIsKilledAndLeavesNothing(t *testing.T) {
	eachConfinement(t, func(w *harness.World, flags ...string) {
		w.Configure(`{"jobKillGraceMs": 50}`)
		crashAfter(w, call{Command: "trap '' TERM; touch ready; sleep 600", Background: true}, flags...)
		harness.Eventually(w.T, "the job to start", func() bool { return w.Exists("ready") })
		members := proc.Identify(leftovers(w)[0].PID).Tree()
		w.Expect(0, "jobs", "kill", "--all")
		if slices.ContainsFunc(members, proc.ID.Alive) || w.Sh("ls -A") != "ready" {
			w.T.Errorf("some of %v live on, or files are left: %q", members, w.Sh("ls -A"))
		}
	})
}
