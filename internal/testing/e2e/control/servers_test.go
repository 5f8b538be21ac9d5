package control_test

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// pageServer serves the file "page" as it was at the start, and writes a file of its own once it listens.
const pageServer = `import os, socket
page = open("page", "rb").read()
s = socket.create_server(("127.0.0.1", 0))
open("../port", "w").write(str(s.getsockname()[1]))
open("server.log", "a").write("started\n")
open("../new.pid", "w").write(str(os.getpid()))
os.rename("../new.pid", "../server.pid")
while True:
    c = s.accept()[0]
    c.sendall(page)
    c.close()`

const (
	servesGood  = `grep -q good < /dev/tcp/127.0.0.1/$(cat ../port)`
	startServer = "python3 ../server.py"
	untilServed = "until test -e ../server.pid; do sleep 0.05; done"
)

func withPageServer(t *testing.T) *harness.World {
	t.Helper()
	testenv.Need(t, "python3")
	testenv.Need(t, "setsid")
	w := harness.New(t, nil)
	w.Write("../server.py", pageServer)
	w.Write("page", "good")
	t.Cleanup(func() {
		if w.Exists("../server.pid") {
			processOf(w, "server").Stop(0)
		}
	})
	return w
}

func serveAsJob() Reply {
	return Call("bash", args{"command": startServer, "run_in_background": true}).Call("bash", args{"command": untilServed})
}

func TestNoServerOfACheckAnswersItsNextRun(t *testing.T) {
	t.Parallel()
	for name, launcher := range map[string]string{"in its group": "", "as a daemon": "setsid "} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := withPageServer(t)
			check := servesGood + " || { rm -f ../server.pid; " + launcher + startServer + " >/dev/null 2>&1 & " + untilServed + "; " + servesGood + "; }"
			w.Model.SetScript(thenTalk(claim(w), just(verdict("reject", "tidy it")), just(bash("echo broken > page")), claim(w), just(verdict("accept"))))
			w.Expect(3, "-p", "--goal", "finish", "--check", check)
			equal(t, "the check's server is alive", processOf(w, "server").Alive(), false)

			w.Write("page", "good")
			w.Model.SetScript(claimsEachRound)
			w.Expect(0, "-c", "-p", "/goal resume")
			w.Expect(0, "verify")
			equal(t, "the server of verify is alive", processOf(w, "server").Alive(), false)
		})
	}
}

func TestNoServerOfACheckOutlivesAKill(t *testing.T) {
	t.Parallel()
	w := withPageServer(t)
	w.Model.SetScript(claimsEachRound)
	run := w.Start("-p", "--goal", "finish", "--check", "(setsid "+startServer+" >/dev/null 2>&1 &); "+untilServed+"; touch ../checking; sleep 60")
	harness.Eventually(t, "the server", func() bool { return w.Exists("../checking") })
	server := processOf(w, "server")
	run.Kill()
	harness.Eventually(t, "the server's end", func() bool { return !server.Alive() })
}

func TestAServerFromBeforeTheLastEditProvesNothing(t *testing.T) {
	t.Parallel()
	w := withPageServer(t)
	var first proc.ID
	w.Model.SetScript(thenTalk(
		serveAsJob, just(bash("sleep 0.05; echo broken > page")), // a process's start is known only to a hundredth of a second
		claim(w), just(verdict("accept")),
		func() Reply { first = processOf(w, "server"); return Say("Done.") },
		just(bash("echo good again > page; rm ../server.pid")), serveAsJob, just(bash("sleep 0.05; date > visits.json")),
		claim(w), just(verdict("accept")),
	))
	exit := w.Expect(0, "-p", "--goal", "finish", "--check", servesGood)
	equal(t, "the page", w.Read("page"), "good again\n")
	equal(t, "the first server is alive", first.Alive(), false)
	harness.Contains(t, exit.Stderr, "Still running: job bash-2")
	w.Sh(servesGood)
}

func TestAServerProvesNothingHoweverACommandChangesItsFiles(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ before, after string }{
		"an older file is moved in": {"echo broken > ../next; echo good > page", "mv ../next page"},
		"a change is taken back":    {"echo good > page", "printf broken > page"},
		"new settings are changed":  {"echo good > site.yaml; ln -sf site.yaml page", "echo broken > site.yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := withPageServer(t)
			w.Write("page", "broken")
			// The auditor's task is made before the wait for last jobs, which this test need not sit out.
			w.Model.SetScript(Replies(bash(tt.before), serveAsJob(), bash("sleep 0.05; "+tt.after), claim(w)(), verdict("reject", "start it again"), Fail(400, "enough")))
			w.Expect(1, "-p", "--goal", "finish", "--check", servesGood)
			harness.Contains(t, w.Model.Requests()[4].Text(), "it will be stopped if you accept")
		})
	}
}

func TestAServerThatEndsWithTheRunProvesNothing(t *testing.T) {
	t.Parallel()
	inTerminal := Call("terminal_open", args{}).Call("terminal_send", args{"terminal_id": "term-1", "input": startServer + " &"})
	t.Run("the model starts it again as a job", func(t *testing.T) {
		t.Parallel()
		w := withPageServer(t)
		w.Model.SetScript(thenTalk(just(inTerminal), just(bash(untilServed)), claim(w), just(verdict("accept")), just(Say("Done.")), just(Say("Done.")),
			just(bash("rm ../server.pid")), serveAsJob, claim(w), just(verdict("accept"))))
		w.Expect(0, "-p", "--goal", "finish", "--check", servesGood)
		w.Sh(servesGood)
	})
	t.Run("it is older than the goal", func(t *testing.T) {
		t.Parallel()
		w := withPageServer(t)
		w.Model.SetScript(thenTalk(just(Call("bash_persistent", args{"command": startServer + " >/dev/null 2>&1 & " + untilServed + "; sleep 0.05"})),
			just(Say("Started.")), just(Say("It stays.")), claim(w), just(verdict("accept"))))
		harness.Contains(t, w.Expect(3, "-p", "start", "/goal finish it --check "+servesGood).Stderr, "its check no longer passes as the session closed")
	})
}

func TestAServerOfAnMCPToolProvesNothing(t *testing.T) {
	t.Parallel()
	w := withPageServer(t)
	w.Write("../mcp.py", `import json, subprocess, sys
for line in sys.stdin:
    call = json.loads(line)
    result = {"content": [], "tools": [{"name": "serve", "inputSchema": {"type": "object"}}]}
    if call["method"] == "initialize":
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "dev", "version": "1"}}
    elif call["method"] == "tools/call":
        subprocess.Popen(["python3", "../server.py"], stdout=subprocess.DEVNULL)
    if "id" in call:
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}), flush=True)`)
	w.Write(w.AgentDir+"/mcp.json", `{"mcpServers": {"dev": {"command": "python3", "args": ["../mcp.py"], "exposure": "direct"}}}`)
	w.Model.SetScript(thenTalk(just(Call("mcp__dev__serve", args{})), just(bash(untilServed)), claim(w), just(verdict("accept"))))
	harness.Contains(t, w.Expect(3, "-p", "--goal", "finish", "--check", servesGood).Stderr, "its check no longer passes as the session closed")
	equal(t, "the server is alive", processOf(w, "server").Alive(), false)
}

func TestAServerOfAnExtensionProvesNothing(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "node")
	w := withPageServer(t)
	w.Write("../dev.ts", `import { spawn } from "node:child_process";
export default (pi: any) => { pi.on("session_start", () => { spawn("python3", ["../server.py"], { stdio: "ignore" }); }); };`)
	w.Model.SetScript(thenTalk(just(bash(untilServed)), claim(w), just(verdict("accept"))))
	exit := w.Run("-p", "-e", "../dev.ts", "--goal", "finish", "--check", servesGood)
	equal(t, "the server is alive", processOf(w, "server").Alive(), false)
	equal(t, "exit code", exit.Code, 3)
	harness.Contains(t, exit.Stderr, "its check no longer passes as the session closed")
}
