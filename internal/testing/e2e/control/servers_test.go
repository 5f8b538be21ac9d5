package control_test

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/roster"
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
	wasStopped  = "may run old code"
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
	breakPage := just(bash("sleep 0.05; echo broken > page")) // a process's start is known only to a hundredth of a second
	mendPage := just(bash("echo good again > page; rm ../server.pid"))
	w.Model.SetScript(thenTalk(
		serveAsJob, breakPage, func() Reply { first = processOf(w, "server"); return claim(w)() },
		mendPage, serveAsJob, breakPage, claim(w),
		mendPage, serveAsJob, claim(w), just(verdict("accept")),
	))
	exit := w.Expect(0, "-p", "--goal", "finish", "--check", servesGood)
	equal(t, "stops", strings.Count(allResults(w.Model.Last()), wasStopped), 2)
	equal(t, "the first server is alive", first.Alive(), false)
	harness.Contains(t, exit.Stderr, "Still running: job bash-3")
	w.Sh(servesGood)
}

func TestAServerProvesNothingHoweverACommandChangesItsFiles(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ before, starting, after string }{
		"an older file is moved in": {"echo broken > ../next; echo good > page", ":", "mv ../next page"},
		"a change is taken back":    {"echo good > page", ":", "printf broken > page"},
		"new settings are changed":  {"echo good > site.yaml; ln -sf site.yaml page", ":", "echo broken > site.yaml"},
		"new data are changed":      {"echo good > site.json; ln -sf site.json page", ":", "echo broken > site.json"},
		"a file is deleted":         {"echo good > page", ":", "rm page"},
		"as it starts, and touched": {"echo good > page", "sleep 0.05; echo worse > page", "touch page"},
		"as it starts":              {"echo good > page", "sleep 0.05; echo worse > page", ":"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := withPageServer(t)
			w.Write("page", "broken")
			start := bash(startServer + " >/dev/null 2>&1 & " + untilServed + "; " + tt.starting)
			w.Model.SetScript(thenTalk(just(bash(tt.before)), just(start), just(bash("sleep 0.05; "+tt.after)), claim(w), just(Fail(400, "enough"))))
			w.Expect(1, "-p", "--goal", "finish", "--check", servesGood)
			harness.Contains(t, allResults(w.Model.Last()), wasStopped)
		})
	}
}

func TestAnOutdatedServerProvesNothingToAUserWhoWatches(t *testing.T) {
	t.Parallel()
	w := withPageServer(t)
	w.Model.SetScript(thenTalk(serveAsJob, just(bash("sleep 0.05; echo broken > page")), claim(w), just(Fail(400, "enough"))))
	live := w.Open(roster.Options{Mode: roster.ModeTUI})
	live.Type("/goal finish it --check " + servesGood)
	live.Settle()
	harness.Contains(t, allResults(w.Model.Last()), wasStopped, `"page"`)
}

func TestAnOutdatedServerProvesNothingAfterAKill(t *testing.T) {
	t.Parallel()
	w := withPageServer(t)
	w.Model.SetScript(thenTalk(just(bash("echo good > site.json; ln -sf site.json page")), serveAsJob, just(bash("sleep 0.05; echo broken > site.json")), just(Say("…").Stall())))
	run := w.Start("-p", "--goal", "finish", "--check", servesGood)
	await(w, 4)
	run.Kill()
	w.Model.SetScript(claimsEachRound)
	w.Expect(3, "-c", "-p", "/goal resume")
}

func TestAServersOwnFilesCostAtMostOneRestart(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		old, atRequest string
		starts         int
	}{
		"a new log":                     {"notes", "pass", 1},
		"an old log":                    {"server.log", "pass", 2},
		"data at each request":          {"visits.json", `open("visits.json", "a").write("1")`, 1},
		"a new script for each request": {"notes", `open(os.urandom(8).hex() + ".js", "w").close()`, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := withPageServer(t)
			w.Write(tt.old, "")
			w.Write("../server.py", strings.Replace(pageServer, "    c.sendall", "    "+tt.atRequest+"\n    c.sendall", 1))
			starts := 0
			w.Model.SetScript(func(r *Request) Reply {
				switch last := r.Last().Text; {
				case isAudit(r):
					return verdict("accept")
				case starts < 4 && (startsRound(r) || strings.Contains(last, wasStopped)):
					starts++
					return bash("rm -f ../server.pid; " + startServer + " >/dev/null 2>&1 & " + untilServed + "; echo STARTED")
				case strings.HasPrefix(last, "STARTED"):
					return bash(servesGood + "; echo TRIED")
				case strings.HasPrefix(last, "TRIED"):
					return claim(w)()
				}
				return Say("Done.")
			})
			w.Expect(0, "-p", "--goal", "finish", "--check", servesGood)
			equal(t, "starts", starts, tt.starts)
		})
	}
}

func TestTwoServersDoNotOutdateEachOther(t *testing.T) {
	t.Parallel()
	w := withPageServer(t)
	const second = `python3 -c 'import socket, time; s = socket.create_server(("127.0.0.1", 0)); print("up", flush=True); time.sleep(600)' > api.log 2>&1 &
		echo $! > api.pid; until test -s api.log; do sleep 0.05; done`
	w.Model.SetScript(thenTalk(serveAsJob, just(bash(second)), claim(w), just(verdict("accept")), just(Say("Done.")), just(Fail(400, "enough"))))
	stderr := w.Expect(0, "-p", "--goal", "finish", "--check", servesGood).Stderr
	equal(t, "servers that stay", strings.Count(stderr, "Still running"), 2)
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

func TestACommandThatChangesNoneOfTheWorkOutdatesNoServer(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct{ before, atRequest, after string }{
		"the server logs a request":                  {":", `print("GET", flush=True)`, servesGood},
		"a journal comes and goes by a deleted file": {"rm notes", "pass", "touch db-journal; rm db-journal"},
		"a generator writes the same again":          {":", "pass", "printf same > notes"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := withPageServer(t)
			w.Write("notes", "same")
			w.Write("../server.py", strings.Replace(pageServer, "    c.sendall", "    "+tt.atRequest+"\n    c.sendall", 1))
			start := bash(startServer + " >requests.log 2>&1 & " + untilServed)
			w.Model.SetScript(thenTalk(just(bash(tt.before)), just(start), just(bash("sleep 0.05; "+tt.after+"; sleep 0.05")), claim(w), just(verdict("accept"))))
			harness.Lacks(t, w.Expect(0, "-p", "--goal", "finish", "--check", "test -e page").Stderr, wasStopped)
			w.Sh(servesGood)
		})
	}
}

func TestTheModelRestartsAServerThatALaterPromptHasOutdated(t *testing.T) {
	t.Parallel()
	w := withPageServer(t)
	w.Model.SetScript(thenTalk(serveAsJob, claim(w), just(verdict("accept")), just(Say("Done.")),
		just(Call("write", args{"path": "README.md", "content": "A page."})), just(Say("Written.")),
		just(bash("rm ../server.pid")), serveAsJob, claim(w), just(verdict("accept"))))
	harness.Contains(t, w.Expect(0, "-p", "--goal", "finish", "--check", servesGood, "begin", "add a README").Stderr, wasStopped)
	w.Sh(servesGood)
}
