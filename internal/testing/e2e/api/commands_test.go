package api_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// squeezed drops the padding and the bars of a table.
func squeezed(table string) string {
	return regexp.MustCompile(`[ █░]+`).ReplaceAllString(table, " ")
}

func TestInitHasTheModelWriteInstructions(t *testing.T) {
	t.Parallel()
	w := harness.New(t, model.Replies(model.Call("write", map[string]any{"path": "AGENTS.md", "content": "Run make."}), model.Say("Drafted.")))
	harness.Contains(t, w.Expect(0, "-p", "/status").Stdout, "none; /init drafts AGENTS.md", model.ModelID)
	harness.Contains(t, w.Expect(0, "-p", "/init stress the tests").Stdout, "Drafted.")
	harness.Contains(t, w.Model.Last().Text(), "Write AGENTS.md", "stress the tests")
	harness.Contains(t, w.Expect(0, "-p", "/status").Stdout, "/AGENTS.md")
}

func TestATemplateWinsOverANewerCommand(t *testing.T) {
	t.Parallel()
	for _, mode := range []roster.Mode{roster.ModeTUI, roster.ModeRPC} {
		w := harness.New(t, model.Always(model.Say("ok")))
		names := strings.Fields("init status context cost settings")
		for _, name := range names {
			w.Write(w.AgentDir+"/prompts/"+name+".md", "my own "+name)
		}
		c := start(w, roster.Options{Mode: mode})
		for _, name := range names {
			c.finish("/" + name)
			harness.Contains(t, w.Model.Last().Text(), "my own "+name)
		}
	}
}

func TestContextNamesWhatFillsTheWindow(t *testing.T) {
	t.Parallel()
	w := harness.New(t, model.Replies(
		model.Call("read", map[string]any{"path": "big"}),
		model.Say("Read.").WithUsage(model.Usage{Input: 29_990, Output: 10}),
	), func(m *config.Model) { m.ContextWindow = 100_000 })
	w.Write("AGENTS.md", strings.Repeat("Be kind. ", 200))
	w.Write("big", strings.Repeat("a line of thirty characters..\n", 1300))
	c := start(w, roster.Options{Mode: roster.ModeRPC})
	harness.Contains(t, c.say("/context").Text, "estimates until", "AGENTS.md", "Built-in tools")
	c.finish("read it")
	shown := squeezed(c.say("/context").Text)
	harness.Contains(t, shown, "30.0k of 100k tokens (30%)", "\n\nResults of read ", "Your messages")
}

func TestCostIsSharedOutByModelChildAndCache(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *model.Request) model.Reply {
		switch {
		case !r.Contains("delegate it"):
			return model.Say("Seen.").WithUsage(model.Usage{Input: 1000, CacheRead: 1000, Output: 200})
		case r.N == 1:
			return model.Call("subagent", map[string]any{"task": "look", "label": "scout"}).WithUsage(model.Usage{Input: 1000, Output: 100})
		}
		return model.Say("Done.").WithUsage(model.Usage{Input: 1})
	}, func(m *config.Model) { m.Cost = &config.Price{Input: 10, Output: 100, CacheRead: 1} })
	harness.Contains(t, w.Expect(0, "-p", "/cost").Stdout, "Nothing has been spent")
	w.Expect(0, "-p", "delegate it")
	harness.Contains(t, squeezed(w.Expect(0, "-c", "-p", "/cost").Stdout),
		"3.3k tokens, $0.0510", "/"+model.ModelID+" 3.0k 33% 300 $0.0510",
		"this conversation 1.0k 0% 100 $0.0200", "child scout 2.0k 50% 200 $0.0310", "read from the cache 1.0k $0.0010")
}

func TestSettingsAreSavedBesideAllElseAndApplied(t *testing.T) {
	t.Parallel()
	c := attended(t, nil)
	file := c.AgentDir + "/settings.json"
	c.Write(file, "\uFEFF"+strings.Replace(c.Read(file), "{", "{\r\n"+`"mine":{"big":12345678901234567890},"compaction":{"reserveTokens":7},`, 1))
	c.say("/settings Compaction.enabled=False")
	c.say("/settings theme light")
	if saved := gjson.Get(c.Read(file), "[mine.big,compaction.reserveTokens,compaction.enabled,theme]").Raw; saved != `[12345678901234567890,7,false,"light"]` {
		t.Errorf("saved %s", saved)
	}
	if state := c.do(api.GetState{}).State; state.Display.Theme != "light" || state.Switches[api.AutoCompaction] {
		t.Errorf("not applied: %+v, %v", state.Display, state.Switches)
	}
	harness.Contains(t, squeezed(c.Expect(0, "-p", "/settings").Stdout), "theme light", "retry.enabled true")
	harness.Contains(t, c.Expect(2, "-p", "/settings theme pink").Stderr, "auto, dark, light")
	c.Write(".pi/settings.json", `{"theme":"dark"}`)
	harness.Contains(t, c.Expect(0, "--approve", "-p", "/settings theme auto").Stdout, "makes it dark here")
	harness.Lacks(t, c.Read(file), "theme")

	for _, kept := range []string{`{"theme": `, "{ // mine\n}"} {
		c.Write(file, kept)
		if _, err := c.Do(c.ctx(), api.Prompt{Content: api.Text("/settings theme dark")}); err == nil || c.Read(file) != kept {
			t.Errorf("%q became %q, with the error %v", kept, c.Read(file), err)
		}
	}
}

func TestOnlyANearCommandIsSuggested(t *testing.T) {
	t.Parallel()
	c := attended(t, model.Always(model.Say("ok")))
	commands := c.do(api.GetState{}).State.Commands
	for typed, want := range map[string]string{
		"modl": "the nearest is /model", "Status": "the nearest is /status", "sett": "the nearest is /settings", "compcat": "the nearest is /compact",
		"vim": "", "test": "", "memory": "", "deploy": "", "usr/bin": "",
	} {
		if got := api.SuggestCommand(typed, commands); got != want {
			t.Errorf("/%s: %q, want %q", typed, got, want)
		}
	}
	harness.Contains(t, c.Expect(0, "-p", "/modl").Stderr, "the nearest is /model")
	harness.Lacks(t, c.Expect(0, "-p", "/etc is full").Stderr, "nearest")
}

func TestSessionsAreFoundByAnythingThatWasSaid(t *testing.T) {
	t.Parallel()
	w := harness.New(t, model.Replies(model.Say("hello"), model.Say("It was an Off\nby one in the \"Ünïcode\" lexer."), model.Say("one is off")))
	w.Expect(0, "-p", "first words", "why does the parser fail?")
	w.Expect(0, "-p", "another parser")
	w.Write(filepath.Join(filepath.Dir(w.Sessions()[0]), "damaged.jsonl"), "parser")
	// A comma parts the arguments. One with a space in it is a phrase.
	for query, want := range map[string]int{"PARSER": 2, "off,one": 2, "off by one": 1, `"off by one"`: 1, "off one": 0, "parser,üNÏ": 1, "assistant": 0} {
		arguments := append([]string{"sessions", "search", "--json"}, strings.Split(query, ",")...)
		if found := gjson.Parse(w.Expect(0, arguments...).Stdout); len(found.Array()) != want {
			t.Errorf("%s found %s, want %d", query, found.Raw, want)
		}
	}
	harness.Contains(t, w.Expect(0, "sessions", "search", "lexer").Stdout, "first words", `code" lexer.`)
	harness.Contains(t, w.Expect(0, "sessions", "search", "absent").Stdout, "--all")
	w.Expect(2, "sessions", "search", " ")
}

func TestAPlanFromPrintModeIsApprovedLaterAndOutlivesCompaction(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *model.Request) model.Reply {
		if r.N == 1 {
			return model.Call("exit_plan_mode", map[string]any{"plan": "# THE PLAN"})
		}
		if r.AsksForSummary() {
			return model.Summary("Much talk.")
		}
		return model.Say(fmt.Sprint("reply ", r.N))
	})
	harness.Contains(t, w.Expect(1, "-p", "/plan approve").Stderr, "no plan yet")
	w.Expect(0, "-p", "/plan a shed")
	harness.Contains(t, w.Expect(0, "-c", "-p", "/plan show").Stdout, "# THE PLAN")
	w.Expect(0, "-c", "-p", "/plan approve", strings.Repeat("much talk ", 10_000), "more", "/compact", "go on")
	harness.Contains(t, w.Model.Last().Last().Text, "The user approved this plan", "# THE PLAN")
	harness.Contains(t, w.Expect(3, "-c", "-p", "/plan goal").Stderr, "paused after 3 rounds")
	harness.Contains(t, w.Model.Last().Text(), "Carry out all of this plan: # THE PLAN")
	harness.Contains(t, w.Expect(1, "-c", "-p", "/plan goal").Stderr, "unfinished goal")
}
