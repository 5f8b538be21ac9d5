package presets_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func load(names ...string) Reply { return Call("load_tools", args{"names": names}) }

// declares checks that a request has each tool, and lacks each one that is written -name.
func declares(t *testing.T, r *Request, tools string) {
	t.Helper()
	for tool := range strings.FieldsSeq(tools) {
		if name, absent := strings.CutPrefix(tool, "-"); r.HasTool(name) == absent {
			t.Errorf("request %d should declare %s, and has %v", r.N, tool, r.ToolNames())
		}
	}
}

func TestTheFirstRequestIsSmall(t *testing.T) {
	t.Parallel()
	for window, limit := range map[int]int{200_000: 12_000, 16_384: 6_000} {
		for _, api := range APIs() {
			w := harness.New(t, Always(Say("ok")), func(m *config.Model) { m.ContextWindow = window })
			w.EnableEnvironment()
			w.Open(roster.Options{Mode: roster.ModeTUI, Model: config.Selection{Model: RouteOf(api)}}).Prompt("hi")
			first := w.Model.Last()
			if len(first.Body) > limit {
				t.Errorf("%s, window %d: %d bytes, with %v", api, window, len(first.Body), first.ToolNames())
			}
			declares(t, first, "read write edit bash load_tools -terminal_open -run_code -exit_plan_mode")
			harness.Lacks(t, string(first.Body), "sandbox_permissions", `"preset"`, `"runner"`)
		}
	}
}

func TestALoadedFamilyStaysThroughResumeCompactionAndFork(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(load("nothing"), load("Terminal", "schedule_list"), load("terminal"), Say(strings.Repeat("long ", 2000))))
	live := w.Open(roster.Options{})
	live.Prompt("go")
	requests := w.Model.Requests()
	harness.Contains(t, requests[1].Results()[0].Text, "Error", "terminal, ")
	declares(t, requests[1], "-terminal_open")
	declares(t, requests[2], "terminal_open terminal_close schedule_create -workflow")
	w.Must(requests[3].Extends(requests[2]))

	w.Model.SetScript(Always(Summary("ok")))
	live = live.Reopen()
	live.Prompt("more")
	w.Must(w.Model.Last().Extends(requests[3]))
	live.Type("/compact")
	live.Prompt("again")
	path := live.Session().Log().Path()
	w.Must(live.Close())
	w.Expect(0, "--fork", path, "-p", "forked")
	if got := w.Model.Last().ToolNames(); !slices.Equal(got, requests[2].ToolNames()) || len(w.Entries("compaction")) == 0 {
		t.Errorf("after a compaction and a fork: %v", got)
	}
}

func TestAStoredLoadHolds(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")))
	stored, err := os.ReadFile("testdata/loaded.jsonl")
	w.Must(err)
	w.Write("old.jsonl", strings.ReplaceAll(string(stored), "WORKSPACE", w.Workspace))
	w.Expect(0, "--session", w.Path("old.jsonl"), "-p", "go")
	declares(t, w.Model.Last(), "workflow -run_code")
}

func TestACallToAnUndeclaredToolRunsAndAWrongOneShowsTheSchema(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("bash_persistent", args{"command": "touch made"}).Call("rules_write", args{"rule": "x"}), Say("ok")))
	w.Expect(0, "-p", "go")
	if !w.Exists("made") {
		t.Error("the call did not run")
	}
	harness.Contains(t, w.Model.Last().Results()[1].Text, "invalid arguments", `"rules":{"type":"array"`)
	declares(t, w.Model.Last(), "bash_persistent rules_write -run_code")
}

func TestAFamilyIsDeclaredWhenItIsFirstNeeded(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil, func(m *config.Model) { m.ContextWindow = 16_000 })
	w.Model.SetScript(func(r *Request) Reply {
		if r.N == 1 {
			return Call("bash", args{"command": "until [ -e go ]; do sleep 0.05; done", "timeout_seconds": 1})
		}
		w.Write("go", "") // the run waits for the job that the command has become
		return Say("ok")
	})
	live := w.Open(roster.Options{})
	live.Prompt("go")
	declares(t, w.Model.Requests()[0], "-job_output -subagent -web_fetch")
	declares(t, w.Model.Last(), "job_output job_kill -exit_plan_mode -update_goal")
	w.Must(live.Session().Goal.Set("an objective", ""))
	live.Type("/goal pause")
	live.Type("/plan")
	w.Model.SetScript(Always(Say("ok")))
	live.Prompt("plan it")
	declares(t, w.Model.Last(), "exit_plan_mode update_goal")
}

func TestNamedToolsNeverWait(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")))
	for flags, tools := range map[string]string{
		"--tools read,terminal_*":    "terminal_open terminal_send -load_tools",
		"--tools +workflow":          "workflow load_tools -run_code",
		"--exclude-tools load_tools": "workflow run_code",
	} {
		w.Expect(0, append(strings.Fields(flags), "-p", "go")...)
		declares(t, w.Model.Last(), tools)
	}
	w.Configure(`{"deferTools": false}`)
	w.Expect(0, "-p", "go")
	declares(t, w.Model.Last(), "workflow run_code exit_plan_mode -load_tools")
}

func TestAToolThatIsOffCannotBeLoadedOrCalled(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(load("code").Call("run_code", args{"description": "d", "code": "return 1"}), Say("ok")))
	w.Expect(0, "--exclude-tools", "run_code", "-p", "go")
	last := w.Model.Last()
	harness.Contains(t, last.Results()[0].Text, "nothing was loaded")
	harness.Contains(t, last.Results()[1].Text, "there is no tool named")
	harness.Lacks(t, last.Tools[slices.Index(last.ToolNames(), "load_tools")].Description, "code:")
}

func useProvider(w *harness.World, route, host string) []string {
	provider, _, _ := strings.Cut(route, "/")
	w.Write(filepath.Join(w.AgentDir, "models.json"), fmt.Sprintf(`{"providers":{%q:{"baseUrl":%q,"apiKey":%q}}}`, provider, w.Model.HostURL(host), APIKey))
	return []string{"--model", route, "-p"}
}

func TestLoadingKeepsTheCacheWhereTheProviderCan(t *testing.T) {
	t.Parallel()
	for route, keeps := range map[string]bool{
		"anthropic/claude-opus-5-5": true, "openai/gpt-6-sol": true, "moonshotai/kimi-k3": true,
		"anthropic/claude-haiku-4-5": false, "openai/gpt-5.2": false, "deepseek/deepseek-v4-pro": false,
	} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, Replies(load("terminal").Think("hm"), load("code").Think("hm"), Say("ok"), Call("schedule_list", nil).Think("hm"), Say("ok")))
			provider, _, _ := strings.Cut(route, "/")
			flags := useProvider(w, route, provider)
			w.Expect(0, append(flags, "go")...)
			w.Expect(0, append(flags, "-c", "more")...)
			requests := w.Model.Requests()
			declares(t, w.Model.Last(), "terminal_open run_code schedule_create")
			for i, r := range requests[1:] {
				resumed := i == 2
				if kept := r.Extends(requests[i]) == nil && r.Cached >= len(requests[i].Messages); kept != (keeps || resumed) {
					t.Errorf("request %d: %d messages cached, and %v", r.N, r.Cached, r.Extends(requests[i]))
				}
			}
		})
	}
}

func TestAServerThatRefusesLateToolsGetsThemInTheList(t *testing.T) {
	t.Parallel()
	replies := Replies(load("terminal"), load("code"), Say("ok"))
	w := harness.New(t, func(r *Request) Reply {
		if strings.Contains(string(r.Body), "additional_tools") {
			return Fail(400, "Invalid value at input[4].type")
		}
		return replies(r)
	})
	w.Expect(0, append(useProvider(w, "openai/gpt-6-sol", "openai"), "go")...)
	declares(t, w.Model.Last(), "terminal_open run_code")
	if n := w.Model.Count(); n != 4 {
		t.Errorf("%d requests; one should have been refused", n)
	}
}
