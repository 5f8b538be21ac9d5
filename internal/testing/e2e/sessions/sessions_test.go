// Package sessions_test checks `pi-dsh sessions`, and the exchange with real Claude Code.
package sessions_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

type args = map[string]any

func sessions(w *harness.World, arguments ...string) gjson.Result {
	w.T.Helper()
	return gjson.Parse(w.Expect(0, append([]string{"sessions", "--json"}, arguments...)...).Stdout)
}

// claude runs real Claude Code against a scripted model of its own, and returns its last request.
func claude(w *harness.World, script model.Script, arguments ...string) *model.Request {
	w.T.Helper()
	server, err := model.Start(script, model.Options{Unchecked: true})
	w.Must(err)
	defer server.Close()
	cmd := w.Command(testenv.Need(w.T, "claude"), arguments...)
	cmd.Env = append(cmd.Environ(), "ANTHROPIC_BASE_URL="+server.BaseURL(config.APIAnthropicMessages), "ANTHROPIC_API_KEY="+model.APIKey,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "DISABLE_AUTOUPDATER=1", "DISABLE_TELEMETRY=1")
	if exit := w.Launch(cmd).Wait(); exit.Code != 0 {
		w.T.Fatalf("claude exited %d: %s%s", exit.Code, exit.Stdout, exit.Stderr)
	}
	return server.Last()
}

func TestARecordOfClaudeCodesIsResumedAndImported(t *testing.T) {
	t.Parallel()
	w := harness.New(t, model.Always(model.Say("continued")))
	claude(w, func(r *model.Request) model.Reply {
		if r.Step() > 0 {
			return model.Say("both ran")
		}
		return model.Say("Looking.").Think("private musing").Call("Bash", args{"command": "echo fir''st"}).Call("Bash", args{"command": "echo sec''ond"})
	}, "-p", "run two commands", "--allowedTools", "Bash")
	record := w.Sh("ls ~/.claude/projects/*/*.jsonl")
	original, id := w.Read(record), strings.TrimSuffix(filepath.Base(record), ".jsonl")
	harness.Contains(t, original, "private musing")
	continued := func() {
		t.Helper()
		r := w.Model.Last()
		harness.Contains(t, r.Text(), "run two commands", "Looking.", "first", "second", "both ran")
		harness.Lacks(t, string(r.Body), "private musing", "system-reminder")
		if len(r.Of(model.Assistant)) != 2 || len(r.Of(model.ToolResult)) != 2 {
			t.Errorf("the conversation became %+v", r.Messages)
		}
	}

	cmd := w.Command(harness.Binary(t), "acp")
	stdin, err := cmd.StdinPipe()
	w.Must(err)
	stdout, err := cmd.StdoutPipe()
	w.Must(err)
	agent := w.Launch(cmd)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	editor := jsonrpc.New(ctx, stdout, stdin, jsonrpc.Options{})
	w.Must(editor.Call(ctx, "initialize", args{"protocolVersion": 1}, nil))
	w.Must(editor.Call(ctx, "session/resume", args{"sessionId": id, "cwd": w.Workspace}, nil))
	w.Must(editor.Call(ctx, "session/prompt", args{"sessionId": id, "prompt": []args{{"type": "text", "text": "go on"}}}, nil))
	editor.Close()
	agent.Wait()
	continued()
	if w.Read(record) != original {
		t.Error("the record was changed")
	}

	// As an editor saves it, and with a line that a crash tore.
	w.Write("saved.jsonl", "\ufeff"+strings.ReplaceAll(original, "\n", "\r\n\r\n")+`{"type":"user","mess`)
	imported := sessions(w, "import", "saved.jsonl")
	harness.Contains(t, imported.Get("warnings").Raw, "is damaged")
	if imported.Get("id").Str == id {
		t.Error("two sessions have one id")
	}
	w.Expect(0, "-p", "--session", imported.Get("id").Str, "go on")
	continued()

	// A compaction keeps the last reply, which stays before the summary in the file.
	claude(w, model.Always(model.Say("<summary>In short, it ran.</summary>")), "-p", "-c", "/compact")
	compacted := sessions(w, "show", sessions(w, "import", id).Get("id").Str).Get("messages")
	harness.Contains(t, compacted.Get("0").Raw, "In short, it ran.")
	harness.Contains(t, compacted.Get("1").Raw, "both ran")
	harness.Lacks(t, compacted.Raw, "Looking.")
}

func TestASessionIsListedShownAndExported(t *testing.T) {
	t.Parallel()
	w := harness.New(t, model.Replies(model.Call("read", args{"path": "notes"}).Think("private musing"), model.Say("It says \x1b[2Jmarmalade.")))
	w.Write("notes", "buy oranges")
	if listed := sessions(w, "list"); listed.Raw[:2] != "[]" {
		t.Errorf("no sessions are listed as %s", listed)
	}
	w.Expect(0, "-p", "--name", "Shopping", "read my notes")
	id := sessions(w, "list").Get("0.id").Str
	harness.Contains(t, w.Expect(0, "sessions", "list", "--all").Stdout, id, "Shopping", w.Workspace)
	shown := w.Expect(0, "sessions", "show", id[:13]).Stdout
	harness.Contains(t, shown, "read my notes", "→ read", "buy oranges", "marmalade")
	harness.Lacks(t, shown, "\x1b")
	harness.Contains(t, sessions(w, "show", id).Get("messages.#.role").Raw, `["user","assistant","toolResult","assistant"]`)

	harness.Contains(t, w.Expect(1, "sessions", "export", id, "notes").Stderr, "exists")
	harness.Contains(t, w.Expect(1, "sessions", "import", "notes").Stderr, "no conversation")
	harness.Contains(t, w.Expect(2, "sessions", "export", id, "--format", "pdf").Stderr, "pi, claude or html")
	if w.Read("notes") != "buy oranges" || len(w.Sessions()) != 1 {
		t.Error("a refused command wrote something")
	}
	harness.Contains(t, w.Read(sessions(w, "export", id, "page.html").Get("path").Str), "<!doctype html>", "buy oranges")
	for _, format := range []string{"pi", "claude"} {
		w.Write(format+".jsonl", w.Expect(0, "sessions", "export", id, "--format", format).Stdout)
		back := sessions(w, "show", sessions(w, "import", format+".jsonl").Get("id").Str)
		harness.Contains(t, back.Raw, "Shopping", "read my notes", "buy oranges", "marmalade")
	}

	r := claude(w, model.Always(model.Say("resumed")), "-p", "and then?", "--resume", w.Path("claude.jsonl"))
	harness.Contains(t, r.Text(), "read my notes", "buy oranges", "marmalade", "and then?")
	if calls := r.Of(model.Assistant)[0].Calls; len(calls) != 1 || r.Of(model.ToolResult)[0].CallID != calls[0].ID {
		sent, _ := json.Marshal(r.Of(model.Assistant))
		t.Errorf("Claude Code lost the call or its result: %s", sent)
	}
}
