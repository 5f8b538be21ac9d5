package presets_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

type args = map[string]any

func isMinimal(r *Request) bool {
	return slices.Equal(slices.Sorted(slices.Values(r.ToolNames())), []string{"bash_persistent", "edit", "read", "write"})
}

func TestTitles(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	w := harness.New(t, Replies(Say("ok"), Say("ok"), Say("<think>\nBe brief.\n</think>\n\"Fix the build.\"").After(release), Say("ok"), Say("never").Stall()))
	w.EnableTitles()
	w.Expect(0, "-p", "headless")

	live := w.Open(roster.Options{Mode: roster.ModeTUI})
	live.Prompt("please\nfix it")
	if name := live.Session().Log().Name(); name != "please fix it" {
		t.Errorf("the plain title is %q", name)
	}
	close(release)
	harness.Eventually(t, "the model's title", func() bool { return live.Session().Log().Name() == "Fix the build" })

	w.Must(live.NewSession(t.Context(), ""))
	live.Prompt("another")
	_, err := w.Model.Wait(t.Context(), 5)
	w.Must(err)
	w.Must(live.Close()) // a title that never comes does not hold it up
}

func TestMinimalWorksAndStaysWithItsSession(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("bash_persistent", args{"command": "touch made"}), Say("ok"), Say("ok"), Say("ok")))
	w.Expect(0, "-p", "--preset", "minimal", "go")
	w.Expect(0, "-c", "-p", "again")
	if !isMinimal(w.Model.Last()) || !w.Exists("made") {
		t.Errorf("tools = %q", w.Model.Last().ToolNames())
	}
	w.Expect(0, "-c", "-p", "--preset", "standard", "again")
	if !w.Model.Last().HasTool("todo_write") {
		t.Error("the flag did not win over the session")
	}
	harness.Contains(t, w.Expect(2, "-p", "--preset", "tiny", "go").Stderr, "minimal, anchored")
	harness.Contains(t, w.Expect(2, "-p", "--preset", "minimal", "--goal", "x").Stderr, "goal pack")
}

func TestAnchoredStartsBareAndDoesSoAgainAfterCompaction(t *testing.T) {
	t.Parallel()
	look := Call("read", args{"path": "long.txt"})
	w := harness.New(t, Replies(look, Call("rules_write", args{"rules": []string{"A RULE"}}), Say("ok"), Summary("A summary."), look, Say("ok")))
	w.Configure(`{"preset": "anchored"}`)
	w.Write("AGENTS.md", "INSTRUCTIONS")
	w.Write("long.txt", strings.Repeat("a line\n", 1000))
	live := w.Open(roster.Options{})
	live.Prompt("go")
	live.Type("/compact")
	live.Prompt("go on")
	requests := w.Model.Requests()
	for i, bare := range map[int]bool{0: true, 1: false, 4: true, 5: false} {
		if r := requests[i]; isMinimal(r) != bare || strings.Contains(r.System, "INSTRUCTIONS") == bare {
			t.Errorf("request %d has %d tools and the prompt %q", i+1, len(r.Tools), r.System)
		}
	}
	harness.Contains(t, requests[5].Last().Text, "A RULE")
}

func TestCodeDeclaresOnlyTheModelsOwnTools(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("run_code", args{"description": "write", "code": `await tools.write({path: "made", content: "x"})`}), Say("ok")))
	w.Expect(0, "-p", "--preset", "code", "go")
	if w.Model.Last().HasTool("write") || !w.Exists("made") {
		t.Errorf("tools = %q", w.Model.Last().ToolNames())
	}
}

func TestCordisInspectsTheLivePacks(t *testing.T) {
	t.Parallel()
	query := "cordis_inspect_query"
	w := harness.New(t, Replies(
		Call("cordis_inspect_list", args{}).Call(query, args{"kind": "tool", "name": "update_goal"}).Call(query, args{"kind": "hook", "name": "Gate"}).Call(query, args{"kind": "pack", "name": "none"}),
		Say("ok"),
	))
	w.Expect(0, "-p", "--preset", "cordis", "/skill:writing-a-pack go")
	results := w.Model.Last().Results()
	harness.Contains(t, gjson.Get(results[0].Text, `#(name=="todo")`).Raw, "todo_write", "/todos")
	harness.Contains(t, results[1].Text, `"pack":"goal"`, `"callableFromPrograms":false`, "evidence")
	harness.Contains(t, results[2].Text, `"plan"`)
	harness.Contains(t, results[3].Text, "Error: no live pack")
	harness.Contains(t, w.Model.Last().Text(), "# Writing a pack")
}

func TestPluginsDisableAndConfigurePacks(t *testing.T) {
	t.Parallel()
	two := []args{{"content": "a", "status": "in_progress"}, {"content": "b", "status": "in_progress"}}
	w := harness.New(t, Replies(Call("todo_write", args{"todos": two}), Say("ok")))
	w.Expect(0, "plugins", "set", "rules", "disabled")
	w.Expect(0, "plugins", "set", "todo", "allowParallelInProgress=false")
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Results()[0].Text, "only one todo")
	list := w.Expect(0, "plugins", "list", "--json").Stdout
	if strings.Contains(string(w.Model.Last().Body), "rules: save") || gjson.Get(list, `#(name=="rules").enabled`).Raw != "false" || gjson.Get(list, `#(name=="todo").config.allowParallelInProgress`).Raw != "false" {
		t.Errorf("list = %s", list)
	}

	file := filepath.Join(w.StateDir, "plugins.json")
	saved := w.Read(file)
	for change, want := range map[string]string{
		"sandbox disabled": "core pack", "jobs disabled": "`pi-dsh plugins set shell disabled`", "tod disabled": `"todo"`,
		"todo colour=red": "allowParallelInProgress", "inbox noticeCoalesceMs=soon": "noticeCoalesceMs",
		"anchor enabled": "anchored", "todo colour=": "allowParallelInProgress",
	} {
		harness.Contains(t, w.Expect(1, append([]string{"plugins", "set"}, strings.Fields(change)...)...).Stderr, want)
	}
	if w.Read(file) != saved {
		t.Error("a refusal changed the file")
	}
	w.Write(file, `{"disabled": [`)
	harness.Contains(t, w.Expect(1, "plugins", "set", "todo", "disabled").Stderr+w.Read(file), "plugins.json", `{"disabled": [`)
}

func TestEveryPackCanBeLeftOut(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")))
	optional := gjson.Get(w.Expect(0, "plugins", "list", "--json").Stdout, `#(core==false)#.name`).Raw
	w.Write(filepath.Join(w.StateDir, "plugins.json"), "\uFEFF{\r\n\"disabled\": "+optional+"}\r\n")
	w.Expect(0, "-p", "go")
	if tools := w.Model.Last().ToolNames(); len(tools) > 0 {
		t.Errorf("tools = %q", tools)
	}
}
