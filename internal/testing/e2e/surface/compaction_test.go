package surface_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// set stores one value, given as JSON, in the user's settings.json.
func set(w *harness.World, key, value string) {
	w.T.Helper()
	path := filepath.Join(w.AgentDir, "settings.json")
	settings, err := sjson.SetRaw(w.Read(path), key, value)
	w.Must(err)
	w.Write(path, settings)
}

func TestCompactionGoesByPisTokenCounts(t *testing.T) {
	t.Parallel()
	// Each reply is 1,000 tokens, so the seventh request is the first with over 5,500.
	for _, tt := range []struct {
		name, settings, warning string
		compactions, kept       int
	}{
		{"by default a third of the window is not enough", `{}`, "", 0, 6},
		{"a reserve", `{"reserveTokens":14500}`, "", 1, 1},
		{"what is kept", `{"reserveTokens":14500,"keepRecentTokens":3500}`, "", 1, 3},
		{"a model's own counts, one by one", `{"reserveTokens":1,"keepRecentTokens":2500,"modelOverrides":{"` + Route + `":{"reserveTokens":14500}}}`, "", 1, 2},
		{"another model's counts", `{"modelOverrides":{"other/model":{"reserveTokens":14500}}}`, "", 0, 6},
		{"keeping everything still makes room", `{"reserveTokens":14500,"keepRecentTokens":90000}`, "", 1, 4},
		{"a reserve over the window", `{"reserveTokens":40000}`, "compaction.reserveTokens (40000)", 0, 6},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, func(r *Request) Reply {
				if r.AsksForSummary() {
					return Summary("summary")
				}
				return Say(fmt.Sprint("reply ", r.N, strings.Repeat(" abc", 1000))).WithUsage(Usage{Input: 1000 * len(r.Of(Assistant)), Output: 1000})
			}, func(m *config.Model) { m.ContextWindow, m.MaxTokens = 20_000, 1200 })
			set(w, "compaction", tt.settings)
			exit := w.Expect(0, "-p", "-nt", "1", "2", "3", "4", "5", "6", "7")
			compactions, kept := len(w.Entries("compaction")), len(w.Model.Last().Of(Assistant))
			if compactions != tt.compactions || kept != tt.kept {
				t.Errorf("%d compactions kept %d replies; want %d and %d", compactions, kept, tt.compactions, tt.kept)
			}
			if tt.warning != "" && strings.Count(exit.Stderr, tt.warning) != 1 {
				t.Errorf("want one warning, got %s", exit.Stderr)
			}
		})
	}
}

func TestABranchSummaryLeavesItsReserveFree(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *Request) Reply {
		if r.N == 2 {
			return Say(strings.Repeat(" abc", 20_000))
		}
		return Summary("short")
	}, func(m *config.Model) { m.ContextWindow = 200_000 })
	set(w, "branchSummary.reserveTokens", "195000")
	live := w.Open(roster.Options{})
	live.Prompt("one")
	live.Prompt("two")
	w.Must(live.Session().Navigate(t.Context(), &roster.Navigation{Target: live.Session().Log().LastUserEntry(), Summarise: true}))
	if tokens := len(w.Model.Last().Text()) / 4; tokens < 2000 || tokens > 5100 {
		t.Errorf("the branch took %d tokens of the 5000 that are left", tokens)
	}
}

func TestANodIsNoBranchSummary(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Say("one"), Say("two"), Say("OK"), Say("OK"), Say("OK"), Say("I can't help with that."), Summary("It tried X.")))
	live := w.Open(roster.Options{})
	live.Prompt("one")
	live.Prompt("two")
	log := live.Session().Log()
	target := log.LastUserEntry()
	leave := func() error {
		return live.Session().Navigate(t.Context(), &roster.Navigation{Target: target, Summarise: true})
	}
	if err := leave(); err == nil || log.LastUserEntry() != target {
		t.Fatalf("the branch was left with no summary: %v", err)
	}
	w.Must(leave())
	harness.Contains(t, w.Entries("branch_summary")[0].Get("summary").Str, "It tried X.")
}
