package agents_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func TestPrintModeWaitsForChildren(t *testing.T) {
	t.Parallel()
	leadIsDone := make(chan struct{})
	w := harness.New(t, func(r *model.Request) model.Reply {
		switch {
		case isChild(r):
			return steps(model.Call("write", args{"path": "made.txt", "content": "by the child"}).After(leadIsDone), model.Say("file made"))(r)
		case r.Step() == 0:
			return model.Call("subagent", args{"task": "make a file"})
		case r.Contains("file made"):
			return model.Say("the child reported")
		}
		close(leadIsDone)
		return model.Say("waiting")
	})
	harness.Contains(t, w.Expect(0, "--no-session", "-p", "delegate").Stdout, "the child reported")
	harness.Contains(t, w.Read("made.txt"), "by the child")
	if w.Exists(w.StateDir + "/children") {
		t.Error("a session that is not saved left its child's session behind")
	}
}

func TestResultsReachABusyParentOnceAndCanBeFetchedAgain(t *testing.T) {
	t.Parallel()
	release, busy := make(chan struct{}), make(chan struct{})
	script := obey(func(r *model.Request) model.Reply { return model.Say("answer to " + r.Messages[0].Text).After(release) })
	l := newLead(t, "", nil)
	l.w.Model.SetScript(func(r *model.Request) model.Reply {
		if r.Last().Text == "think hard" {
			close(release)
			return model.Call("ls", args{}).After(busy)
		}
		return script(r)
	})
	var ids []string
	for _, task := range []string{"one", "two", "three"} {
		ids = append(ids, l.start("subagent", args{"task": task}))
	}
	harness.Contains(t, l.Status(), "3 agents")
	l.Type("think hard")
	harness.Eventually(t, "the children's end", func() bool { return len(l.Session().Tree().Outstanding()) == 0 })
	before := l.w.Model.Count()
	close(busy)
	l.Settle()
	once(t, l.w.Model.Requests()[before].Text(), "answer to one", "answer to two", "answer to three")
	l.restart()
	once(t, l.heard(), "answer to one", "answer to two", "answer to three")
	harness.Contains(t, l.wait(ids[1]), "[completed]\nanswer to two")
}

func TestALongResultIsWholeAfterARestart(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("é", 9000) + " THE END"
	l := newLead(t, "", model.Always(model.Say(long)))
	id := l.start("subagent", args{"task": "talk"})
	heard := l.heard()
	harness.Contains(t, heard, strings.Repeat("é", 7900), "cut short; all of it is in "+l.record(id).ResultFile)
	harness.Lacks(t, heard, "THE END")
	l.restart()
	harness.Contains(t, l.wait(id), long)
}

func TestAChildHasFewerTools(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", model.Always(model.Say("done")))
	l.run(args{"task": "look"})
	child := lastRequest(l.w, isChild)
	got := child.ToolNames()
	slices.Sort(got)
	if want := strings.Fields("bash edit find grep list_agents ls read read_image send_message structured_output write"); !slices.Equal(got, want) {
		t.Errorf("tools = %v, want %v", got, want)
	}
	harness.Lacks(t, string(child.Body), "run_in_background", "sandbox_permissions", "deliver_as", "do [")
}

func TestTheDeclarationsAreSmall(t *testing.T) {
	t.Parallel()
	size := 0
	for _, p := range newLead(t, "", nil).Session().Packs() {
		for _, tool := range p.Tools {
			if p.Name == "subagent" || p.Name == "team" {
				size += len(tool.Name) + len(tool.Description) + len(tool.Schema)
			}
		}
	}
	if size == 0 || size > 5000 {
		t.Errorf("the delegation tools take %d bytes of every request", size)
	}
}

func TestChoosingAModelAndPreset(t *testing.T) {
	t.Parallel()
	l := newLead(t, `{"subagentModels":["scripted/other"],"subagentPresets":{
		"scout":{"description":"Only looks","systemAppend":"Speak like a scout.","tools":["read"],"model":"scripted/other","thinkingLevel":"low"},
		"dear":{"model":"scripted/model"}}}`, model.Always(model.Say("done")))
	harness.Contains(t, l.run(args{"task": "inherit"}), "[completed]")
	if got := lastRequest(l.w, hasTask("inherit")).Model; got != model.ModelID {
		t.Errorf("an inherited model is %s", got)
	}
	l.run(args{"task": "scout", "preset": "scout", "thinking_level": "high"})
	scout := lastRequest(l.w, hasTask("scout"))
	harness.Contains(t, scout.System, "Speak like a scout.")
	if scout.Model != model.OtherModelID || scout.Get("reasoning_effort").Str != "high" || scout.HasTool("bash") || !scout.HasTool("read") {
		t.Errorf("the scout got %s, %s, %v", scout.Model, scout.Get("reasoning_effort"), scout.ToolNames())
	}
	harness.Contains(t, string(lastRequest(l.w, isLead).Body), "preset scout: Only looks")
	if got := l.call("list_subagent_models", nil); got != "scripted/other" {
		t.Errorf("models = %q", got)
	}
	for want, with := range map[string]args{
		"scripted/model is not allowed": {"preset": "dear"},
		"several providers":             {"model": "other"},
		"no usable model":               {"model": "scripted/oth"},
		"has: dear, scout":              {"preset": "scoot"},
		"is not a folder":               {"cwd": "missing"},
		`want "object"`:                 {"output_schema": "{"},
		"timeout must be":               {"timeout_ms": -1},
		"there is no runner":            {"runner": "big"},
	} {
		with["task"] = "refused"
		harness.Contains(t, l.call("subagent", with), "Error: ", want)
	}
	harness.Contains(t, l.call("subagent_fork", args{"task": "refused", "preset": "scout"}), "takes no preset")
	if n := len(l.Session().Tree().List()); n != 2 {
		t.Errorf("refused calls left %d records, want 2", n)
	}
}

func TestAForkSharesItsParentsPrefix(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", model.Always(model.Say("forked")))
	l.Prompt("remember the word heron")
	l.wait(l.start("subagent_fork", args{"task": "go on"}))
	fork := lastRequest(l.w, isChild)
	parent := l.w.Model.Requests()[1]
	if fork.System != parent.System {
		t.Errorf("the system prompts differ:\n%s\n---\n%s", fork.System, parent.System)
	}
	seed := fork.Messages[:len(fork.Messages)-1]
	for i, m := range seed {
		if m.Raw != parent.Messages[i].Raw {
			t.Errorf("message %d is %s, want %s", i, m.Raw, parent.Messages[i].Raw)
		}
	}
	shared := 0
	for fork.Tools[shared].Raw == parent.Tools[shared].Raw {
		shared++
	}
	for _, tool := range fork.Tools[shared:] {
		if tool.Raw == parent.Tools[shared].Raw {
			t.Errorf("%s could have continued the shared prefix", tool.Name)
		}
	}
	if shared == 0 {
		t.Error("no tool is shared")
	}
	harness.Contains(t, fork.Text(), "heron", "You are a subagent", "go on")
	harness.Lacks(t, fork.Text(), "subagent_fork")
}

func TestStructuredResults(t *testing.T) {
	t.Parallel()
	give := func(result args) model.Reply { return model.Call("structured_output", result) }
	l := newLead(t, "", byTask(map[string]model.Script{
		"count": steps(give(args{"n": "many"}), give(args{"n": 2}).Call("structured_output", args{"n": 4}), give(args{"n": 3}).Call("structured_output", args{"n": 3})),
		"list":  steps(give(args{"result": []int{1, 2}})),
		"free":  steps(give(args{"verdict": "accept", "evidence": args{"ran": true}})),
		"prose": steps(model.Say("three")),
	}))
	schema := `{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`
	id := l.start("subagent", args{"task": "count", "output_schema": schema, "require_structured": true})
	harness.Contains(t, l.wait(id), "[completed]", `Structured result: {"n":3}`)
	harness.Contains(t, l.call("send_message", args{"agent_id": id, "message": "more"}), "NOT_RESUMABLE", "final")
	harness.Contains(t, l.run(args{"task": "list", "output_schema": args{"type": "array"}}), "Structured result: [1,2]")
	harness.Contains(t, l.run(args{"task": "free"}), `"verdict":"accept"`, `"ran":true`)
	harness.Contains(t, l.run(args{"task": "prose", "output_schema": schema, "require_structured": true}), "[failed]", "without calling structured_output", "three")
}

func TestAResultWaitsForAMessageThatCameMeanwhile(t *testing.T) {
	t.Parallel()
	for _, delivery := range []string{"steer", "followUp"} {
		sent := make(chan struct{})
		give := func(verdict string) model.Reply { return model.Call("structured_output", args{"verdict": verdict}) }
		l := newLead(t, "", steps(give("stale").After(sent), give("heeded"), model.Say("too late")))
		id := l.start("subagent", args{"task": "review"})
		lastRequest(l.w, isChild)
		l.call("send_message", args{"agent_id": id, "message": "the other file too", "deliver_as": delivery})
		close(sent)
		harness.Contains(t, l.wait(id), `Structured result: {"verdict":"heeded"}`)
		harness.Contains(t, lastRequest(l.w, isChild).Text(), "the other file too")
	}
}

func TestAnEmptyResultIsNoAnswer(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", byTask(map[string]model.Script{
		"mute":  steps(model.Call("structured_output", args{})),
		"tardy": steps(model.Call("structured_output", args{"summary": " ", "result": nil}), model.Call("structured_output", args{"result": []int{}})),
	}))
	harness.Contains(t, l.run(args{"task": "mute"}), "[failed]", "result was empty")
	harness.Contains(t, l.run(args{"task": "tardy"}), "[completed]", `{"result":[]}`)
}

func TestAParentIsToldTheTruthOfAFailure(t *testing.T) {
	t.Parallel()
	partial := model.Say("all done!").Call("ls", args{})
	l := newLead(t, "", byTask(map[string]model.Script{
		"break": steps(partial, model.Fail(400, "no such thing")),
		"long":  steps(model.Say("half a thou").Ending(model.FinishLength)),
		"slow":  steps(hang()),
		"mute":  steps(model.Say(" ")),
	}))
	harness.Contains(t, l.run(args{"task": "break"}), "[failed]", "no such thing", "not a final answer:\nall done!")
	harness.Contains(t, l.run(args{"task": "long"}), "[failed]", "cut off")
	harness.Contains(t, l.run(args{"task": "slow", "timeout_ms": 50}), "[killed/timeout]", "send_message resumes it")
	harness.Contains(t, l.run(args{"task": "mute"}), "[failed]", "gave no answer")
}

func TestWaitingAndInterrupting(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", func(r *model.Request) model.Reply {
		if r.Contains("second") {
			return model.Say("resumed with both")
		}
		return steps(model.Call("ls", args{"path": "."}), hang())(r)
	})
	harness.Contains(t, l.call("wait_agent", nil), "noProgress")
	id := l.start("subagent", args{"task": "dawdle", "label": "slow one"})
	lastRequest(l.w, func(r *model.Request) bool { return isChild(r) && r.Step() == 1 })
	harness.Contains(t, l.call("wait_agent", args{"agent_id": id, "timeout_ms": 10}), "timeout")
	harness.Contains(t, l.call("agent_status", args{"agent_id": id}), "[spawn] live depth=1", "— slow one", "turns: 1", "tool calls: 1", "ls .", "spent: $")

	l.Type(callsIn(model.Call("wait_agent", args{"agent_id": id})))
	harness.Eventually(t, "the wait", func() bool { return len(l.Events(agent.ToolStart)) > len(l.Events(agent.ToolEnd)) })
	l.Session().Abort()
	if outcome, _ := l.Session().Wait(t.Context()); outcome.Status != agent.Aborted || l.record(id).State() != "live" {
		t.Fatalf("aborting the wait gave %+v, and the child is %s", outcome, l.record(id).State())
	}

	harness.Contains(t, l.call("send_message", args{"agent_id": id, "message": "first"}), "m-1")
	harness.Contains(t, l.call("interrupt_agent", args{"agent_id": id}), "killed/interrupted")
	harness.Contains(t, l.call("interrupt_agent", args{"agent_id": id}), "Error: ", "not live")
	harness.Contains(t, l.wait(id), "It had not read 1 message.")
	l.restart()
	harness.Contains(t, l.call("send_message", args{"agent_id": id, "message": "second"}), "m-2", "resumed")
	harness.Contains(t, l.wait(id), "[completed]\nresumed with both")
	once(t, lastRequest(l.w, isChild).Text(), "dawdle", "first", "second")
	once(t, l.heard(), "ended [killed/interrupted]", "ended [completed]")

	l.w.Must(os.Remove(l.record(id).SessionFile))
	harness.Contains(t, l.call("send_message", args{"agent_id": id, "message": "third"}), "NOT_RESUMABLE")
}

func TestSteeringComesAtTheNextStepAndAFollowUpAfterTheAnswer(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	l := newLead(t, "", steps(model.Call("ls", args{}).After(release), model.Say("first answer"), model.Say("second answer")))
	id := l.start("subagent", args{"task": "work"})
	lastRequest(l.w, isChild)
	l.call("send_message", args{"agent_id": id, "message": "afterwards", "deliver_as": "followUp"})
	l.call("send_message", args{"agent_id": id, "message": "right now"})
	close(release)
	harness.Contains(t, l.wait(id), "first answer\n\nsecond answer")
	second := lastRequest(l.w, func(r *model.Request) bool { return isChild(r) && r.Step() == 1 })
	harness.Contains(t, second.Text(), "from agent lead", "right now")
	harness.Lacks(t, second.Text(), "afterwards")
	harness.Contains(t, lastRequest(l.w, isChild).Last().Text, "afterwards")
}

func TestRunawayDelegationIsBoundedShownAndCounted(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	each := model.Usage{Input: 1000, Output: 10}
	l := newLead(t, `{"maxSubagentDepth":3,"maxActiveSubagents":4}`, func(r *model.Request) model.Reply {
		if r.Step() == 0 && strings.Contains(string(r.Body), "delegate to subagents") {
			return model.Call("subagent", args{"task": "breed"}).Call("subagent", args{"task": "breed"}).WithUsage(each)
		}
		return model.Say("bred").After(release).WithUsage(each)
	})
	top := l.start("subagent", args{"task": "breed"})
	lastRequest(l.w, func(r *model.Request) bool { return r.Contains("ACTIVATION_LIMIT_REACHED") })
	harness.Contains(t, l.call("subagent", args{"task": "breed"}), "ACTIVATION_LIMIT_REACHED")
	harness.Contains(t, l.Status(), "4 agents")
	close(release)
	l.Settle()

	all := l.Session().Tree().List()
	shown, listed := l.Type("/agents"), l.call("list_agents", args{"scope": "descendants"})
	for _, r := range all {
		if r.Depth > 3 || r.State() != "completed" {
			t.Errorf("%s is %s at depth %d", r.ID, r.State(), r.Depth)
		}
		harness.Contains(t, shown, r.ID+"  ($")
		harness.Contains(t, listed, fmt.Sprintf("%s [spawn] completed depth=%d parent=%s", r.ID, r.Depth, r.ParentID))
	}
	requests := len(slices.DeleteFunc(l.w.Model.Requests(), isLead))
	if got := l.record(top).Tokens; got != requests*1010 {
		t.Errorf("the top child's total is %d tokens, want those of all %d requests below the lead", got, requests)
	}
	charged := 0
	for _, e := range l.w.Entries("usage") {
		charged += int(e.Get("usage.input").Int())
	}
	if charged != requests*1000 {
		t.Errorf("the lead was charged %d tokens for %d requests", charged, requests)
	}
	once(t, l.heard(), " ended [")
}

func TestStoppingAChildStopsThoseBelowIt(t *testing.T) {
	t.Parallel()
	l := newLead(t, `{"maxSubagentDepth":2}`, byTask(map[string]model.Script{
		"middle": steps(model.Call("subagent", args{"task": "bottom"}), model.Say("waiting")),
		"bottom": steps(model.Call("send_message", args{"agent_id": "lead", "message": "hello from below"}), hang()),
	}))
	id := l.start("subagent", args{"task": "middle"})
	lastRequest(l.w, func(r *model.Request) bool { return hasTask("bottom")(r) && r.Step() == 1 })
	bottom := l.Session().Tree().List()[1].ID
	harness.Contains(t, l.call("send_message", args{"agent_id": bottom, "message": "hi"}), "out of reach")
	l.call("interrupt_agent", args{"agent_id": id})
	once(t, l.heard(), "hello from below", "stopped with it: "+bottom)
	l.call("send_message", args{"agent_id": id, "message": "go on"})
	l.wait(id)
	once(t, lastRequest(l.w, hasTask("middle")).Text(), "Agent "+bottom+" (bottom) ended [killed/interrupted]")
}

func TestChildrenSpendTheLeadsBudget(t *testing.T) {
	t.Parallel()
	w := harness.New(t, obey(model.Always(model.Call("ls", args{}).WithUsage(model.Usage{Input: 50_000}))))
	w.Expect(api.ExitBudgetSpent, "--budget-tokens", "200000", "-p", callsIn(model.Call("subagent", args{"task": "spin"})))
	if n := len(slices.DeleteFunc(w.Model.Requests(), isLead)); n == 0 || n > 4 {
		t.Errorf("the child made %d requests", n)
	}
}

func TestPlanModeBindsChildren(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	l := newLead(t, "", echoResults(model.Call("write", args{"path": "a", "content": "x"}), bash("echo x > b")))
	makeRepository(l.w)
	l.Type("/plan")
	harness.Contains(t, l.run(args{"task": "change things"}), "refused in plan mode", "Read-only file system")
	harness.Contains(t, l.call("subagent", args{"task": "x", "isolation": "worktree"}), "Error: ")
	if l.w.Exists("a") || l.w.Exists("b") {
		t.Error("a child wrote in plan mode")
	}
}

func TestAChildsFolderNeverWidensTheSandbox(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	l := newLead(t, `{"sandboxMode":"workspace-write"}`, echoResults(model.Call("write", args{"path": "a", "content": "x"}), bash("pwd; echo x > b")))
	outside := l.w.Home + "/outside"
	l.w.Write(outside+"/keep", "")
	harness.Contains(t, l.run(args{"task": "write", "cwd": outside}), "FS_SANDBOX_DENIED", outside+"\n")
	if l.w.Exists(outside+"/a") || l.w.Exists(outside+"/b") {
		t.Error("a child wrote outside the workspace")
	}
}

func TestAChildAsksTheUserUnderItsName(t *testing.T) {
	t.Parallel()
	l := newLead(t, `{"sandboxRunnerCommand":["/no/such/runner"]}`, echoResults(bash("echo ran anyway")))
	asked := make(chan api.Question, 1)
	l.Session().SetAsker(harness.AskFunc(func(_ context.Context, q api.Question) (api.Answer, error) {
		asked <- q
		return api.Answer{OK: true}, nil
	}))
	l.Type("/plan")
	harness.Contains(t, l.run(args{"task": "look", "label": "scout"}), "ran anyway")
	select {
	case q := <-asked:
		harness.Contains(t, q.From, "scout")
	default:
		t.Error("nobody was asked")
	}
}

func TestTwoAgentsCannotOverwriteEachOtherUnseen(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	read := model.Call("read", args{"path": "shared"})
	l := newLead(t, "", byTask(map[string]model.Script{
		"slow":  echoResults(read, model.Call("write", args{"path": "shared", "content": "slow"}).After(release)),
		"quick": echoResults(read, model.Call("write", args{"path": "shared", "content": "quick"})),
	}))
	l.w.Write("shared", "old")
	slow := l.start("subagent", args{"task": "slow"})
	lastRequest(l.w, func(r *model.Request) bool { return hasTask("slow")(r) && r.Step() == 1 })
	l.run(args{"task": "quick"})
	close(release)
	harness.Contains(t, l.wait(slow), "Error: ")
	if got := l.w.Read("shared"); got != "quick" {
		t.Errorf("the file holds %q", got)
	}
}

func TestTheUserWatchesMessagesAndInterruptsAChild(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", func(r *model.Request) model.Reply {
		if r.Last().Text == "try the cellar" {
			return model.Say("found it")
		}
		return steps(model.Call("grep", args{"pattern": "needle"}), hang())(r)
	})
	id := l.start("subagent", args{"task": "search", "label": "seeker"})
	lastRequest(l.w, func(r *model.Request) bool { return isChild(r) && r.Step() == 1 })
	item := func() agent.Item {
		widgets := l.Session().Widgets()
		return widgets[slices.IndexFunc(widgets, func(w agent.Widget) bool { return w.ID == "agents" })].Items[0]
	}
	act := func(label, input string) {
		actions := item().Actions
		_, err := actions[slices.IndexFunc(actions, func(a agent.Action) bool { return a.Label == label })].Run(t.Context(), input)
		l.w.Must(err)
	}
	transcript := func(live bool, messages int) {
		t.Helper()
		opened, err := item().Transcript()
		l.w.Must(err)
		defer opened.Close()
		if got := len(opened.Log.Context()); (opened.Live != nil) != live || got < messages {
			t.Errorf("the transcript has %d messages; live: %v", got, opened.Live != nil)
		}
	}
	harness.Contains(t, l.Type("/dsh"), "● seeker  ($", "grep needle")
	transcript(true, 3)
	act("interrupt", "")
	act("message", "try the cellar")
	harness.Contains(t, l.wait(id), "found it")
	transcript(false, 5)
	once(t, l.heard(), "The user stopped it", "The user sent it instructions")
	harness.Contains(t, l.Type("/agents show "+id), "latest text: found it")
}

func TestAStoredSessionOpensWithItsTeam(t *testing.T) {
	t.Parallel()
	w := harness.New(t, obey(model.Always(model.Say("picked up"))))
	for _, name := range []string{"lead.jsonl", "ann.jsonl"} {
		stored, err := os.ReadFile("testdata/" + name)
		w.Must(err)
		w.Write(name, strings.ReplaceAll(string(stored), "/project", w.Workspace))
	}
	l := &lead{w.Open(roster.Options{Session: roster.SessionOptions{Open: w.Path("lead.jsonl")}}), w}
	harness.Contains(t, l.call("team_task_list", nil), "task-1 [in_progress] @ann rev=2")
	harness.Contains(t, l.wait("ann"), "[failed/host-exit]", "It had not read 1 message.", "halfway there")
	harness.Contains(t, l.call("send_message", args{"agent_id": "ann", "message": "go on"}), "m-8")
	harness.Contains(t, l.wait("ann"), "[completed]\npicked up")
	once(t, lastRequest(w, isChild).Text(), "port the parser", "mind the tabs", "go on")
}
