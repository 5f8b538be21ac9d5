package programs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const reviewAndVerify = `
	const verdicts = await pipeline(Array.from({length: args.items}, (_, i) => i),
		item => { phase("Review"); return agent("review " + item) },
		(review, item) => { phase("Verify"); return agent("verify " + item, {schema: {type: "object", properties: {ok: {type: "boolean"}}}}).then(v => v.ok && review) })
	return verdicts.filter((review, i) => review === "seen review " + i).length`

func workflow(script string, more args) modeltest.Reply {
	call := args{"meta": args{"name": "audit", "description": "test"}, "script": script}
	for name, value := range more {
		call[name] = value
	}
	return modeltest.Call("workflow", call)
}

// taskOf is the last line of a child's first message, or "" if the request is the lead's.
func taskOf(r *modeltest.Request) string {
	if r.HasTool("todo_write") {
		return ""
	}
	first := strings.TrimSpace(r.Of(modeltest.User)[0].Text)
	return first[strings.LastIndexByte(first, '\n')+1:]
}

func answer(task string) modeltest.Reply {
	switch {
	case strings.HasPrefix(task, "verify"):
		return modeltest.Call("structured_output", args{"ok": true})
	case strings.HasPrefix(task, "fail"):
		return modeltest.Fail(400, "refused")
	}
	return modeltest.Say("seen " + task)
}

func withChildren(lead modeltest.Script, child func(task string) modeltest.Reply) modeltest.Script {
	return func(r *modeltest.Request) modeltest.Reply {
		if task := taskOf(r); task != "" {
			return child(task)
		}
		return lead(r)
	}
}

func runID(w *harness.World) string { return w.Entries("pi-dsh/workflow")[0].Get("data.run").Str }

func finishedChildren(w *harness.World) (n int) {
	for _, e := range w.Entries("pi-dsh/workflow") {
		if e.Get("data.child").Exists() {
			n++
		}
	}
	return n
}

func TestItemsPassThroughReviewAndVerificationWhileThePhasesShow(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	w := harness.New(t, withChildren(inTurn(workflow(reviewAndVerify, args{"args": args{"items": 40}})), func(task string) modeltest.Reply {
		if task == "review 0" {
			return answer(task).After(release)
		}
		return answer(task)
	}))
	p := w.Start("--mode", "json", "-p", "go")
	// The other items are verified while the first is still under review.
	harness.Eventually(t, "live phases", func() bool {
		return strings.Contains(p.Stdout(), `● Review  39/40 done, 1 running\n● Verify  39/39 done`)
	})
	close(release)
	harness.Lacks(t, p.Wait().Stdout, "raise workflowMaxAgents")
	harness.Contains(t, results(w)[0], `"audit" (run `+runID(w)+") completed: 80 agents started.\n40")
	harness.Lacks(t, w.Model.Last().Text(), "seen review")
}

func TestHooksAndTheirErrors(t *testing.T) {
	t.Parallel()
	rows := []struct{ script, want string }{
		{`return [meta.name, args, typeof tools]`, `["audit",{"a":1},"undefined"]`},
		{`return await parallel([() => agent("a"), () => { throw new Error("mine") }, () => agent({task: "b"}), () => agent("fail")])`, `["seen a",null,"seen b",null]`},
		{`await agent("fail")`, "1 failed and gave null"},
		{`return await pipeline([1, 2], (v, item, i) => { if (i) throw new Error("mine"); return v + 1 }, (v, item, i) => [v, item, i])`, "1 item threw and became null (the first: Error: mine).\n[[2,1,0],null]"},
		{"\nawait parallel([() => agent('a', {model: 'no/such'})])", "Error: INVALID_ARGUMENT at line 2"},
		{`await pipeline([1], () => agent("a", {preset: "none"}))`, "Error: INVALID_ARGUMENT"},
		{`await agent("a", {colour: "x"})`, `unknown field "colour"`},
		{`await agent(7)`, "prompt cannot be of type number"},
		{`await agent(" ")`, "the prompt is empty"},
		{`await parallel([1])`, "parallel() takes functions"},
		{`try { await pipeline(Array(6).fill(0), v => v) } catch (e) { return e.code }`, `"ITEM_CAP"`},
		{`await parallel([() => parallel(Array(6).fill(() => 1))])`, "Error: ITEM_CAP"},
		{`await parallel([async () => { for (;;) await agent("a") }])`, "Error: AGENT_CAP at line 1"},
		{`for (;;) try { await agent("a") } catch {}`, "Error: AGENT_CAP"},
		{`for (let i = 0; i < 50; i++) try { await agent("a") } catch {}`, "caught AGENT_CAP"},
		{`await Promise.allSettled(Array.from({length: 5}, () => agent("a")))`, "4 agents started.\nThe script caught AGENT_CAP"},
		{`await parallel(["a", " "].map((task) => () => agent(task).catch(() => null)))`, "1 agent started.\nThe script caught INVALID_ARGUMENT, so some of its agents never ran: agent(): the prompt is empty."},
		{`await parallel(Array(6).fill(() => agent("a"))).catch(() => [])`, "caught ITEM_CAP"},
		{`await parallel(Array(5).fill(() => agent("a")))`, "Error: AGENT_CAP at line 1: one call may start 4 agents at most, and the script asks for more at once; split"},
		{"log('before')\nthrow new Error('mine')", "Logs so far:\nbefore"},
		{`return new Map()`, "Error: invalid-output"},
		{`return "x".repeat(60000)`, "all 60002 bytes are in"},
		{`await parallel([() => agent("a", {timeoutMs: 1}).then(() => agent("a", {requireStructured: true}))])`, "failed and gave null"},
	}
	var calls []modeltest.Reply
	for _, row := range rows {
		calls = append(calls, workflow(row.script, args{"args": args{"a": 1}}))
	}
	w := harness.New(t, withChildren(inTurn(append(calls, modeltest.Call("workflow", args{}), modeltest.Call("workflow", args{"resume_from": "wf-none"}))...), answer))
	w.Configure(`{"workflowMaxAgents": 4, "workflowMaxItemsPerCall": 5}`)
	w.Expect(0, "-p", "go")
	got := results(w)
	for i, row := range rows {
		if !strings.Contains(got[i], row.want) || len(got[i]) > 50_000 {
			t.Errorf("%s\ngave %.400s\nwant %s", row.script, got[i], row.want)
		}
	}
	harness.Contains(t, got[len(rows)], "give meta")
	harness.Contains(t, got[len(rows)+1], "no workflow run", runID(w))
}

func TestAScriptThatNeverWaitsIsStopped(t *testing.T) {
	t.Parallel()
	w := harness.New(t, inTurn(workflow("for (;;);", nil)))
	w.Configure(`{"workflowSyncTimeoutMs": 200}`)
	w.Expect(0, "-p", "go")
	harness.Contains(t, results(w)[0], "Error: SYNC_TIMEOUT")
}

func TestAScriptWaitsForChildrenThatItDidNotAwait(t *testing.T) {
	t.Parallel()
	w := harness.New(t, withChildren(inTurn(workflow(`const out = []; ["a"].forEach(async (item) => out.push(await agent(await agent(item)))); return out`, nil)), answer))
	w.Expect(0, "-p", "go")
	harness.Contains(t, results(w)[0], "completed: 2 agents started", `["seen seen a"]`)
}

func TestAFailureStopsLeftoverChildren(t *testing.T) {
	t.Parallel()
	slowStarted := make(chan struct{})
	w := harness.New(t, withChildren(inTurn(workflow(`agent("slow"); throw await agent("quick")`, nil)), func(task string) modeltest.Reply {
		if task == "slow" {
			close(slowStarted)
			return answer(task).Stall()
		}
		return answer(task).After(slowStarted)
	}))
	w.Expect(0, "-p", "go")
	harness.Contains(t, results(w)[0], "Error: ", "seen quick")
	catalog := w.Entries("pi-dsh/catalog")
	harness.Contains(t, catalog[len(catalog)-1].Raw, `"lastStatus":"killed"`)
}

func TestPrintModeWaitsForABackgroundWorkflow(t *testing.T) {
	t.Parallel()
	idle := make(chan struct{})
	w := harness.New(t, withChildren(func(r *modeltest.Request) modeltest.Reply {
		switch r.Step() {
		case 0:
			return workflow(`phase("Look"); log("one", {a: 1}); return await agent("a")`, args{"run_in_background": true})
		case 1:
			close(idle)
			return modeltest.Say("waiting")
		case 2:
			return modeltest.Call("job_output", args{"job_id": "workflow-1"})
		}
		return modeltest.Say("collected")
	}, func(task string) modeltest.Reply { return answer(task).After(idle) }))
	harness.Contains(t, w.Expect(0, "-p", "go").Stdout, "collected")
	got := results(w)
	harness.Contains(t, got[0], "job workflow-1", runID(w))
	harness.Contains(t, got[1], "[phase] Look\none {\"a\":1}", `"seen a"`, "[status: completed]")
}

func TestABackgroundWorkflowCanBeKilledAndFails(t *testing.T) {
	t.Parallel()
	w := harness.New(t, withChildren(func(r *modeltest.Request) modeltest.Reply {
		steps := []modeltest.Reply{
			workflow(`await agent("a")`, args{"run_in_background": true}),
			modeltest.Call("job_kill", args{"job_id": "workflow-1"}),
			workflow(`throw new Error("mine")`, args{"run_in_background": true}),
			modeltest.Call("job_output", args{"job_id": "workflow-2", "wait": true}),
			modeltest.Say("finished"),
		}
		return steps[min(r.Step(), len(steps)-1)]
	}, func(task string) modeltest.Reply { return answer(task).Stall() }))
	w.Expect(0, "-p", "go")
	harness.Contains(t, results(w)[1], "killed")
	harness.Contains(t, results(w)[3], "[status: failed", "mine")
	harness.Lacks(t, results(w)[3], "resume_from") // nothing was paid for
}

func TestClosingTheSessionDoesNotCompleteABackgroundWorkflow(t *testing.T) {
	t.Parallel()
	lead := inTurn(workflow(`return await parallel(Array(20).fill(() => agent("a")))`, args{"run_in_background": true}))
	w := harness.New(t, withChildren(lead, func(task string) modeltest.Reply { return answer(task).Stall() }))
	p := w.Start("-p", "go")
	harness.Eventually(t, "the lead to wait for eight children", func() bool { return w.Model.Count() == 10 })
	p.Signal(syscall.SIGTERM)
	p.Wait()
	harness.Contains(t, w.Expect(0, "-c", "-p", "/dsh").Stdout, "stopped, 0 agents finished; resume_from "+runID(w))
}

func TestPlanModeBindsAWorkflowsChildren(t *testing.T) {
	t.Parallel()
	lead := inTurn(workflow(`return await agent("change it")`, nil))
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch {
		case taskOf(r) == "":
			return lead(r)
		case r.Step() == 0:
			return modeltest.Call("write", args{"path": "made", "content": ""})
		}
		return modeltest.Say(r.Results()[0].Text)
	})
	w.Expect(0, "-p", "/plan look around")
	if got := results(w)[0]; !strings.Contains(got, "refused in plan mode") || w.Exists("made") {
		t.Errorf("got %s", got)
	}
}

func TestResumePaysOnlyForUnfinishedChildren(t *testing.T) {
	t.Parallel()
	const script = `return await parallel([0, 1, 1, 2, 3, 4].map(i => () => agent("item " + i)))`
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, withChildren(modeltest.Always(workflow(script, nil)), func(task string) modeltest.Reply {
				if task >= "item 3" {
					return answer(task).Stall()
				}
				return answer(task)
			}))
			p := w.Start("-p", "go")
			harness.Eventually(t, "four children to finish", func() bool { return finishedChildren(w) == 4 && w.Model.Count() == 7 })
			p.Signal(signal)
			p.Wait()
			id := runID(w)
			harness.Contains(t, w.Expect(0, "-c", "-p", "/dsh").Stdout, "4 agents finished; resume_from "+id)

			var paid atomic.Int32
			w.Model.SetScript(withChildren(inTurn(modeltest.Call("workflow", args{"resume_from": id})), func(task string) modeltest.Reply {
				paid.Add(1)
				return answer(task)
			}))
			w.Expect(0, "-c", "-p", "go on")
			harness.Contains(t, w.Model.Requests()[7].Text(), id)
			got := results(w)
			harness.Contains(t, got[len(got)-1], "2 agents started, 4 reused", `["seen item 0","seen item 1","seen item 1","seen item 2","seen item 3","seen item 4"]`)
			if paid.Load() != 2 {
				t.Errorf("paid for %d children, want 2", paid.Load())
			}
		})
	}
}

func TestASpentBudgetOrCapStopsTheRunAndLosesNothing(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		code, configuration string
		flags               []string
	}{
		{"BUDGET_SPENT", `{"maxActiveSubagents": 2}`, []string{"--budget-tokens", "300000"}},
		{"AGENT_CAP", `{"workflowMaxAgents": 10}`, nil},
	} {
		t.Run(tt.code, func(t *testing.T) {
			t.Parallel()
			var asked sync.Map
			child := func(task string) modeltest.Reply {
				if _, again := asked.LoadOrStore(task, true); again {
					t.Errorf("paid twice for %q", task)
				}
				return answer(task).WithUsage(modeltest.Usage{Input: 50_000})
			}
			w := harness.New(t, withChildren(inTurn(workflow(reviewAndVerify, args{"args": args{"items": 10}})), child))
			w.Configure(tt.configuration)
			w.Run(append(tt.flags, "-p", "go")...)
			harness.Contains(t, results(w)[0], "Error: "+tt.code, fmt.Sprintf("resume_from: %q", runID(w)))

			w.Model.SetScript(withChildren(inTurn(modeltest.Call("workflow", args{"resume_from": runID(w)})), child))
			w.Expect(0, "--budget-tokens", "9000000", "-c", "-p", "go on")
			harness.Contains(t, results(w)[1], "completed", "reused.\n10")
		})
	}
}

func TestTheUserHearsOfTheCapBeforeAnyChildHasAnswered(t *testing.T) {
	t.Parallel()
	w := harness.New(t, withChildren(inTurn(workflow(reviewAndVerify, args{"args": args{"items": 6}})), func(task string) modeltest.Reply { return answer(task).Stall() }))
	w.Configure(`{"workflowMaxAgents": 10}`)
	p := w.Start("-p", "go")
	harness.Eventually(t, "the warning", func() bool { return strings.Contains(p.Stderr(), "raise workflowMaxAgents") })
	p.Signal(syscall.SIGTERM)
	p.Wait()
}

func TestAStoredRunCanBeResumed(t *testing.T) {
	t.Parallel()
	stored, err := os.ReadFile("testdata/cut-short.jsonl")
	w := harness.New(t, withChildren(inTurn(modeltest.Call("workflow", args{"resume_from": "wf-stored"})), answer))
	w.Must(err)
	path := filepath.Join(w.Home, "stored.jsonl")
	w.Write(path, strings.ReplaceAll(string(stored), "/project", w.Workspace))
	w.Expect(0, "--session", path, "-p", "go on")
	harness.Contains(t, w.Model.Last().Text(), "1 agent started, 1 reused", `["kept","seen b"]`)
}
