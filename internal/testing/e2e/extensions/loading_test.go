package extensions

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func TestModuleIdioms(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for name, source := range map[string]string{
		"ext/index.ts": "\ufeff" + `import { writeFileSync } from "fs";
			import { createRequire } from "node:module";
			import { Shape, Colour, twice } from "./lib/index.js";
			import data from "./data.json";
			import waited from "./waits";
			import common from "common";
			import { fromTui } from "modern";
			import * as legacy from "@mariozechner/pi-coding-agent";
			import { Type as Old } from "@sinclair/typebox";
			import { Compile } from "typebox/compile";
			import { Check } from "@sinclair/typebox/value";
			import { Type, StringEnum, getModel } from "@mariozechner/pi-ai";
			import { Agent } from "@earendil-works/pi-agent-core";
			import { Text } from "@earendil-works/pi-tui";
			const require = createRequire(import.meta.url);
			const __dirname = "mine";
			export default async () => {
				const schema = Old.Object({ kind: Type.Optional(StringEnum(["a"])) });
				const subpaths = await Promise.all(["compat", "models", "oauth", "providers/all"].map((path) => import("@earendil-works/pi-ai/" + path)));
				writeFileSync("found", JSON.stringify([
					Colour.Blue, twice(2), data.n, waited, common(), fromTui === Text, (await import("./lib")).twice === twice, require("common")(), __dirname,
					Compile(schema).Check({}), Check(schema, { kind: "b" }), typeof getModel, typeof Agent, subpaths.length, legacy.formatSize(2048), legacy.getAgentDir().endsWith("agent"),
				]));
			};`,
		"ext/lib/index.ts":                     "export { Shape } from './types';\r\nexport enum Colour { Red, Blue }\r\nexport const twice = (n: number) => require('./double.cjs')(n);",
		"ext/lib/types.ts":                     "export interface Shape {}",
		"ext/lib/double.cjs":                   "module.exports = (n) => n * 2;",
		"ext/data.json":                        `{"n": 7}`,
		"ext/waits.ts":                         `import slow from "slow"; import { twice } from "./lib"; const é = await slow; export default await Promise.resolve<string>(é + twice(1));`,
		"ext/node_modules/slow/package.json":   `{"type": "module", "exports": "./m.js"}`,
		"ext/node_modules/slow/m.js":           `export default await "/";`,
		"ext/node_modules/common/index.js":     `module.exports = () => "cjs";`,
		"ext/node_modules/modern/package.json": `{"type": "module", "exports": {"import": "./m.js"}}`,
		"ext/node_modules/modern/m.js":         `export { Text as fromTui } from "@earendil-works/pi-tui";`,
	} {
		w.Write(name, source)
	}
	open(w, "ext")
	if got, want := w.Read("found"), `[1,4,7,"/2","cjs",true,true,"cjs","mine",true,false,"function","function",4,"2.0KB",true]`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAnEditIsPickedUpByReload(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	padding := "; const large = '" + strings.Repeat("x", 30_000) + "'" // so that V8's work is cached too
	install(w, "v.ts", `note("old")`+padding)
	live := open(w)
	cached, _ := filepath.Glob(w.StateDir + "/extensions/cache/*.js")
	install(w, "v.ts", `note("new")`+padding)
	w.Must(live.Reload(t.Context()))
	w.Must(live.Reload(t.Context()))
	after, _ := filepath.Glob(w.StateDir + "/extensions/cache/*.js")
	if notes(w) != "old\nnew\nnew\n" || len(cached) != 1 || !slices.Equal(cached, after) {
		t.Errorf("notes %q; cache %v, then %v", notes(w), cached, after)
	}
}

func TestOneBadExtensionCostsNoOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("done"))
	install(w, "a-syntax.ts", `const = 1`)
	install(w, "b-throws.ts", `pi.registerTool({ name: "half", description: "x", parameters: none }); throw new Error("no licence")`)
	install(w, "c-exits.ts", `process.exit(1)`)
	install(w, "d-early.ts", `pi.appendEntry("too soon")`)
	install(w, "e-missing.ts", `require("left-out")`)
	install(w, "f-good.ts", `pi.registerTool({ name: "good", description: "x", parameters: none })`)
	live := w.Open(roster.Options{Offline: true, AskTrust: answering("Go on without")})
	live.Prompt("go")
	harness.Contains(t, live.Told(), "a-syntax.ts:6:7", "b-throws.ts was not loaded: no licence", "c-exits.ts was not loaded", "needs a session", "Cannot find module 'left-out'")
	if sent := w.Model.Last(); !sent.HasTool("good") || sent.HasTool("half") {
		t.Errorf("tools: %v", sent.ToolNames())
	}
}

func TestWhereExtensionsComeFrom(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name string
		opts roster.Options
		want string
	}{
		{"untrusted", roster.Options{}, "user"},
		{"trusted", roster.Options{Trust: config.Trusted, Extensions: []string{"given.js"}}, "given project user"},
		{"no discovery", roster.Options{Trust: config.Trusted, NoExtensions: true, Extensions: []string{"given.js"}}, "given"},
		{"trusted by an extension", roster.Options{Extensions: []string{"trusting.js"}}, "project user"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			for path, name := range map[string]string{"given.js": "given", ".pi/extensions/p/index.js": "project", w.AgentDir + "/extensions/u.js": "user"} {
				w.Write(path, `module.exports = (pi) => pi.on("session_start", () => require("fs").appendFileSync("notes", "`+name+` "))`)
			}
			w.Write("trusting.js", `export default (pi) => pi.on("project_trust", () => ({ trusted: "yes" }))`)
			if w.Open(tt.opts); strings.TrimSpace(notes(w)) != tt.want {
				t.Errorf("loaded %q, want %q", notes(w), tt.want)
			}
		})
	}
}

// withOnly leaves the world no programs but those named.
func withOnly(w *harness.World, programs ...string) {
	bin := filepath.Join(w.Home, "bin")
	w.Must(os.Mkdir(bin, 0o755))
	for _, program := range programs {
		path, err := exec.LookPath(program)
		w.Must(err)
		w.Must(os.Symlink(path, filepath.Join(bin, program)))
	}
	w.Env = append(w.Env, "PATH="+bin)
}

func TestWithoutNode(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("plain"), say("went on"))
	withOnly(w)
	if exit := w.Expect(0, "-p", "go"); exit.Stderr != "" || w.Exists(w.StateDir+"/extensions") {
		t.Errorf("a start without extensions left traces: %q", exit.Stderr)
	}
	path := install(w, "mine.ts", "")
	harness.Contains(t, w.Expect(1, "-p", "go").Stderr, path+" was not loaded", "Node", "--no-extensions")
	if exit := w.Run("-e", path, "-p", "go"); exit.Code == 0 || !strings.Contains(exit.Stderr, "Node") {
		t.Errorf("-e: %+v", exit)
	}
	harness.Contains(t, w.Expect(0, "--no-extensions", "-p", "go").Stdout, "went on")
}

func TestOutputAndTimersDoNotSpoilAHeadlessRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("the answer"))
	install(w, "noisy.ts", `
		console.log("chatter");
		pi.registerFlag("loud", { type: "boolean" });
		pi.on("session_start", () => { setInterval(() => {}, 1000); process.stdout.write("loud: " + pi.getFlag("loud")) });`)
	exit := w.Expect(0, "-p", "go", "--loud")
	if exit.Stdout != "the answer\n" {
		t.Errorf("stdout: %q", exit.Stdout)
	}
	harness.Contains(t, exit.Stderr, "chatter", "loud: true")
	harness.Contains(t, w.Expect(2, "-p", "go", "--quiet-please").Stderr, "--quiet-please")
}

func TestAPackageFromInstallToRemoval(t *testing.T) {
	t.Parallel()
	w := newWorld(t, say("with it"), say("without it"))
	w.Write("kit/extensions/tool.js", `export default (pi) => pi.registerTool({ name: "kit_tool", description: "x", parameters: { type: "object" } })`)
	w.Write("kit/skills/sharpen/SKILL.md", "---\nname: sharpen\ndescription: Sharpens things.\n---\nSteps.")
	w.Write("kit/prompts/polish.md", "Polish $1.")
	w.Expect(0, "install", "./kit")
	harness.Contains(t, w.Expect(0, "list").Stdout, "user", w.Path("kit"))
	harness.Contains(t, run(w, "pi", "list").Stdout, w.Path("kit"))
	w.Expect(0, "-p", "/polish shoes")
	harness.Contains(t, string(w.Model.Last().Body), "kit_tool", "Sharpens things.", "Polish shoes.")

	w.Expect(0, "remove", "./kit")
	w.Expect(0, "-p", "go")
	harness.Lacks(t, string(w.Model.Last().Body), "kit_tool", "Sharpens things.")
	harness.Contains(t, w.Expect(1, "install", "./absent").Stderr, "does not exist")
	w.Expect(0, "install", "-l", "./kit")
	harness.Contains(t, w.Expect(2, "remove", "-l", "./kit").Stderr, "--approve")
	harness.Contains(t, w.Expect(0, "list", "--approve").Stdout, "project")
}

func TestAPackagesCredentialsAreNeverShown(t *testing.T) {
	t.Parallel()
	const source, shown = "https://hush@example.invalid/a/b", "https://example.invalid/a/b"
	w := newWorld(t, say("done"))
	w.Write(".pi/settings.json", `{"packages": ["`+source+`"]}`)
	for _, args := range [][]string{{"list", "-a"}, {"-a", "--offline", "--no-extensions", "-p", "go"}, {"remove", "-a", "-l", source}} {
		exit := w.Expect(0, args...)
		harness.Contains(t, exit.Stdout+exit.Stderr, shown)
		harness.Lacks(t, exit.Stdout+exit.Stderr, "hush")
	}
}
