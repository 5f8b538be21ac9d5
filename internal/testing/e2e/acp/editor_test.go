// Package acp_test drives `pi-dsh acp` with the protocol's official TypeScript SDK.
package acp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

type args = map[string]any

// editor is one connection. When it ends, every frame of the agent's is checked against the schema.
type editor struct {
	*harness.World
	version int
	session string
	conn    *jsonrpc.Conn
	// questions are the agent's requests, and answers the test's replies.
	questions chan gjson.Result
	answers   chan args
	quit      func()

	mu       sync.Mutex
	frames   []string
	methods  map[string]string // of the requests that were sent, by id
	accepted int               // updates that the SDK parsed
}

func inBothVersions(t *testing.T, test func(t *testing.T, version int)) {
	t.Parallel()
	for _, version := range []int{1, 2} {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			t.Parallel()
			test(t, version)
		})
	}
}

func findSDK(t testing.TB) string {
	pi, _ := filepath.EvalSymlinks(testenv.Need(t, "pi"))
	for dir := pi; len(dir) > 1; dir = filepath.Dir(dir) {
		if found, _ := filepath.Glob(filepath.Join(dir, "@agentclientprotocol", "sdk")); found != nil {
			return found[0]
		}
	}
	testenv.Missing(t, "@agentclientprotocol/sdk is not installed beside pi")
	return ""
}

func connect(w *harness.World, version int, flags ...string) *editor {
	w.T.Helper()
	sdk := findSDK(w.T)
	script, err := filepath.Abs("testdata/client.mjs")
	w.Must(err)
	entry := filepath.Join(sdk, "dist", fmt.Sprint("v", version), "stable", "acp.js")
	cmd := w.Command(testenv.Need(w.T, "node"), append([]string{script, entry, harness.Binary(w.T), "acp"}, flags...)...)
	stdin, err := cmd.StdinPipe()
	w.Must(err)
	stdout, write, err := os.Pipe()
	w.Must(err)
	cmd.Stdout = write
	process := w.Launch(cmd)
	w.Must(write.Close())

	e := &editor{World: w, version: version, methods: map[string]string{}, questions: make(chan gjson.Result, 10), answers: make(chan args)}
	e.conn = jsonrpc.New(context.Background(), stdout, stdin, jsonrpc.Options{Handler: e.serve})
	e.quit = sync.OnceFunc(func() {
		_ = stdin.Close()
		if exit := process.Wait(); exit.Code != 0 {
			w.T.Errorf("the agent exited %d: %s", exit.Code, exit.Stderr)
		}
		w.Must(e.conn.Wait())
		e.validate(sdk)
	})
	w.T.Cleanup(e.quit)
	can := args{"elicitation": args{"form": args{}}}
	hello := args{"protocolVersion": 1, "clientCapabilities": can}
	if version == 2 {
		hello = args{"protocolVersion": 2, "info": args{"name": "test", "version": "1"}, "capabilities": can}
	}
	if got := e.must("initialize", hello).Get("protocolVersion").Int(); got != int64(version) {
		w.T.Fatalf("asked for version %d and got %d", version, got)
	}
	return e
}

// open connects and starts a session.
func open(w *harness.World, version int, flags ...string) *editor {
	w.T.Helper()
	e := connect(w, version, flags...)
	e.session = e.must("session/new", args{"cwd": w.Workspace, "mcpServers": []args{}}).Get("sessionId").Str
	return e
}

func (e *editor) serve(ctx context.Context, req *jsonrpc.Request) (any, error) {
	params := gjson.ParseBytes(req.Params)
	if req.ID != nil {
		req.Release()
		e.questions <- params
		select {
		case answer := <-e.answers:
			return answer, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	switch line := params.Get("line").Str; {
	case req.Method == "accepted":
		e.accepted++
	case !params.Get("toAgent").Bool():
		e.frames = append(e.frames, line)
	case gjson.Get(line, "method").Exists():
		e.methods[gjson.Get(line, "id").Raw] = gjson.Get(line, "method").Str
	}
	return nil, nil
}

func (e *editor) call(method string, params args) (gjson.Result, error) {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	var result json.RawMessage
	err := e.conn.Call(ctx, method, params, &result)
	return gjson.ParseBytes(result), err
}

func (e *editor) must(method string, params args) gjson.Result {
	e.T.Helper()
	result, err := e.call(method, params)
	e.Must(err)
	return result
}

func (e *editor) refused(code int, method string, params args) {
	e.T.Helper()
	_, err := e.call(method, params)
	if coded, ok := errors.AsType[*jsonrpc.Error](err); !ok || coded.Code != code {
		e.T.Errorf("%s %v gave %v, want the code %d", method, params, err, code)
	}
}

func (e *editor) text(prompt string) args {
	return args{"sessionId": e.session, "prompt": []args{{"type": "text", "text": prompt}}}
}

func (e *editor) option(id, value string) args {
	return args{"sessionId": e.session, "configId": id, "type": "id", "value": value}
}

func (e *editor) cancel() {
	e.Must(e.conn.Notify(context.Background(), "session/cancel", args{"sessionId": e.session}))
}

// begin sends a prompt. The result waits for its work to end, and gives the stop reason or the failure.
func (e *editor) begin(prompt string) (end func() string) {
	before, params := len(e.idles()), e.text(prompt)
	answer := make(chan string, 1)
	go func() {
		result, err := e.call("session/prompt", params)
		if err != nil {
			answer <- "error: " + err.Error()
		} else {
			answer <- result.Get("stopReason").Str
		}
	}()
	return func() string {
		if reason := <-answer; reason != "" {
			return reason
		}
		harness.Eventually(e.T, "idle", func() bool { return len(e.idles()) > before })
		idle := e.idles()[before]
		return strings.TrimSuffix(idle.Get("stopReason").Str+": "+idle.Get("error.message").Str, ": ")
	}
}

func (e *editor) say(prompt string) {
	e.T.Helper()
	e.equal(e.begin(prompt)(), "end_turn")
}

func (e *editor) equal(got, want string) {
	e.T.Helper()
	if got != want {
		e.T.Errorf("got  %q\nwant %q", got, want)
	}
}

// updates returns the session's updates whose kind starts with prefix.
func (e *editor) updates(prefix string) (found []gjson.Result) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, frame := range e.frames {
		params := gjson.Get(frame, "params")
		if update := params.Get("update"); update.Exists() && params.Get("sessionId").Str == e.session && strings.HasPrefix(update.Get("sessionUpdate").Str, prefix) {
			found = append(found, update)
		}
	}
	return found
}

func (e *editor) heard(prefix string) string { return fmt.Sprint(e.updates(prefix)) }

func (e *editor) await(prefix, part string) {
	e.T.Helper()
	harness.Eventually(e.T, prefix+" with "+part, func() bool { return strings.Contains(e.heard(prefix), part) })
}

// awaitText waits for a message, however it is cut into chunks.
func (e *editor) awaitText(text string) {
	e.T.Helper()
	harness.Eventually(e.T, text, func() bool { return strings.Contains(e.transcript(), ": "+text) })
}

// awaitSent waits until so many requests of a kind have gone to the agent.
func (e *editor) awaitSent(method string, count int) {
	e.T.Helper()
	harness.Eventually(e.T, method+" to be sent", func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		return strings.Count(fmt.Sprint(e.methods), method) == count
	})
}

// idles returns the ends of work. The idle that only tells a resumed session's state has no stop reason.
func (e *editor) idles() []gjson.Result {
	return slices.DeleteFunc(e.updates("state_update"), func(u gjson.Result) bool { return !u.Get("stopReason").Exists() })
}

func (e *editor) question() gjson.Result {
	e.T.Helper()
	harness.Eventually(e.T, "a question", func() bool { return len(e.questions) > 0 })
	return <-e.questions
}

func (e *editor) choose(option string) {
	e.answers <- args{"outcome": args{"outcome": "selected", "optionId": option}}
}

// reopen asks for the session with all of its history.
func (e *editor) reopen(id string) gjson.Result {
	e.T.Helper()
	e.session = id
	params := args{"sessionId": id, "cwd": e.Workspace, "mcpServers": []args{}}
	if e.version == 1 {
		return e.must("session/load", params)
	}
	params["replayFrom"] = args{"type": "start"}
	return e.must("session/resume", params)
}

// stateOnResume returns the last state that the agent sent between the newest resume's replay and its answer.
func (e *editor) stateOnResume() (state string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	told := ""
	for _, line := range e.frames {
		switch frame := gjson.Parse(line); {
		case frame.Get("params.update.sessionUpdate").Str == "state_update":
			told = frame.Get("params.update.state").Str
		case frame.Get("params.update.sessionUpdate").Str == "replay_complete":
			told = ""
		case frame.Get("result").Exists():
			if e.methods[frame.Get("id").Raw] == "session/resume" {
				state = told
			}
			told = ""
		}
	}
	return state
}

// transcript applies the updates as a client would, and gives a line for each message and call.
func (e *editor) transcript() string {
	var order []string
	shown := map[string]string{}
	for _, u := range e.updates("") {
		kind, id := u.Get("sessionUpdate").Str, u.Get("messageId").Str+u.Get("toolCallId").Str
		if id == "" || e.version == 1 && kind == "user_message_chunk" {
			continue
		}
		if !slices.Contains(order, id) {
			order = append(order, id)
		}
		switch {
		case strings.HasSuffix(kind, "_chunk"):
			shown[id] += u.Get("content.text").Str
		case u.Get("messageId").Exists():
			shown[id] = u.Get("content.0.text").Str
		case u.Get("status").Exists():
			shown[id] = u.Get("status").Str + " " + u.Get("content").Raw
		}
	}
	order = slices.DeleteFunc(order, func(id string) bool { return shown[id] == "" })
	for i, id := range order {
		order[i] = id + ": " + shown[id]
	}
	return strings.Join(order, "\n")
}
