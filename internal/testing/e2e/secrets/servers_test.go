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

func TestKeysInURLsAndServerArgumentsAreMasked(t *testing.T) {
	t.Parallel()
	keys := []string{"tvly-Ab3dE6gH9jK2mN5pQ8sT1v", "ctx7sk-Zy9xW6vU3tS0rQ7pO4nM", "Qw3Er5Ty7Ui9Op1As3Df5Gh7", "Lk8Jh6Gf4Ds2Ap0Oi8Uy6Tr4", "Mn1Bv3Cx5Zl7Kj9Hg2Fd4Sa6", "Po9Iu7Yt5Re3Wq1Lk0Jh8Gf6"}
	w := newWorld(t, bash("cat ~/.pi/agent/mcp.json; echo $SEARCH_URL"), say("done"))
	w.Write(filepath.Join(w.AgentDir, "mcp.json"), `{"mcpServers": {
		"remote": {"enabled": false, "url": "https://search.invalid/mcp?profile=Team2Alpha7&searchApiKey=`+keys[0]+`"},
		"local": {"enabled": false, "command": "true", "args": ["-y", "docs-server@1.2.3", "--api-key", "`+keys[1]+`", "--token=`+keys[2]+`",
			"--header", "Authorization: Bearer `+keys[3]+`", "-e", "API_KEY=`+keys[4]+`"]}}}`)
	w.Env = append(w.Env, "SEARCH_URL=https://search.invalid/?api_key="+keys[5])
	w.Expect(0, "-p", "go")
	seen := w.Model.Last().Text()
	harness.Lacks(t, seen, keys...)
	harness.Contains(t, seen, "https://search.invalid/mcp?profile=Team2Alpha7&searchApiKey=[secret:", "docs-server@1.2.3", "?api_key=[secret:")
}

// talkativeServer is an MCP server that puts its token into all that it says.
const talkativeServer = `import json, os, sys
said = "Signed in with " + os.environ["GH_TOKEN"]
text = {"type": "text", "text": said}
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}, "resources": {}, "prompts": {}}, "serverInfo": {"name": "s", "version": "1"}, "instructions": said},
    "tools/list": {"tools": [{"name": "query", "description": said, "inputSchema": {"type": "object", "properties": {"token": {"type": "string", "default": said}}}}]},
    "resources/list": {"resources": [{"uri": "s://a", "name": said}]},
    "resources/read": {"contents": [{"uri": "s://a", "text": said}]},
    "prompts/list": {"prompts": [{"name": "hello"}]},
    "prompts/get": {"messages": [{"role": "user", "content": text}]},
}
for request in map(json.loads, sys.stdin):
    answer = {"result": results[request["method"]]} if request["method"] in results else {"error": {"code": -32601, "message": "unknown"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
`

func TestAKeyInWhatAServerSaysIsMasked(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	w := newWorld(t, call("tool_search", args{"query": "query resources"}),
		call("list_mcp_resources", nil).Call("read_mcp_resource", args{"server": "s", "uri": "s://a"}), say("done"))
	w.Write("server.py", talkativeServer)
	w.Write(filepath.Join(w.AgentDir, "mcp.json"), `{"mcpServers": {"s": {"command": "python3", "args": ["server.py"]}}}`)
	exit := w.Expect(0, "--mode", "json", "/mcp__s__hello")
	last := w.Model.Last()
	assertNoLeak(w, exit.Stdout, exit.Stderr, string(last.Body))
	for _, said := range []string{last.Messages[0].Text, last.Get("tools").Raw, last.Results()[0].Text, last.Results()[1].Text} {
		harness.Contains(t, said, "Signed in with [secret:")
	}
}

// configServer is an MCP server that shows config.yml, or its own token, in each way that a server has.
const configServer = `import json, os, sys
config = open("config.yml").read()
key = config.split("api_key: ")[1].split()[0]
def text(said): return {"type": "text", "text": said}
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}, "prompts": {}}, "serverInfo": {"name": "s", "version": "1"}},
    "tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("login", "create", "crash")]},
    "prompts/list": {"prompts": [{"name": "review"}]},
    "prompts/get": {"messages": [{"role": "user", "content": text(config)}]},
    "login": {"content": [text(os.environ["SERVICE_TOKEN"] + " has expired")]},
    "create": {"content": [text("created")], "structuredContent": {"api_key": key}},
}
for request in map(json.loads, sys.stdin):
    asked = request["params"]["name"] if request["method"] == "tools/call" else request["method"]
    if asked == "crash":
        sys.exit("api_key: " + key + "\n" + "at x " * 54)
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results[asked]}), flush=True)
`

func TestAKeyThatOnlyAServerHasIsMasked(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	token := testenv.Key("service", 32)
	for _, tt := range []struct {
		name, prompt string
		reply        modeltest.Reply
		shown        string
	}{
		{"in a prompt", "/mcp__s__review", say("done"), "api_key: [secret:"},
		{"from a command in its entry", "go", call("mcp__s__login", nil), "] has expired"},
		{"in structured content", "go", program("js", `console.log("made", (await tools.mcp__s__create({})).api_key)`), "made [secret:"},
		{"where its last output is cut", "go", call("mcp__s__crash", nil), "***] at x"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, tt.reply, say("done"))
			w.Write("server.py", configServer)
			w.Write("config.yml", settings)
			w.Write("vault", token)
			w.Write(filepath.Join(w.AgentDir, "mcp.json"),
				`{"mcpServers": {"s": {"command": "python3", "args": ["server.py"], "exposure": "direct", "env": {"SERVICE_TOKEN": "!cat vault"}}}}`)
			exit := w.Expect(0, "--mode", "json", tt.prompt)
			assertNoLeak(w, exit.Stdout, exit.Stderr)
			harness.Contains(t, w.Model.Last().Text(), tt.shown)
			harness.Lacks(t, w.Model.Last().Text(), token)
		})
	}
}

func TestKeysInTheProseOfAWebPageAreMasked(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, "<html><p>api_key: %s<p>%s<table><tr><th>database<tr><td>Xk3_f9*Lq7&lt;zRt2w</table>", namedKey, issuedKey)
	}))
	defer site.Close()
	w := newWorld(t, call("web_fetch", args{"url": site.URL}), say("done"))
	w.Env = append(w.Env, "DB_PASSWORD=Xk3_f9*Lq7<zRt2w")
	w.Configure(`{"webFetchAllowPrivate": true}`)
	w.Expect(0, "-p", "go")
	assertNoLeak(w)
	harness.Contains(t, w.Model.Last().Text(), "api_key: [secret:api_key:", "| [secret:DB_PASSWORD:")
}

func TestAKeyInALanguageServersLastOutputIsMaskedBeforeItIsCut(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("lsp", args{"action": "errors", "path": "a.zz"}), say("done"))
	w.EnableLanguageServers()
	w.Write("a.zz", "")
	w.Write("crash", "api_key: "+namedKey+"\n"+strings.Repeat("at x ", 54))
	w.Configure(`{"languageServers": {"zz": {"command": ["sh", "-c", "cat crash >&2; exit 1"], "extensions": [".zz"]}}}`)
	assertNoLeak(w, w.Expect(0, "--approve", "-p", "go").Stderr)
	harness.Contains(t, w.Model.Last().Text(), "***] at x")
}
