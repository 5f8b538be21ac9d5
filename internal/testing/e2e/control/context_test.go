package control_test

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// printing prints one long line, since repeated lines would be folded.
func printing(step, bytes int) Reply {
	return bash(fmt.Sprintf("echo step %d; yes 'a line of output' | tr '\\n' ' ' | head -c %d", step, bytes))
}

func TestEachRequestBeginsWithTheOneBefore(t *testing.T) {
	t.Parallel()
	for seed, api := range APIs() {
		t.Run(api, func(t *testing.T) {
			t.Parallel()
			model, user := rand.New(rand.NewPCG(uint64(seed), 1)), rand.New(rand.NewPCG(uint64(seed), 2))
			w := harness.New(t, func(r *Request) Reply {
				word := fmt.Sprint("é<", r.N, ">")
				return []Reply{
					Say(word), Say(word).Think("hm"), Say(word), todos(word, "pending").Think(word), todos(),
					Call("rules_write", args{"rules": []string{word}}), Call("bash", `{ "command" : "printf '\\377 \\u2028'" }`).Call("ls", args{}),
					Call("bash", `{"command":"ec`), Call("write", args{"path": "f", "content": word}),
				}[model.IntN(9)]
			}, window(10_000_000), func(m *config.Model) {
				m.Compat = config.Compat{SupportsMidConvoToolChanges: true, SupportsAdditionalTools: true, SupportsMidConvoToolAdditions: true}
			})
			if api == config.APIGoogle {
				w.Configure(`{"deferTools": false}`) // it cannot add tools without changing the prefix
			}
			live := w.Open(roster.Options{Model: config.Selection{Model: RouteOf(api)}})
			live.Prompt("start")
			for turn := range 30 {
				switch user.IntN(7) {
				case 0:
					live = live.Reopen()
				case 1:
					live.Type([]string{"/plan", "/plan off"}[turn%2])
				case 2:
					live.Type("/goal clear")
					w.Must(live.Session().Goal.Set(fmt.Sprint("objective ", turn), ""))
					live.Type("/goal pause")
				case 3:
					notify(w, live, agent.Notice{Content: "news"})
				case 4:
					live.Type("/rules clear")
				}
				live.Prompt(fmt.Sprint("turn ", turn))
			}
			requests := w.Model.Requests()
			for i := 1; i < len(requests); i++ {
				if err := requests[i].Extends(requests[i-1]); err != nil {
					t.Fatalf("request %d of %d: %v", i+1, len(requests), err)
				}
			}
		})
	}
}

func TestALongGoalGoesThroughSeveralCompactions(t *testing.T) {
	t.Parallel()
	const tokens, steps = 40_000, 200
	w := harness.New(t, nil, window(tokens), func(m *config.Model) { m.Cost = &config.Price{Input: 0.1} })
	var step atomic.Int64
	w.Model.SetScript(func(r *Request) Reply {
		if len(r.Body)/4 > tokens {
			t.Errorf("request %d outgrew the window", r.N)
		}
		switch {
		case isSummary(r):
			return Summary("A summary that forgets everything.")
		case isAudit(r):
			return verdict("accept")
		}
		n := int(step.Add(1))
		if n > 2 {
			harness.Contains(t, r.Text(), "Mind «the gap», word for word.", "never use tabs", "the one todo", "make it so", "notes.txt")
		}
		switch {
		case n == 1:
			return todos("the one todo", "pending").Call("rules_write", args{"rules": []string{"never use tabs"}}).Call("write", args{"path": "notes.txt", "content": "x"})
		case n == steps:
			return bash("touch done")
		case n == steps+1:
			return update(w, "complete")
		case n%40 == 0 || n > steps:
			return Say("Done.")
		}
		return printing(n, 2000)
	})
	// The written file shows in the first call's result until a summary lists it.
	w.Expect(0, "-p", "--goal", "make it so", "--check", "test -e done", "--budget-usd", "2", "Mind «the gap», word for word.")
	if n := len(w.Entries("compaction")); n < 3 {
		t.Errorf("%d compactions", n)
	}
}

func TestOldResultsArePrunedInBatches(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *Request) Reply {
		if r.N > 40 {
			return Say("ok")
		}
		return printing(r.N, 16000)
	}, window(200_000))
	live := w.Open(roster.Options{})
	live.Prompt("go")
	requests, breaks := w.Model.Requests(), 0
	for i := 1; i < len(requests); i++ {
		if requests[i].Extends(requests[i-1]) != nil {
			breaks++
		}
	}
	results := w.Model.Last().Of(ToolResult)
	if breaks == 0 || breaks > 3 || len(results[0].Text) > 8000 || len(results[34].Text) < 16000 || len(w.Entries("compaction")) > 0 {
		t.Errorf("%d breaks of the prefix; the oldest result has %d bytes, the sixth newest %d", breaks, len(results[0].Text), len(results[34].Text))
	}
	harness.Contains(t, results[0].Text+live.Told(), "step 1\n", "Pruned")
	live.Reopen().Prompt("again")
	equal(t, "after a restart", w.Model.Last().Of(ToolResult)[0].Text, results[0].Text)
}

func longSession(t *testing.T) (*harness.World, *harness.Live) {
	w := harness.New(t, Replies(printing(1, 7000), Say("X is finished."), printing(2, 7000), printing(3, 7000), Say("Half of Y.")))
	live := w.Open(roster.Options{})
	live.Prompt("Do task X.")
	live.Prompt("Now do  Y,\nexactly so.")
	return w, live
}

func TestTheLatestRequestSurvivesWordForWord(t *testing.T) {
	t.Parallel()
	w, live := longSession(t)
	w.Model.SetScript(Replies(Summary("The user wants X."), Say("ok")))
	harness.Contains(t, live.Type("/compact mind the ids"), "Compacted")
	summary := w.Model.Last()
	equal(t, "a summary was asked for", isSummary(summary), true)
	harness.Contains(t, summary.Last().Text, "mind the ids")
	live.Reopen().Prompt("go on")
	harness.Contains(t, w.Model.Last().Text(), "The user wants X.", "Now do  Y,\nexactly so.")
	harness.Lacks(t, w.Model.Last().Text(), "Do task X.", "step 1")
}

func TestAFailedCompactionChangesNothing(t *testing.T) {
	t.Parallel()
	for name, summary := range map[string]Reply{
		"an error": Fail(400, "no"), "a cut stream": Say("half").Cut(), "a tool call": bash("touch ran"),
		"out of room": Say("half").Ending(FinishLength), "blank": Say(" "), "too long": Summary(strings.Repeat("long ", 9000)),
		"a dropped call": Say("I will run the tests.").Ending(FinishToolUse),
		"a nod":          Say("OK"), "a refusal": Say("I'm sorry, but I can't help with that."),
		"more of the work": Say("Done.\n\nNext, I will run the tests."), "bare headings": Say("## Requests\n## Done\n## Learned\n## Next"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, live := longSession(t)
			before := w.Model.Last()
			w.Model.SetScript(Always(summary))
			if _, err := live.TryTyping("/compact"); err == nil {
				t.Fatal("it was reported as done")
			}
			if attempts := w.Model.Count() - before.N; attempts > 3 && summary.Fault == 0 {
				t.Errorf("%d attempts", attempts)
			}
			w.Model.SetScript(Always(Say("ok")))
			live.Prompt("go on")
			w.Must(w.Model.Last().Extends(before))
			equal(t, "a call ran", w.Exists("ran"), false)
		})
	}
}

func TestASummaryIsKnownByItsSections(t *testing.T) {
	t.Parallel()
	prose := strings.Repeat("The user asked for X, which is done, and then for Y. ", 12)
	for name, replies := range map[string][]string{
		"as asked":           {"## Requests: X, Y\n## Done: X\n## Learned: nothing\n## Next: Y"},
		"reworded":           {"Here it is.\n\n### 1. User requests\n- Y\n\n### 2. Next steps\n- finish Y"},
		"in bold":            {"**Requests**\n- Y\n\n**Done:** X"},
		"as labels":          {"- REQUESTS: Y\n- DONE: X"},
		"translated":         {"## 请求\nY\n## 已完成\nX\n## 发现\n无\n## 下一步\nY"},
		"after a long reply": {"I cannot do that. " + prose, "## Done\nX\n## Next\nY"},
		"after an echo":      {"## Requests: everything the user asked for or ruled out, and which of it is finished\n## Done: what was changed, where, and how it was checked", "## Done\nX\n## Next\nY"},
		"as bare titles":     {"Requests\n--------\nY\n\nDone\n----\nX"},
		"after a script":     {"Now run:\n```sh\n# build\nmake\n# test\nmake test\n# lint\nmake lint\n# run\n./app\n```", "## Done\nX\n## Next\nY"},
		"only ever in prose": {prose, prose, prose},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, live := longSession(t)
			var script []Reply
			for _, reply := range replies {
				script = append(script, Say(reply))
			}
			w.Model.SetScript(Replies(script...))
			live.Type("/compact")
			harness.Contains(t, w.Entries("compaction")[0].Get("summary").Str, strings.TrimSpace(replies[len(replies)-1]))
		})
	}
}

func TestAnOverflowCompactsAndRetriesOnce(t *testing.T) {
	t.Parallel()
	overflow := Fail(400, "This model's maximum context length is 4096 tokens.")
	w, live := longSession(t)
	w.Model.SetScript(Replies(overflow, overflow, Summary("A summary."), Say("It fits now.")))
	equal(t, "answer", live.Prompt("go on").Reply.Content.Text(), "It fits now.")

	w, live = longSession(t)
	w.Model.SetScript(Replies(overflow, Summary("A summary."), overflow))
	live.Type("go on")
	harness.Contains(t, fmt.Sprint(live.Settle().Err), "maximum context length")
}

func TestOldImagesMoveToFiles(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *Request) Reply {
		look := Call("read_image", args{"file_path": "shot.png"})
		switch {
		case r.N == 1:
			return look
		case r.N < 7:
			return Call("ls", args{"limit": r.N})
		case r.N == 7:
			return look.WithUsage(Usage{Input: 70_000})
		}
		return Say("ok")
	}, window(100_000))
	var shot bytes.Buffer
	w.Must(png.Encode(&shot, image.NewGray(image.Rect(0, 0, 4, 4))))
	w.Write("shot.png", shot.String())
	w.Expect(0, "-p", "@shot.png", "look")
	images := func(r *Request) (n int) {
		for _, m := range r.Messages {
			n += len(m.Images)
		}
		return n
	}
	equal(t, "images before", images(w.Model.Requests()[6]), 2)
	equal(t, "images after", images(w.Model.Last()), 1)
	saved, _ := filepath.Glob(filepath.Join(w.StateDir, "spill", "*", "*.png"))
	equal(t, "files", len(saved), 2)
	for _, path := range saved {
		equal(t, "bytes", w.Read(path), shot.String())
		harness.Contains(t, w.Model.Last().Text(), path, "look")
	}
}

func TestASummaryIsRetriedInPisEvents(t *testing.T) {
	t.Parallel()
	w, live := longSession(t)
	w.Must(live.Close())
	w.Model.SetScript(Replies(Fail(503, "busy"), Summary("A summary.")))
	var events []string
	for line := range strings.Lines(w.Expect(0, "-c", "--mode", "json", "/compact").Stdout) {
		events = append(events, gjson.Get(line, "[type,source,reason]").Raw)
	}
	harness.Contains(t, strings.Join(events, ""), `["compaction_start","manual"]["summarization_retry_scheduled"]`+
		`["summarization_retry_attempt_start","compaction","manual"]["summarization_retry_finished"]["compaction_end","manual"]`)
}

func TestAFailedCompactionDoesNotPutOffThoseOfASmallerModel(t *testing.T) {
	t.Parallel()
	w, live := longSession(t)
	large := *live.Session().Model()
	full := func(m config.Model) Reply { return Say("ok").WithUsage(Usage{Input: m.ContextWindow * 9 / 10}) }
	small := large
	small.ContextWindow /= 4
	w.Model.SetScript(Replies(full(large), Fail(400, "no"), Fail(400, "no"), Fail(400, "no"), full(small), Summary("A summary."), Say("ok")))
	live.Prompt("one")
	live.Prompt("two")
	harness.Contains(t, live.Told(), "compaction failed")
	w.Must(live.Session().SetModel(&small))
	live.Prompt("three")
	equal(t, "compactions", len(w.Entries("compaction")), 1)
}
