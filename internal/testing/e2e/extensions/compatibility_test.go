package extensions

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/project/packages"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// declared lists Pi's events, and its members as the page writes them, from its type declarations.
func declared(w *harness.World) (events, members []string) {
	read := func(file string) string { return w.Read(filepath.Join(packages.InstalledPi(), "dist", "core", file)) }
	types := read("extensions/types.d.ts")
	add := func(prefix, source, heading string) {
		_, body, _ := strings.Cut(source, heading)
		body, _, _ = strings.Cut(body, "\n}\n")
		for _, name := range captures(`(?m)^    (?:readonly )?(\w+)[?:(<]`, body) {
			if name != "constructor" {
				members = append(members, prefix+name)
			}
		}
	}
	add("pi.", types, "export interface ExtensionAPI ")
	add("ctx.ui.", types, "export interface ExtensionUIContext ")
	for _, kind := range []string{"Extension", "ExtensionTool", "ExtensionCommand", "ReplacedSession"} {
		add("ctx.", types, "export interface "+kind+"Context ")
	}
	add("ctx.modelRegistry.", read("model-registry.d.ts"), "export declare class ModelRegistry ")
	for _, name := range captures(`"(\w+)"`, captures(`ReadonlySessionManager = (.*)`, read("session-manager.d.ts"))[0]) {
		members = append(members, "ctx.sessionManager."+name)
	}
	slices.Sort(members)
	return captures(`on\(event: "(\w+)"`, types), slices.Compact(members)
}

// statuses reads the compatibility page: each name in a row's first cell has the status in its second.
func statuses(w *harness.World) map[string]string {
	page, err := os.ReadFile("../../../../docs/extension-compatibility.md")
	w.Must(err)
	listed := map[string]string{}
	for _, row := range regexp.MustCompile(`(?m)^\| (.*?) \| (same|differs|never|throws) \|`).FindAllStringSubmatch(string(page), -1) {
		for _, name := range captures("`([\\w.]+)`", row[1]) {
			listed[name] = row[2]
		}
	}
	return listed
}

func quoted(names []string) string { return `["` + strings.Join(names, `", "`) + `"]` }

// exercise makes every event happen, and notes it. It then notes what each member of the API is.
const exercise = `
	for (const type of events) pi.on(type, () => void note("raised " + type));
	pi.on("project_trust", () => ({ trusted: "yes" }));
	pi.on("session_before_compact", (e) => ({ cancel: e.customInstructions === "no" }));
	const inspect = (ctx) => {
		for (const member of members) {
			const path = member.split(".");
			const name = path.pop();
			const holder = path.reduce((object, key) => object[key], { pi, ctx });
			if (!(name in holder)) continue;
			try {
				if (refused.includes(member)) holder[name]();
				note("serves " + member);
			} catch (error) {
				note("throws " + (error.message.includes(member) ? member : error));
			}
		}
	};
	pi.registerTool({ name: "inspect", description: "x", parameters: none, execute: (_id, _args, _signal, update, ctx) => { inspect(ctx); update(text("")); return text("ok") } });
	pi.registerCommand("everything", { handler: async (_, ctx) => {
		pi.setSessionName("named");
		pi.setThinkingLevel("low");
		pi.registerMcpServer("any", { command: "true" });
		await pi.setModel(ctx.model);
		await ctx.ui.confirm("Sure?", "");
		for (const customInstructions of ["no", "yes"]) await new Promise((done) => ctx.compact({ customInstructions, onComplete: done, onError: done }));
		const first = ctx.sessionManager.getEntries().find((e) => e.message).id;
		await ctx.navigateTree(first);
		await ctx.fork(first, { withSession: (forked) => forked.newSession({ withSession: inspect }) });
	} });`

func TestTheCompatibilityPageIsTrue(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		if r.N == 1 {
			return call("inspect", args{})
		}
		if r.AsksForSummary() {
			return modeltest.Summary("The API was inspected.")
		}
		return say("done")
	})
	listed := statuses(w)
	events, members := declared(w)
	for _, name := range slices.Concat(events, members) {
		if listed[name] == "" {
			t.Errorf("the page does not list %s", name)
		}
	}
	names := slices.Sorted(maps.Keys(listed))
	refused := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return listed[name] != "throws" })
	members = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.Contains(name, ".") })
	install(w, "exercise.ts", "const events = "+quoted(events)+", members = "+quoted(members)+", refused = "+quoted(refused)+";"+exercise)
	w.Write(".pi/settings.json", `{"compaction": {"keepRecentTokens": 1}}`)

	live := open(w)
	live.Session().SetAsker(answering(""))
	live.Prompt(strings.Repeat("a long prompt ", 500))
	live.Prompt("two")
	_, err := live.Session().OfferCommand(t.Context(), &llm.Execution{Command: "true"})
	w.Must(err)
	live.Type("/everything")

	seen := notes(w)
	for _, name := range names {
		var holds bool
		switch listed[name] {
		case "never":
			holds = !strings.Contains(seen, "raised "+name+"\n") && strings.Contains(live.Told(), name+", which pi-dsh never raises")
		case "throws":
			holds = strings.Contains(seen, "throws "+name+"\n")
		default:
			holds = strings.Contains(seen, "raised "+name+"\n") || strings.Contains(seen, "serves "+name+"\n")
		}
		if !holds {
			t.Errorf("%s is listed as %q, but did not behave so", name, listed[name])
		}
	}
}
