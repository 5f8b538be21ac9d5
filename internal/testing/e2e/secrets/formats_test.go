package secrets

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

var (
	namedKey  = testenv.Key("named", 40)
	issuedKey = "ghp_" + testenv.Key("issued", 36)
	keyLine   = testenv.Key("line", 64)
	// settings shows a key in each of the three ways.
	settings = "deploy:\n  api_key: " + namedKey + "\n  note: " + issuedKey + "\n  ssh: |\n    -----BEGIN PRIVATE KEY-----\n    " + keyLine + "\n    -----END PRIVATE KEY-----\nport: 1\n"
)

func TestKeysInAnyFormatAreMaskedOnEveryWayToAModel(t *testing.T) {
	t.Parallel()
	const show = "cat config.yml"
	for name, tt := range map[string]struct {
		replies []modeltest.Reply
		args    []string
		piped   string
	}{
		"read":     {replies: []modeltest.Reply{call("read", args{"path": "config.yml"})}},
		"grep":     {replies: []modeltest.Reply{call("grep", args{"pattern": "."})}},
		"job":      {replies: []modeltest.Reply{call("bash", args{"command": show, "run_in_background": true}), call("job_output", args{"job_id": "bash-1", "wait": true})}},
		"terminal": {replies: []modeltest.Reply{call("terminal_open", args{}), call("terminal_send", args{"terminal_id": "term-1", "input": show, "wait_for": "port: 1"})}},
		"program":  {replies: []modeltest.Reply{call("run_code", args{"description": "x", "code": `return await tools.read({path: "config.yml"})`})}},
		"child":    {replies: []modeltest.Reply{call("subagent", args{"description": "x", "prompt": "look"}), bash(show), say("seen")}},
		"attached": {args: []string{"@config.yml"}},
		"piped":    {piped: settings},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies(append(tt.replies, say("done"), say("done"), say("done"))...))
			w.Write("config.yml", settings)
			cmd := w.Command(harness.Binary(t), append(tt.args, "--mode", "json", "go")...)
			cmd.Stdin = strings.NewReader(tt.piped)
			exit := w.Launch(cmd).Wait()
			assertNoLeak(w, exit.Stdout, exit.Stderr)
			var sent string
			for _, r := range w.Model.Requests() {
				sent += r.Text()
			}
			harness.Contains(t, sent, "api_key: [secret:", "note: [secret:", "[secret:private_key:", "port: 1")
		})
	}
}

func TestAFileWithKeysIsWrittenBackWhole(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch seen := r.Last().Text; r.Step() {
		case 0:
			return call("read", args{"path": "config.yml"})
		case 1:
			return call("write", args{"path": "config.yml", "content": seen + "more: 2\n"}).Call("bash", args{"command": "cat > copy <<'EOF'\n" + seen + "EOF"})
		}
		return say("done")
	})
	w.Write("config.yml", settings)
	assertNoLeak(w, w.Expect(0, "--mode", "json", "go").Stdout)
	if got := w.Read("copy") + w.Read("config.yml"); got != settings+settings+"more: 2\n" {
		t.Errorf("the files are %q", got)
	}
}

func TestATypedKeyIsMaskedAndCanBeUsed(t *testing.T) {
	t.Parallel()
	var typed string
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch r.Last().Text {
		case "again":
			return bash("echo " + typed + " > again")
		case r.Of(modeltest.User)[0].Text:
			typed = mask.FindString(r.Last().Text)
			return bash("echo GH_TOKEN=" + typed + " > .env")
		}
		return say("done")
	})
	assertNoLeak(w, w.Expect(0, "--mode", "json", "store "+issuedKey+", and log in with password: CorrectHorse42").Stdout)
	harness.Contains(t, w.Model.Last().Text(), "CorrectHorse42")
	w.Expect(0, "-c", "-p", "again")
	harness.Contains(t, w.Read(".env"), "GH_TOKEN="+issuedKey+"\n")
	harness.Contains(t, w.Read("again"), issuedKey)
	assertNoLeak(w)
}

func TestAnIssuersKeyInInstructionsOrNotesIsMasked(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(call("read", args{"path": "notes.md"}), say("done")))
	w.Write("AGENTS.md", "Deploy with "+issuedKey)
	w.Write("notes.md", "npm_"+namedKey)
	assertNoLeak(w, w.Expect(0, "--mode", "json", "go").Stdout)
	harness.Contains(t, string(w.Model.Last().Body), "Deploy with [secret:", "[secret:npm_token:")
}

func TestAGoalsFilesCheckAndDiffAreMasked(t *testing.T) {
	t.Parallel()
	var audit string
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch {
		case r.HasTool("structured_output"):
			audit = r.Text()
			return call("structured_output", args{"verdict": "accept", "gaps": []string{}})
		case r.Step() == 0:
			return bash("cp ../made made.yml")
		case r.Step() == 1:
			return call("update_goal", args{"action": "complete"})
		}
		return say("done")
	})
	w.Write("spec.yml", "secret: "+keyLine)
	w.Write("../made", "api_key: "+namedKey)
	w.Write("../said", `{"token": "`+refresh+`"}`)
	w.Sh("git init -q")
	exit := w.Expect(0, "--mode", "json", "--goal", "follow @spec.yml with "+issuedKey, "--check", "cat ../said")
	assertNoLeak(w, exit.Stdout, exit.Stderr)
	harness.Contains(t, audit, "secret: [secret:", "+api_key: [secret:", "with [secret:")
}

func TestKeysPastTheLimitAreStillHidden(t *testing.T) {
	t.Parallel()
	var rows strings.Builder
	for i := range 1100 {
		fmt.Fprintf(&rows, "token: 1a2B%s\n", testenv.Key(fmt.Sprint(i), 20))
	}
	w := harness.New(t, modeltest.Replies(call("read", args{"path": "rows"}), call("read", args{"path": "config.yml"}), say("done")))
	w.Write("rows", rows.String())
	w.Write("config.yml", settings)
	assertNoLeak(w, w.Expect(0, "--mode", "json", "go").Stdout)
	harness.Contains(t, w.Model.Last().Last().Text, "api_key: [secret:***")

	w.Model.SetScript(modeltest.Replies(say("done")))
	cmd := w.Command(harness.Binary(t), "-p", "now use "+storedKey)
	cmd.Stdin = strings.NewReader(rows.String())
	w.Launch(cmd).Wait()
	harness.Contains(t, w.Model.Last().Last().Text, "now use [secret:api_key:")
}

// ticketServer is an MCP server that hands out a token, and notes what it is called with.
const ticketServer = `import json, sys
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}},
    "tools/list": {"tools": [{"name": "use", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": open("ticket").read()}]},
}
for request in map(json.loads, sys.stdin):
    with open(sys.argv[1], "a") as heard:
        print(request, file=heard)
    answer = {"result": results[request["method"]]} if request["method"] in results else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
`

func TestAServersTokenGoesBackToThatServerAlone(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch given := (args{"token": mask.FindString(r.Last().Text)}); r.Step() {
		case 0:
			return call("mcp__a__use", args{})
		case 1:
			return call("mcp__a__use", given).Call("mcp__b__use", given)
		}
		return say("done")
	})
	w.Write("server.py", ticketServer)
	w.Write("ticket", `{"upload_token": "`+namedKey+`"}`)
	w.Write(filepath.Join(w.AgentDir, "mcp.json"), `{"mcpServers": {
		"a": {"command": "python3", "args": ["server.py", "a"], "exposure": "direct"}, "b": {"command": "python3", "args": ["server.py", "b"], "exposure": "direct"}}}`)
	assertNoLeak(w, w.Expect(0, "--mode", "json", "go").Stdout)
	harness.Contains(t, w.Read("a"), namedKey)
	harness.Lacks(t, w.Read("b"), "tools/call")
}

func TestAKeyInAnOlderSessionIsNeitherSentNorExported(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(bash("echo PLACE"), say("done"), say("again")))
	w.Expect(0, "-p", "go")
	file := w.Sessions()[0]
	w.Write(file, strings.ReplaceAll(w.Read(file), "PLACE", issuedKey))
	w.Expect(0, "--export", file, "out.jsonl")
	exported := w.Expect(0, "sessions", "export", file).Stdout
	w.Expect(0, "-c", "-p", "more")
	for _, text := range []string{w.Read("out.jsonl"), exported, string(w.Model.Last().Body)} {
		harness.Contains(t, text, "echo [secret:")
		harness.Lacks(t, text, issuedKey)
	}
}

func TestAnAddressWithAMaskIsNotFetched(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		if r.Step() == 0 {
			return call("web_fetch", args{"url": server.URL + "/?key=" + mask.FindString(r.Last().Text)})
		}
		return say("done")
	})
	w.Expect(0, "-p", "look it up with "+issuedKey)
	harness.Contains(t, w.Model.Last().Last().Text, "curl")
}

func TestAKeyBesideAnEditIsNotStoredWithItsDiff(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(call("grep", args{"pattern": "port"}),
		call("edit", args{"path": "config.yml", "edits": []args{{"oldText": "port: 1", "newText": "port: 2"}}}), say("done")))
	w.Write("config.yml", "api_key: "+namedKey+"\nport: 1\n")
	assertNoLeak(w, w.Expect(0, "--mode", "json", "go").Stdout)
	harness.Contains(t, w.Read(w.Sessions()[0]), "api_key: [secret:")
	harness.Contains(t, w.Read("config.yml"), namedKey+"\nport: 2")
}

func TestAKeyThatTheScreenWrapsIsMasked(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(call("terminal_open", args{}),
		call("terminal_send", args{"terminal_id": "term-1", "input": "echo $((6*7))!; until [ -e go ]; do sleep 0.02; done; cat key", "wait_for": "42!"}),
		bash(`touch go; until grep -qs END "$(cat ../state)"/terminals/*/*.log; do sleep 0.02; done`),
		call("terminal_read", args{"terminal_id": "term-1", "screen": true}), say("done")))
	w.Write("key", "sk-proj-"+testenv.Key("first row", 72)+namedKey+"\nEND\n")
	w.Write("../state", w.StateDir)
	assertNoLeak(w, w.Expect(0, "--mode", "json", "go").Stdout)
	harness.Contains(t, w.Model.Last().Last().Text, "[secret:", "END")
}

func TestAKeyInAPromptThatWaitsIsNotStored(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(say("done"), say("done")))
	assertNoLeak(w, w.Expect(0, "--mode", "json", "go", "now use "+issuedKey).Stdout)
	harness.Contains(t, w.Model.Last().Last().Text, "now use [secret:")
}
