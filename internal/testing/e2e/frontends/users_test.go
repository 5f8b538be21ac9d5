package frontends_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

type object = map[string]any

// user works through one front end. What that front end cannot do is nil.
type user struct {
	*harness.World
	// send does not wait for the work that it starts. wait does.
	send, steer         func(text string)
	wait, stop, approve func()
	// shown is what the front end has put before its user.
	shown    func() string
	exitCode func() int
	// leave closes the input of a front end that speaks a protocol, and gives its exit code.
	leave func() int
	// leavesWith is the code expected of that.
	leavesWith      int
	judgesOnLeaving bool
}

var frontEnds = map[string]func(u *user, flags []string){
	"print":  func(u *user, flags []string) { byProcess(u, append([]string{"-p"}, flags...)) },
	"json":   func(u *user, flags []string) { byProcess(u, append([]string{"--mode", "json"}, flags...)) },
	"rpc":    overRPC,
	"acp":    overACP,
	"tui":    onScreen,
	"socket": detached,
}

func (u *user) check(what string, holds bool) {
	u.T.Helper()
	if !holds {
		u.T.Errorf("not so: %s\n%s", what, u.shown())
	}
}

func (u *user) until(what string, holds func() bool) {
	u.T.Helper()
	defer func() {
		if u.T.Failed() {
			u.T.Logf("the user saw:\n%s", u.shown())
		}
	}()
	harness.Eventually(u.T, what, holds)
}

func (u *user) sees(text string) {
	u.T.Helper()
	u.until(text, func() bool { return strings.Contains(u.shown(), text) })
}

func (u *user) finish(reply string) {
	u.T.Helper()
	u.sees(reply)
	u.wait()
}

func (u *user) say(text, reply string) {
	u.T.Helper()
	u.send(text)
	u.finish(reply)
}

func (u *user) command(line string, worked func() bool) {
	u.T.Helper()
	u.send(line)
	u.until("the effect of "+line, worked)
	u.wait()
}

func (u *user) exited(code int) {
	u.T.Helper()
	u.check(fmt.Sprint("exit code ", code), u.exitCode == nil || u.exitCode() == code)
	if u.judgesOnLeaving {
		u.leavesWith = code
	}
}

// byProcess runs pi-dsh once for each line.
func byProcess(u *user, flags []string) {
	var p *harness.Process
	u.send = func(text string) { p = u.Start(slices.Concat(flags, []string{"-c", text})...) }
	u.wait = func() { p.Wait() }
	u.stop = func() { p.Signal(syscall.SIGINT) }
	u.shown = func() string { return p.Stdout() + p.Stderr() }
	u.exitCode = func() int { return p.Wait().Code }
}

// peer speaks JSON lines with pi-dsh.
type peer struct {
	write func(record object)
	// find waits for the first record that matches a gjson query.
	find   func(query string) gjson.Result
	lastID int
}

func connect(u *user, args []string) *peer {
	cmd := u.Command(harness.Binary(u.T), args...)
	stdin, err := cmd.StdinPipe()
	u.Must(err)
	p := u.Launch(cmd)
	u.leave = sync.OnceValue(func() int {
		u.Must(stdin.Close())
		return p.Wait().Code
	})
	u.T.Cleanup(func() { u.check(fmt.Sprint("it ends with its input, with ", u.leavesWith), u.leave() == u.leavesWith) })
	u.shown = func() string { return p.Stdout() + p.Stderr() }
	return &peer{
		write: func(record object) { u.Must(json.NewEncoder(stdin).Encode(record)) },
		find: func(query string) (found gjson.Result) {
			u.until(query, func() bool {
				output := p.Stdout()
				found = gjson.Get(output[:strings.LastIndex(output, "\n")+1], "..#("+query+")")
				return found.Exists()
			})
			return found
		},
	}
}

// request sends a record with a new id, and returns a way to wait for the response.
func (p *peer) request(record object) func() gjson.Result {
	p.lastID++
	id := fmt.Sprint("user", p.lastID)
	record["id"] = id
	p.write(record)
	return func() gjson.Result { return p.find(`id=="` + id + `"`) }
}

func overRPC(u *user, flags []string) {
	p := connect(u, append([]string{"--mode", "rpc"}, flags...))
	u.judgesOnLeaving = true
	u.send = func(text string) { p.request(object{"type": "prompt", "message": text})() }
	u.steer = func(text string) { p.request(object{"type": "steer", "message": text})() }
	u.stop = func() { p.request(object{"type": "abort"})() }
	u.wait = func() {
		u.until("idle", func() bool { return !p.request(object{"type": "get_state"})().Get("data.isStreaming").Bool() })
	}
	u.approve = func() {
		asked := p.find(`method%"*c*"`) // confirm or select
		p.write(object{"type": "extension_ui_response", "id": asked.Get("id").Str, "confirmed": true, "value": asked.Get("options.0").Str})
	}
}

func overACP(u *user, flags []string) {
	p := connect(u, append([]string{"acp"}, flags...))
	call := func(method string, params object) func() gjson.Result {
		return p.request(object{"jsonrpc": "2.0", "method": method, "params": params})
	}
	call("initialize", object{"protocolVersion": 1})()
	session := call("session/new", object{"cwd": u.Workspace, "mcpServers": []object{}})().Get("result.sessionId").Str
	var ended func() gjson.Result
	u.send = func(text string) {
		ended = call("session/prompt", object{"sessionId": session, "prompt": []object{{"type": "text", "text": text}}})
	}
	u.steer = u.send
	u.wait = func() { ended() }
	u.stop = func() {
		p.write(object{"jsonrpc": "2.0", "method": "session/cancel", "params": object{"sessionId": session}})
	}
	u.approve = func() {
		asked := p.find(`method=="session/request_permission"`)
		chosen := object{"outcome": "selected", "optionId": asked.Get(`params.options.#(kind=="allow_once").optionId`).Str}
		p.write(object{"jsonrpc": "2.0", "id": asked.Get("id").Value(), "result": object{"outcome": chosen}})
	}
	// A reply comes in pieces.
	frames := u.shown
	u.shown = func() string {
		var joined strings.Builder
		for _, piece := range gjson.Get(frames(), "..#.params.update.content.text").Array() {
			joined.WriteString(piece.Str)
		}
		return frames() + joined.String()
	}
}

func approveOn(s *harness.Screen) {
	s.Await("enter confirm")
	s.Type(harness.Down)
	s.Until("a chosen Yes", regexp.MustCompile(`› (2\. )?Yes`).MatchString)
	s.Type(harness.Enter)
}

func onScreen(u *user, flags []string) {
	s := u.TUI(flags...)
	// The editor may hold what a command has given back.
	u.send = func(text string) { s.Type("\x15", text, harness.Enter) }
	u.steer = u.send
	u.wait = func() { s.AwaitGone("esc stop") }
	u.stop = func() { s.Type(harness.Escape); s.Await("Stopped") }
	u.approve = func() { approveOn(s) }
	u.shown = s.Text
}

// detached leaves the run in the background, and reaches it with sessions and attach.
func detached(u *user, flags []string) {
	var id, output string
	var waiting *harness.Process
	u.send = func(text string) {
		if id == "" {
			id = strings.TrimSpace(u.Expect(0, slices.Concat(flags, []string{"--detach", text})...).Stdout)
		} else {
			sent := u.Expect(0, "sessions", "send", id, text)
			output = sent.Stdout + sent.Stderr
		}
		waiting = u.Start("sessions", "wait", id)
	}
	u.T.Cleanup(func() { u.Run("sessions", "stop", id) })
	u.steer = u.send
	u.wait = func() { waiting.Wait() }
	u.stop = func() { u.Expect(0, "sessions", "stop", id) }
	u.approve = func() { approveOn(u.TUI("attach", id)) }
	u.shown = func() string { return output + waiting.Stdout() + waiting.Stderr() }
	u.exitCode = func() int { return waiting.Wait().Code }
}
