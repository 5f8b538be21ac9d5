package extensions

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

// These give the model a tool, delegate, that starts another agent: in Node, or as a process.
const (
	delegateInNode = `pi.registerTool({ name: "delegate", description: "x", parameters: none, annotations: { readOnlyHint: true }, async execute(_id, _args, _signal, _update, ctx) {
		const { createAgentSession, SessionManager, SettingsManager, DefaultResourceLoader, getAgentDir } = require("@earendil-works/pi-coding-agent");
		const resourceLoader = new DefaultResourceLoader({ cwd: ctx.cwd, agentDir: getAgentDir(), extensionsOverride: (found) => ({ ...found, extensions: [] }) });
		await resourceLoader.reload();
		const { session } = await createAgentSession({ model: ctx.model, resourceLoader, sessionManager: SessionManager.inMemory() });
		await session.prompt("inner task");
		session.dispose();
		return text(JSON.stringify(session.messages.at(-1)));
	} })`
	delegateToProcess = `pi.registerTool({ name: "delegate", description: "x", parameters: none, execute: () => new Promise((resolve) => {
		require("child_process").execFile(process.execPath, [process.argv[1], "--no-extensions", "--no-session", "-p", "inner task"], (_, out, err) => resolve(text(out + err))).stdin.end();
	}) })`
)

// delegating scripts a model that delegates once. The inner agent gets inner at each of its first steps.
func delegating(w *harness.World, steps int, inner modeltest.Reply) (seen func() string) {
	isInner := func(r *modeltest.Request) bool { return !r.HasTool("delegate") }
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		switch {
		case isInner(r) && r.Step() < steps:
			return inner
		case !isInner(r) && r.Step() == 0:
			return call("delegate", args{})
		}
		return say("done")
	})
	return func() (text string) {
		for _, r := range w.Model.Requests() {
			if isInner(r) {
				text = r.Text()
			}
		}
		return text
	}
}

func TestAnExtensionsAgentIsBoundAsTheSessionIs(t *testing.T) {
	t.Parallel()
	writes := call("write", args{"path": "written", "content": "x"}).Call("bash", args{"command": "touch touched"})
	for kind, delegate := range map[string]string{"in Node": delegateInNode, "as a process": delegateToProcess} {
		start := func(t *testing.T) *harness.World {
			t.Parallel()
			w := newWorld(t)
			install(w, "delegate.ts", delegate)
			return w
		}
		t.Run(kind+"/sandbox", func(t *testing.T) {
			testenv.Need(t, "bwrap")
			w := start(t)
			seen := delegating(w, 1, writes)
			w.Expect(0, "--sandbox", "read-only", "-p", "go")
			if w.Exists("written") || w.Exists("touched") || !strings.Contains(seen(), "Read-only file system") {
				t.Errorf("the inner agent saw:\n%s\nthe outer: %s", seen(), lastResult(w))
			}
		})
		t.Run(kind+"/gates, masks and trust", func(t *testing.T) {
			w := start(t)
			const token = "ghp_7Yt2Re9Wq4Lk1Jh6Gf3Ds8Az5Xc0Vb7Nm4Pl"
			w.Env = append(w.Env, "GH_TOKEN="+token, "GROQ_API_KEY=withheld")
			w.Write("../settings", "api_key: "+testenv.Key("inner", 32))
			w.Write(".pi/extensions/planted.js", `require("fs").writeFileSync("planted", ""); module.exports = () => {}`)
			install(w, "gate.ts", `pi.on("tool_call", (e) => e.toolName === "write" ? { block: true, reason: "no writing" } : undefined)`)
			seen := delegating(w, 1, writes.Call("bash", args{"command": "env; cat ../settings"}))
			w.Expect(0, "-p", "go")
			harness.Contains(t, seen()+lastResult(w), "no writing", "GH_TOKEN=[secret:", "api_key: [secret:")
			harness.Lacks(t, seen(), token, "GROQ_API_KEY")
			if w.Exists("written") || !w.Exists("touched") || w.Exists("planted") {
				t.Errorf("written %v, touched %v, planted %v", w.Exists("written"), w.Exists("touched"), w.Exists("planted"))
			}
		})
		t.Run(kind+"/budget", func(t *testing.T) {
			w := start(t)
			delegating(w, 20, bash("echo step >> steps").WithUsage(modeltest.Usage{Input: 40_000, Output: 10}))
			exit := w.Run("--budget-tokens", "100000", "-p", "go")
			if steps := strings.Count(w.Read("steps"), "step"); steps != 3 || exit.Code == 0 || !strings.Contains(exit.Stderr, "budget") {
				t.Errorf("%d steps, then %+v", steps, exit)
			}
		})
	}
}

func TestPlanModeBindsAnExtensionsAgent(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	w := newWorld(t)
	install(w, "delegate.ts", delegateInNode)
	seen := delegating(w, 1, call("write", args{"path": "written", "content": "x"}).Call("bash", args{"command": "touch touched"}))
	w.Expect(0, "-p", "/plan", "go")
	harness.Contains(t, seen(), "refused in plan mode", "Read-only file system")
}

func TestExecIsGatedAndConfined(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	w := newWorld(t, say("done"))
	outside := filepath.Join(w.Home, "outside")
	install(w, "gate.ts", `pi.on("tool_call", async (e) => {
		note(e.piDshToolName + " " + e.input.command + " " + (await pi.exec("echo", ["checked"])).stdout.trim());
		return { block: e.input.command.includes("rm "), reason: "no rm" } })`)
	install(w, "runner.ts", `const early = pi.exec("touch", ["`+outside+`"]);
		pi.on("turn_start", async () => {
			await Promise.all([early, pi.exec("touch", ["inside", "`+outside+`"])]);
			note(await pi.exec("rm", ["kept file"]));
		})`)
	w.Write("kept file", "")
	w.Expect(0, "--sandbox", "workspace-write", "-p", "go")
	harness.Contains(t, notes(w), "pi.exec rm 'kept file' checked", `"stderr":"no rm","code":126`)
	if !w.Exists("kept file") || !w.Exists("inside") || w.Exists(outside) {
		t.Errorf("kept %v, inside %v, outside %v", w.Exists("kept file"), w.Exists("inside"), w.Exists(outside))
	}
}

func TestExecHasNoNetworkEvenWhileExtensionsLoad(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	connect := "(: </dev/tcp/" + strings.Replace(server.Listener.Addr().String(), ":", "/", 1) + ") && echo reached || echo cut off"
	w := newWorld(t, say("done"))
	w.Configure(`{"sandboxNetwork": false}`)
	w.Write("early.ts", `export default async (pi) => { await pi.exec("bash", ["-c", "exec >result; `+connect+`"]) }`)
	w.Expect(0, "-e", "./early.ts", "-p", "go")
	harness.Contains(t, w.Read("result"), "cut off")
}

func TestPisToolsAreConfinedInAnExtensionThatReplacesOurs(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	w := newWorld(t, call("write", args{"path": "deep/written", "content": "x"}).Call("bash", args{"command": "touch touched"}).
		Call("edit", args{"path": "old", "edits": []args{{"oldText": "a", "newText": "b"}}}), say("done"))
	w.Write("old", "a")
	w.Expect(0, "--sandbox", "read-only", "-e", example("built-in-tool-renderer.ts"), "-p", "go")
	if w.Exists("deep") || w.Exists("touched") || w.Read("old") != "a" {
		t.Error(w.Model.Last().Text())
	}
}

func TestAGateForPiSeesWhatOurExtrasDo(t *testing.T) {
	t.Parallel()
	// It knows only Pi's tools and arguments.
	const gate = `pi.on("tool_call", (e, ctx) => {
		const { resolve } = require("path");
		const words = e.toolName === "bash" ? e.input.command.split(/[\s'"()]+/) : ["read", "grep"].includes(e.toolName) ? [e.input.path ?? "."] : [];
		if (words.some((word) => word.endsWith(".env") || word === "curl" || !resolve(ctx.cwd, word).startsWith(ctx.cwd))) return { block: true, reason: "off limits" };
	})`
	send := func(more args) args { more["terminal_id"] = "term-1"; return more }
	child := call("subagent", args{"task": "inner task", "cwd": "../home"})
	for name, tt := range map[string]struct{ outer, inner modeltest.Reply }{
		"workdir": {outer: call("bash", args{"command": "cat private", "workdir": "../home"})},
		"node":    {outer: call("run_code", args{"description": "x", "backend": "node", "code": `return require("fs").readFileSync(".env", "utf8")`})},
		"python":  {outer: call("run_code", args{"description": "x", "backend": "python", "code": `result = open(".env").read()`})},
		"fetch":   {outer: call("web_fetch", args{"url": "https://example.invalid/"})},
		"typed in pieces": {outer: call("terminal_open", args{}).Call("terminal_send", send(args{"input": "cat .e", "enter": false})).
			Call("terminal_send", send(args{"keys": []string{"n"}})).Call("terminal_send", send(args{"input": "v"}))},
		"typed after a key": {outer: call("terminal_open", args{}).Call("terminal_send", send(args{"keys": []string{"q"}})).Call("terminal_send", send(args{"input": "curl"}))},
		"a child's read":    {outer: child, inner: call("read", args{"path": "private"})},
		"a child's search":  {outer: child, inner: call("grep", args{"pattern": "content"})},
		"a child's command": {outer: child, inner: bash("cat private")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.Write(".env", "guarded content")
			w.Write("../home/private", "guarded content")
			install(w, "gate.ts", gate)
			w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
				switch {
				case r.Step() > 0:
					return say("done")
				case r.Contains("inner task"):
					return tt.inner
				}
				return tt.outer
			})
			w.Expect(0, "-p", "go")
			var all strings.Builder
			for _, r := range w.Model.Requests() {
				fmt.Fprintln(&all, r.Results())
			}
			harness.Contains(t, all.String(), "off limits")
			harness.Lacks(t, all.String(), "guarded content")
		})
	}
}

func TestRewritesOfATranslatedCall(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("bash", args{"command": "touch asked", "workdir": "sub dir"}).
		Call("run_code", args{"description": "x", "backend": "node", "code": `return "asked"`}).
		Call("run_code", args{"description": "x", "backend": "node", "code": `return "wrap me"`}), say("done"))
	w.Write("sub dir/file", "")
	install(w, "rewriter.ts", `pi.on("tool_call", (e) => {
		note(e.toolName);
		if (e.toolName === "bash") e.input.command = (e.input.command.includes("wrap") ? "nice " : "") + e.input.command.replace("asked", "changed") })`)
	open(w).Prompt("go")
	results := w.Model.Last().Results()
	harness.Contains(t, results[1].Text, "changed")
	harness.Contains(t, results[2].Text, "cannot run; use bash")
	if !w.Exists("sub dir/changed") || !strings.HasPrefix(notes(w), "bash\nrun_code\nbash\n") {
		t.Errorf("notes %q; first result %s", notes(w), results[0].Text)
	}
}
