package loop_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

type args = map[string]any

func bash(command string) Reply { return Call("bash", args{"command": command}) }

func submit(t *testing.T, live *harness.Live, text string, followUp bool) *agent.Receipt {
	t.Helper()
	receipt, err := live.Session().Submit(t.Context(), agent.Input{Content: llm.Text(text), FollowUp: followUp})
	if err != nil {
		t.Fatal(err)
	}
	return receipt
}

func await(w *harness.World, n int) {
	w.T.Helper()
	_, err := w.Model.Wait(w.T.Context(), n)
	w.Must(err)
}

func TestFixesAFailingTest(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(
		bash("sh test.sh"),
		Call("read", args{"path": "sum.sh"}),
		Call("edit", args{"path": "sum.sh", "edits": []args{{"oldText": "-", "newText": "+"}}}).Call("bash", args{"command": "sh test.sh"}),
		Say("Fixed."),
	))
	w.Write("sum.sh", "echo $(($1 - $2))\n")
	w.Write("test.sh", `[ "$(sh sum.sh 2 3)" = 5 ] && echo PASS`)
	w.Sh("git init -q && git add . && git commit -qm start")
	if exit := w.Expect(0, "-p", "--quiet", "fix the test"); exit.Stdout != "Fixed.\n" || exit.Stderr != "" {
		t.Errorf("stdout %q, stderr %q", exit.Stdout, exit.Stderr)
	}
	harness.Contains(t, w.Model.Requests()[1].Results()[0].Text, "[exit code: 1]")
	harness.Contains(t, w.Model.Last().Results()[1].Text, "PASS")
	if status := w.Sh("git status --porcelain"); status != "M sum.sh" {
		t.Errorf("the workspace holds: %s", status)
	}
}

func TestCallsOverlapAndAreStoredInOrder(t *testing.T) {
	t.Parallel()
	// The first call can end only once the second has run.
	w := harness.New(t, Replies(bash("until [ -e b ]; do sleep 0.01; done; echo first").Call("bash", args{"command": "touch b; echo second"}), Say("ok")))
	w.Open(roster.Options{}).Prompt("go")
	var stored []string
	for _, e := range w.Entries("message") {
		if e.Get("message.role").Str == "toolResult" {
			stored = append(stored, strings.TrimSpace(e.Get("message.content.0.text").Str))
		}
	}
	if !slices.Equal(stored, []string{"first", "second"}) {
		t.Errorf("stored %q", stored)
	}
}

func TestSteeringComesAtTheNextStepAndFollowUpsAfterTheAnswer(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	w := harness.New(t, Replies(bash("true").After(release), Say("first answer"), Say("second answer")))
	live := w.Open(roster.Options{})
	live.Type("start")
	await(w, 1)
	submit(t, live, "later", true)
	submit(t, live, "now", false)
	close(release)
	live.Settle()
	requests := w.Model.Requests()
	if got := []string{requests[1].Last().Text, requests[2].Last().Text}; !slices.Equal(got, []string{"now", "later"}) {
		t.Errorf("the requests ended in %q", got)
	}
	if runs := len(live.Events(agent.Settled)); runs != 1 {
		t.Errorf("%d runs, want one", runs)
	}
}

func TestAbortAnswersEveryCallAndKeepsTheQueue(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(bash("touch started; sleep 600").Call("write", args{"path": "never", "content": "x"}), Say("ok")))
	live := w.Open(roster.Options{})
	live.Type("start")
	harness.Eventually(t, "the command", func() bool { return w.Exists("started") })
	receipt := submit(t, live, "queued", false)
	live.Session().Abort()
	if outcome := live.Settle(); outcome.Status != agent.Aborted {
		t.Fatalf("outcome = %+v", outcome)
	}
	if back := live.Session().TakeBack(); len(back) != 1 || back[0].Typed.Text() != "queued" {
		t.Errorf("took back %v", back)
	}
	if _, err := receipt.Stored(t.Context()); !errors.Is(err, agent.ErrWithdrawn) {
		t.Errorf("receipt = %v", err)
	}
	live.Prompt("again")
	harness.Contains(t, w.Model.Last().Of(ToolResult)[1].Text, "before it started")
	if w.Exists("never") {
		t.Error("a call ran after the abort")
	}
}

func TestNoInputIsLostOrDoubledAroundGoingIdle(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")))
	live := w.Open(roster.Options{})
	var senders sync.WaitGroup
	for sender := range 4 {
		senders.Go(func() {
			for n := range 15 {
				if _, err := submit(t, live, fmt.Sprintf("<%d.%d>", sender, n), n%2 == 0).Stored(t.Context()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	senders.Wait()
	live.Settle()
	for i := range 60 {
		if seen := strings.Count(w.Model.Last().Text(), fmt.Sprintf("<%d.%d>", i/15, i%15)); seen != 1 {
			t.Errorf("input %d was seen %d times", i, seen)
		}
	}
}

func TestAFailingHookLosesNoInput(t *testing.T) {
	t.Parallel()
	w := harness.New(t, nil)
	w.Write(w.AgentDir+"/settings.json", strings.Replace(w.Read(w.AgentDir+"/settings.json"), "{", `{"steeringMode":"all",`, 1))
	live := w.Open(roster.Options{})
	entered := make(chan struct{})
	live.Session().Install(&agent.Pack{Name: "faulty", Hooks: agent.Hooks{BeforeRun: func(ctx context.Context, _ *agent.Run) error {
		close(entered)
		<-ctx.Done()
		return ctx.Err()
	}}})
	first := submit(t, live, "one", false)
	<-entered
	live.Session().Abort()
	live.Settle()
	if n := len(live.Session().Queued()); n != 1 {
		t.Fatalf("%d inputs wait after a stop before the run", n)
	}

	live.Session().Install(&agent.Pack{Name: "faulty", Hooks: agent.Hooks{BeforeStore: func(context.Context, *llm.Message) error { panic("storing") }}})
	for _, receipt := range []*agent.Receipt{first, submit(t, live, "two", false)} {
		if entry, err := receipt.Stored(t.Context()); entry == nil || err != nil {
			t.Errorf("stored as %v: %v", entry, err)
		}
	}
	harness.Contains(t, fmt.Sprint(live.Settle().Err), "internal error: storing")
}

func TestBadCallsGetAnErrorThatSaysWhatToDo(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(
		Call("bash", `{"command":"touch ran; ec`).Call("teleport", args{}).Call("bash", args{}).Call("read", args{"path": "a.txt", "limit": "1", "offset": nil}).
			Call("bash", `{"command":"true","Command":"touch ran"}`),
		Say("ok"),
	))
	w.Write("a.txt", "one\ntwo\n")
	w.Open(roster.Options{}).Prompt("go")
	results := w.Model.Last().Results()
	harness.Contains(t, results[0].Text, "Error: nothing was run")
	harness.Contains(t, results[1].Text, `Error: there is no tool named "teleport"`, "bash")
	harness.Contains(t, results[2].Text, "Error: invalid arguments", "command")
	harness.Contains(t, results[4].Text, `write "command", not "Command"`)
	if !strings.HasPrefix(results[3].Text, "one\n") || strings.Contains(results[3].Text, "two") || w.Exists("ran") {
		t.Errorf("a quoted number and a null gave %q", results[3].Text)
	}
}

func TestFaultyPacksCostOneCall(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("crash", args{}).Call("bash", args{"command": "touch ran"}).Call("ls", args{}), Say("ok")))
	live := w.Open(roster.Options{})
	live.Session().Subscribe(func(agent.Event) { panic("listener") })
	live.Session().Install(&agent.Pack{
		Name:  "faulty",
		Tools: []*agent.Tool{agent.NewTool("crash", "", agent.Harmless, func(context.Context, *agent.Call, struct{}) (string, error) { panic("tool") })},
		Hooks: agent.Hooks{Gate: func(_ context.Context, call *agent.Call) error {
			if call.Name == "bash" {
				panic("gate")
			}
			return nil
		}, AroundCall: func(ctx context.Context, call *agent.Call, next func(context.Context) agent.Result) agent.Result {
			if call.Name == "ls" {
				panic("wrapper")
			}
			return next(ctx)
		}, AfterRun: func(*agent.Run, agent.Outcome) { panic("afterwards") }},
	})
	live.Prompt("go")
	harness.Contains(t, w.Model.Last().Text()+live.Told(), "internal error: tool", "internal error: gate", "internal error: wrapper", "internal error: afterwards")
	if w.Exists("ran") || len(live.Events(agent.ToolEnd)) != 3 {
		t.Error("a gate that failed did not deny, or a listener was starved")
	}
}

func TestAPackThatCannotStartDoesNotKeepTheRestFromStarting(t *testing.T) {
	t.Parallel()
	a := agent.New(agent.Options{Log: session.New(session.Options{})})
	defer a.Close()
	started := false
	a.Install(&agent.Pack{Name: "faulty", Start: func(context.Context) error { return errors.New("broken") }},
		&agent.Pack{Name: "gate", Start: func(context.Context) error { started = true; return nil }})
	if err := a.Start(t.Context()); err == nil || !started {
		t.Errorf("Start = %v, and the later pack started: %v", err, started)
	}
}

func TestASlowListenerGetsAllOfTheText(t *testing.T) {
	t.Parallel()
	reply := strings.Repeat("é0123456789", 200)
	w := harness.New(t, Replies(Say(reply).Paced(3, 0)))
	live := w.Open(roster.Options{})
	release, heard, deltas := make(chan struct{}), "", 0
	slow := live.Session().Subscribe(func(e agent.Event) {
		if <-release; e.Delta.Type == llm.TextDelta {
			heard, deltas = heard+e.Delta.Text, deltas+1
		}
	})
	live.Prompt("go")
	close(release)
	slow.Close()
	if heard != reply || deltas > 10 {
		t.Errorf("heard %d bytes of %d, in %d deltas", len(heard), len(reply), deltas)
	}
}

func TestAWaitForARetryCanBeCancelled(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Fail(429, "slow down").RetryAfter(4*time.Minute)))
	live := w.Open(roster.Options{})
	live.Type("go")
	harness.Eventually(t, "the wait", func() bool { return len(live.Events(agent.RetryStart)) > 0 })
	if delay := live.Events(agent.RetryStart)[0].Retry.Delay; delay != 4*time.Minute {
		t.Errorf("the wait is %s", delay)
	}
	live.Session().Abort()
	if outcome := live.Settle(); outcome.Status != agent.Aborted {
		t.Errorf("outcome = %+v", outcome)
	}
}

func TestAReplyCutAtTheOutputLimitIsNoSuccess(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Say("The answer is").Ending(FinishLength)))
	harness.Contains(t, w.Expect(1, "-p", "go").Stderr, "output limit")
}

func TestCommandsThatNeedNoDialogWorkInPrintMode(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("a reply")))
	w.Write(w.AgentDir+"/prompts/copy.md", "my own template")
	exit := w.Expect(0, "-p", "one", "/export first.jsonl", "/new", "/model scripted/"+OtherModelID, "/thinking off", "/reload", "/model", "/copy", "/resume first.jsonl", "/clone", "two")
	harness.Contains(t, exit.Stdout, "Exported to "+w.Path("first.jsonl"), "scripted/"+OtherModelID+"\n")
	requests := w.Model.Requests()
	if len(requests) != 3 {
		t.Fatalf("%d requests", len(requests))
	}
	harness.Contains(t, string(requests[1].Body), `"model":"`+OtherModelID+`"`)
	if got := []string{requests[1].Messages[0].Text, requests[2].Messages[0].Text}; !slices.Equal(got, []string{"my own template", "one"}) {
		t.Errorf("the conversations began with %q", got)
	}
	harness.Lacks(t, w.Read("first.jsonl"), `"text":"two"`)
	harness.Contains(t, w.Expect(2, "-p", "/login").Stderr, "needs the terminal interface")
	harness.Contains(t, w.Expect(2, "-p", "/thinking hard").Stderr, "hard")
}

func TestRewindForkAndNew(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Summary("a reply")))
	live := w.Open(roster.Options{})
	live.Prompt("one")
	live.Prompt("two")
	move := roster.Navigation{Target: live.Session().Log().LastUserEntry(), Summarise: true}
	w.Must(live.Session().Navigate(t.Context(), &move))
	harness.Contains(t, w.Model.Last().Text(), "two")
	live.Prompt("three")
	harness.Contains(t, w.Model.Last().Text()+move.EditorText, "one", "another branch", "three", "two")
	harness.Lacks(t, w.Model.Last().Text(), "two")

	w.Must(live.Fork(t.Context(), live.Session().Log().LastUserEntry(), false))
	live.Prompt("four")
	harness.Contains(t, w.Model.Last().Text(), "one", "four")
	harness.Lacks(t, w.Model.Last().Text(), "three")

	w.Must(live.NewSession(t.Context(), ""))
	live.Prompt("five")
	w.Must(live.Resume(t.Context(), w.Sessions()[0]))
	live.Prompt("six")
	harness.Contains(t, w.Model.Last().Text(), "three", "six")
	harness.Lacks(t, w.Model.Last().Text(), "four", "five")
}

func TestACallThatWouldIgnoreAnArgumentChangesNothing(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(
		Call("read", args{"path": "a", "encoding": "utf-8"}),
		Call("write", args{"path": "a", "content": "two\n", "append": true}),
		Call("write", args{"path": "a", "content": "two\n", "overwrite": false}),
		Call("edit", args{"path": "a", "edits": []args{{"oldText": "one", "newText": "", "file": "b"}}}),
		Call("bash", args{"command": "rm a", "cwd": "build"}),
		Call("run_code", args{"code": `await tools.write({path: "a", content: "two"}, {append: true})`}),
		Call("run_code", args{"code": `async () => tools.write({path: "c", content: ""})`}),
		Call("write", args{"path": "b", "content": "", "append": false, "explanation": "It is needed."}),
		Say("Done.")))
	w.Write("a", "one\n")
	w.Expect(0, "-p", "go")
	if w.Read("a") != "one\n" || !w.Exists("b") {
		t.Errorf("a holds %q, and b exists: %v", w.Read("a"), w.Exists("b"))
	}
	harness.Contains(t, w.Model.Last().Text(), `no argument "append"`, `no argument "cwd"`, "workdir", "takes one object", "no tool was called",
		`no argument "overwrite"`, `an item of edits has no argument "file"; it takes ["oldText"`)
}

func TestACallThatWouldIgnoreAnArgumentGivesNoMisleadingResult(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(
		Call("grep", args{"pattern": "ONE", "case_insensitive": true}).
			Call("grep", args{"pattern": "ONE", "case_sensitive": false}).
			Call("todo_write", args{"todos": []args{}, "merge": true}).
			Call("subagent", args{"task": "Fix it.", "context": "Leave the tests alone."}).
			Call("grep", args{"pattern": "one", "output_mode": "content", "-n": true, "-i": false}).
			Call("job_list", args{"random_string": "x"}),
		Say("Done.")))
	w.Write("a", "one\n")
	w.Expect(0, "-p", "go")
	results := w.Model.Last().Results()
	for i, want := range []string{"ignoreCase", "ignoreCase", `no argument "merge"`, `no argument "context"`, "a:1: one", "No jobs"} {
		harness.Contains(t, results[i].Text, want)
	}
}

func TestACommandThatRemovesFilesWaitsForTheCallsBeforeIt(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(
		Call("bash", args{"command": "seq 3000000 | tail -1; cp a backup"}).Call("bash", args{"command": "rm a"}),
		Say("Done.")))
	w.Write("a", "one\n")
	w.Expect(0, "-p", "go")
	if w.Exists("a") || !w.Exists("backup") {
		t.Errorf("a exists: %v, and its backup: %v", w.Exists("a"), w.Exists("backup"))
	}
}

func TestOneRefusalNamesEveryWrongArgument(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(
		Call("grep", args{"pattern": "one", "include": "*.go", "head_limit": 5, "-i": true}).
			Call("read", args{"file_path": "a", "start_line": 2}).
			Call("edit", args{"path": "a", "dry_run": true, "edits": []args{{"oldText": "one", "newText": "", "replace_all": true}}}).
			Call("terminal_open", args{"command": "make"}),
		Say("Done.")))
	w.Expect(0, "-p", "go")
	for i, want := range [][]string{
		{`"include"`, `"head_limit"`, `"-i"`, "ignoreCase"},
		{`"file_path"`, `"start_line"`, `"offset"`},
		{`"dry_run"`, `"replace_all"`, `"replaceAll"`},
		{`"command"`, "Its arguments"},
	} {
		harness.Contains(t, w.Model.Last().Results()[i].Text, want...)
	}
}

func TestAnArgumentThatAsksForNothingMoreIsIgnored(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(
		Call("read", args{"path": "a", "file_path": "a"}).
			Call("grep", args{"pattern": "one", "lineNumbers": true, "outputMode": "content"}).
			Call("edit", args{"path": "a", "edits": []args{{"oldText": "one", "newText": "two", "path": "a", "newText_2": "two", "id": 1, "requireUnique": true}}}).
			Call("write", args{"path": "b/c", "content": "new", "overwrite": true, "encoding": "utf-8", "create_dirs": true}).
			Call("ls", args{"all": true}),
		Say("Done.")))
	w.Write("a", "one")
	w.Expect(0, "-p", "go")
	harness.Lacks(t, w.Model.Last().Text(), "Error:")
	harness.Contains(t, w.Read("a")+w.Read("b/c"), "twonew")
}
