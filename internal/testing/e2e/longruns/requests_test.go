package longruns

import (
	"slices"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/wire"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAGoalIsAuditedByModelsThatAlwaysThink(t *testing.T) {
	t.Parallel()
	for _, m := range alwaysThinking(t) {
		t.Run(m.Provider, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, nil)
			w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
				switch {
				case r.Step() > 0:
					return modeltest.Say("Done.")
				case r.HasTool("structured_output"):
					return modeltest.Call("structured_output", object{"verdict": "accept", "gaps": []string{}}).Think("It holds.")
				}
				states := w.Entries("pi-dsh/goal")
				goal := states[len(states)-1].Get("data")
				return modeltest.Call("update_goal", object{"goal_id": goal.Get("id").Str, "revision": goal.Get("revision").Int(), "action": "complete"}).Think("Easy.")
			})
			setUp(w, object{m.Provider: redirected(w, m, 200_000)})
			w.Expect(0, "--model", m.Route(), "-p", "--goal", "do nothing")
			if !slices.ContainsFunc(w.Model.Requests(), func(r *modeltest.Request) bool { return r.HasTool("structured_output") }) {
				t.Error("there was no audit")
			}
		})
	}
}

func alwaysThinking(t *testing.T) []*config.Model {
	providers := []string{"anthropic", "openai", "google", "openrouter", "opencode-go", "kimi-coding"}
	return slices.DeleteFunc(defaultModels(t), func(m *config.Model) bool { return !slices.Contains(providers, m.Provider) })
}

// One conversation goes from provider to provider, so each meets the replies of all before it.
func TestEveryDefaultModelTakesOverFromTheOthers(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		if r.Last().Text == "look" {
			return modeltest.Call("read", object{"path": "picture.png"}).Think("Let me see.")
		}
		return modeltest.Say("Seen.").Think("It is black.")
	})
	writePicture(w)
	// The clouds' addresses also depend on the environment, which a session inside the test shares.
	models := slices.DeleteFunc(defaultModels(t), func(m *config.Model) bool { return !slices.Contains(modeltest.APIs(), m.API) })
	providers := object{}
	for _, m := range models {
		providers[m.Provider] = redirected(w, m, 200_000)
	}
	setUp(w, providers)
	live := w.Open(roster.Options{Model: config.Selection{Model: models[0].Route()}})
	for _, m := range models {
		w.Must(live.Session().SetModel(live.Catalog.Find(m.Provider, m.ID)))
		live.Prompt("look")
	}
	if n := w.Model.Count(); n < 2*len(models) {
		t.Errorf("%d requests for %d models", n, len(models))
	}
}

func TestATitleIsAcceptedByModelsThatAlwaysThink(t *testing.T) {
	t.Parallel()
	for _, m := range alwaysThinking(t) {
		t.Run(m.Provider, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies(modeltest.Say("Hello."), modeltest.Say("A greeting")))
			w.EnableTitles()
			setUp(w, object{m.Provider: redirected(w, m, window)})
			live := w.Open(roster.Options{Mode: roster.ModeTUI, Model: config.Selection{Model: m.Route()}})
			live.Prompt("hi")
			harness.Eventually(t, "the title", func() bool { return live.Session().Log().Name() == "A greeting" || w.Model.Err() != nil })
		})
	}
}

func TestEveryBuiltinModelIsAskedToThinkInAWayThatItAccepts(t *testing.T) {
	t.Parallel()
	server, err := modeltest.Start(modeltest.Always(modeltest.Say("ok")), modeltest.Options{Unrecorded: true})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	client, hello := wire.New(wire.Options{}), []*llm.Message{llm.NewUser(llm.Text("hi"))}
	for _, listed := range builtinModels(t) {
		m := *listed
		m.BaseURL = server.HostURL(m.Provider)
		for _, level := range m.ThinkingLevels() {
			if _, err := client.Stream(t.Context(), &llm.Request{Model: &m, Thinking: level, System: "Be brief.", Messages: hello, CacheKey: "session"}, func(llm.Delta) {}); err != nil {
				t.Errorf("at %s: %v", level, err)
			}
		}
	}
}
