package agents_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func script(code string) args {
	return args{"meta": args{"name": "fan", "description": "out"}, "script": code}
}

func TestWorkflowChildrenBuildApartAndOnlyPassingChangesArrive(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	harness.Contains(t, l.call("workflow", script(`return await parallel(["a", "b", "c"].map((n) => () =>
		agent("echo " + n + " > build.log; sleep 0.2; cp build.log " + n, {merge: true, check: "grep -v c " + n})))`)),
		"1 failed", "not accepted in 10 tries", `",null]`)
	if got := l.w.Sh("ls; cat a b"); strings.Join(strings.Fields(got), " ") != "README a b a b" {
		t.Errorf("the workspace has:\n%s", got)
	}
}

func TestAChildGoesOnUntilItsCheckPasses(t *testing.T) {
	t.Parallel()
	result := model.Call("structured_output", args{"result": 1})
	l := newLead(t, "", byTask(map[string]model.Script{
		"prose": steps(model.Say("done"), bash("touch prose"), model.Say("now done")),
		"data":  steps(result, bash("touch data"), result),
	}))
	harness.Contains(t, l.call("workflow", script(`return [
		await agent("prose", {check: "ls prose"}),
		await agent("data", {check: "echo >> `+l.w.Home+`/runs; ls data", schema: {type: "number"}, merge: true})]`)), `now done",1]`)
	if !l.w.Exists("prose") || !l.w.Exists("data") || l.w.Read(l.w.Home+"/runs") != "\n\n" {
		t.Errorf("the check did not hold the children back, or ran too often: %s", l.w.Sh("ls; wc "+l.w.Home+"/runs"))
	}
}

func TestAChildIsRemindedOfWhatItLeavesRunningAndItsReportNamesIt(t *testing.T) {
	t.Parallel()
	done, result := model.Say("done"), model.Call("structured_output", args{"result": 1})
	l := newLead(t, "", byTask(map[string]model.Script{
		"stubborn": steps(bash("sleep 601 &"), done, done),
		"silenced": steps(bash("sleep 602 >/dev/null 2>&1 &"), result, result),
		"heedful":  steps(bash("sleep 603 >/dev/null 2>&1 & echo $! > heedful"), done, bash("kill $(cat heedful); touch heeded"), done),
	}))
	report := l.call("workflow", script(`return await parallel([() => agent("stubborn"), () => agent("silenced", {schema: {type: "number"}}), () => agent("heedful")])`))
	harness.Contains(t, report, "2 agents left commands unfinished", "(sleep 601) was stopped", "(sleep 602) was stopped")
	if !l.w.Exists("heeded") {
		t.Error("the child was not sent back")
	}
	l.call("subagent", args{"task": "stubborn"})
	children := l.Session().Tree().List()
	harness.Contains(t, l.call("wait_agent", args{"agent_id": children[len(children)-1].ID}), "(sleep 601) was stopped")
}

func TestAWorkflowTellsOfWorkThatIsNotInTheUsersFiles(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	told := l.call("workflow", script(`return await agent("echo fix >> README; git stash", {merge: true})`))
	harness.Contains(t, told, "1 isolated agent left work that no merge carries")
	harness.Contains(t, l.call("workflow", args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(told)}), "1 reused", "1 isolated agent left work that no merge carries")
	harness.Contains(t, l.call("workflow", script(`return await agent("echo result > out.log", {isolation: "worktree"})`)), "1 isolated agent left work that no merge carries")

	told = l.call("workflow", script(`return await agent("touch feature", {isolation: "worktree", label: "undone"})`))
	harness.Contains(t, l.call("merge_agent", args{"agent_id": "undone"}), "Merged 1 file")
	l.undoAll()
	harness.Contains(t, l.call("workflow", args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(told)}), "1 reused", "1 isolated agent left changes unmerged")
}

func TestABackgroundWorkflowsNoticeCountsItsFailedAgents(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", steps(model.Fail(400, "no such thing")))
	background := script(`return await parallel([() => agent("a"), () => agent("b")])`)
	background["run_in_background"] = true
	l.call("workflow", background)
	harness.Contains(t, l.heard(), "[workflow] completed (but 2 agents failed)")
}

func TestABackgroundWorkflowsNoticeTellsOfUnmergedWork(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	background := script(`return await agent("touch feature", {isolation: "worktree"})`)
	background["run_in_background"] = true
	l.call("workflow", background)
	harness.Contains(t, l.heard(), "completed (but some of its work is not merged)")
}

func TestPlanModeHoldsAWorkflowsChecksAndWorktrees(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", steps(model.Say("done")))
	l.Type("/plan")
	harness.Contains(t, l.call("workflow", script(`return await agent("x", {merge: true})`)), "only reading is allowed")
	l.call("workflow", script(`return await agent("x", {check: "touch made; true"})`))
	if l.w.Exists("made") {
		t.Error("a check wrote in plan mode")
	}
}

func TestAConflictingChildIsRunAgainOnResume(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	// Each waits for the other, so that both start from the same files.
	told := l.call("workflow", script(`return await parallel(["a", "b"].map((n) => () =>
		agent("(cd `+l.w.Home+`; touch " + n + "; until ls a b; do sleep 0.05; done); echo " + n + " >> README", {merge: true})))`))
	harness.Contains(t, told, "1 failed", "conflict in README")
	resume := args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(told)}
	leftOpen := func() string { return strings.Join(l.Session().LeftOpen(), "\n") }
	harness.Contains(t, leftOpen(), "1 agent are not merged")
	harness.Contains(t, l.call("workflow", resume), "1 agent started, 1 reused.")
	harness.Lacks(t, leftOpen(), "not merged")
	harness.Contains(t, l.call("workflow", resume), "0 agents started, 2 reused.")
	once(t, l.w.Read("README"), "a\n", "b\n")

	l.undoAll()
	l.Type("/plan")
	harness.Contains(t, l.call("workflow", resume), "2 failed", "only reading is allowed")
	l.Type("/plan off")
	l.call("workflow", resume) // the later change may be asked for first, conflict, and need a new child
	l.call("workflow", resume)
	harness.Contains(t, l.call("workflow", resume), "0 agents started, 2 reused.")
	once(t, l.w.Read("README"), "a\n", "b\n")
}

func TestAWorkflowSaysHowToGoOnFromARefusedMerge(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	l.w.Write("draft", "not committed\n")
	told := l.call("workflow", script(`return await agent("git clean -f; echo x > made", {merge: true})`))
	harness.Contains(t, told, "1 failed", "uncommitted work in draft", "Then merge again")
	harness.Contains(t, strings.Join(l.Session().LeftOpen(), "\n"), "1 agent are not merged")
	l.call("bash", args{"command": "rm draft"})
	harness.Contains(t, l.call("workflow", args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(told)}), "0 agents started, 1 reused.")
	once(t, l.w.Read("made"), "x")
}

func TestAResumeBringsBackNoFileThatALaterChildRemoved(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	l.w.Sh("echo mine >> README; echo idea > draft")
	told := l.call("workflow", script(`for (const task of ["echo x > a; echo more >> README", "mv a b; sed -i /more/d README", "rm b; git clean -f draft; echo y > c"]) await agent(task, {merge: true})`))
	resume := args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(told)}
	harness.Contains(t, told, "1 failed", "uncommitted work in b, draft.")
	l.call("workflow", resume)
	harness.Lacks(t, l.w.Sh("ls"), "a\n")
	l.call("bash", args{"command": "rm b draft"})
	l.call("merge_agent", args{"agent_id": l.Session().Tree().List()[2].ID})
	harness.Contains(t, l.call("workflow", resume), "0 agents started, 3 reused.")
	if got := l.w.Sh("echo *; tail -1 README"); got != "README c\nmine" {
		t.Errorf("the workspace has %s", got)
	}
}

func TestAStageMayRemoveEarlierWorkButNotByGit(t *testing.T) {
	t.Parallel()
	for code, want := range map[string]struct{ told, files string }{
		`await run("echo x > a"); await run("rm a")`:                        {"2 reused.", "README draft"},
		`await run("echo x > a"); await run("rm a"); await run("date > a")`: {"3 reused.", "README a draft"},
		`await run("echo x > a"); await run("git clean -f a")`:              {"uncommitted work in a.", "README a draft"},
		`await run("date >> README"); await run("git reset --hard")`:        {"uncommitted work in README.", "README draft"},
	} {
		l := newLead(t, `{"maxActiveSubagents":1}`, runsItsTask)
		makeRepository(l.w)
		l.w.Write("draft", "idea\n")
		first := l.call("workflow", script(`const run = (task) => agent(task, {merge: true}); `+code))
		harness.Contains(t, l.call("workflow", args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(first)}), want.told)
		if got := l.w.Sh("echo *"); got != want.files {
			t.Errorf("%s left %s", code, got)
		}
	}
}

func TestAResumeRepeatsACheckThatNewerWorkMayHaveBroken(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	told := l.call("workflow", script(`await agent("touch broken torn", {merge: true, check: "ls `+l.w.Home+`/ready"})
		await agent("echo >> runs", {check: "true"})
		await agent("true")
		await agent("echo >> merges", {merge: true, check: "touch litter; test -s merges && rm litter"})
		await agent("rm -f torn", {merge: true, check: "touch litter; test ! -e torn && rm litter"})
		await agent("rm -f broken", {check: "test ! -e broken"})`))
	harness.Contains(t, told, "1 failed")
	l.w.Write(l.w.Home+"/ready", "")
	harness.Contains(t, l.call("workflow", args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(told)}), "3 agents started, 3 reused.", "1 reused agent had no check")
	if l.w.Sh("echo *") != "merges runs" || l.w.Read("runs")+l.w.Read("merges") != "\n\n" {
		t.Errorf("the workspace has:\n%s", l.w.Sh("wc *"))
	}
}

func TestAResumeRedoesWorkThatWasUndone(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	told := l.call("workflow", script(`await agent("touch apart", {isolation: "worktree"}); await agent("true")
		await agent("echo once >> unchecked"); await agent("echo once >> checked", {check: "true"})`))
	resume := args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(told)}
	l.undoAll()
	harness.Contains(t, l.call("workflow", resume), "2 agents started, 2 reused", "1 isolated agent left changes unmerged", "1 reused agent had no check")

	l.Settle()
	before := l.Session().Log().Leaf()
	l.call("bash", args{"command": "echo later > unchecked"})
	l.undoTo(before)
	harness.Contains(t, l.call("workflow", resume), "0 agents started, 4 reused")
	l.command("/agents drop " + l.Session().Tree().List()[0].ID)
	harness.Contains(t, l.call("workflow", resume), "1 agent started, 3 reused")
	if got := l.w.Sh("echo *; cat *"); got != "checked unchecked\nonce\nonce" {
		t.Errorf("the workspace has %s", got)
	}
}

func TestAResultThatWasRedoneIsNotCountedTwice(t *testing.T) {
	t.Parallel()
	const next = `await agent("touch step$(ls | grep -c step)", {check: "ls step0"});`
	for _, lose := range []func(*lead){
		func(l *lead) { l.undoAll() },
		func(l *lead) { // an undo of something else has its check repeated
			l.Settle()
			before := l.Session().Log().Leaf()
			l.call("bash", args{"command": "touch other"})
			l.undoTo(before)
			l.w.Sh("rm step0")
		},
	} {
		l := newLead(t, "", runsItsTask)
		resume := script(next)
		resume["resume_from"] = regexp.MustCompile(`wf-\w+`).FindString(l.call("workflow", script(next)))
		lose(l)
		harness.Contains(t, l.call("workflow", resume), "1 agent started.")
		resume["script"] = next + next
		harness.Contains(t, l.call("workflow", resume), "1 agent started, 1 reused.")
		harness.Contains(t, l.w.Sh("echo *"), "step0 step1")
	}
}

func TestAReplacedChildKeepsItsMergeButAnswersNoCall(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	const next = `await agent("echo step >> steps; rm -f torn", {merge: true, check: "test ! -e torn"});`
	resume := script(next)
	resume["resume_from"] = regexp.MustCompile(`wf-\w+`).FindString(l.call("workflow", script(next)))
	const tear = `await agent("touch torn", {merge: true});`
	resume["script"] = tear + next
	harness.Contains(t, l.call("workflow", resume), "2 agents started.")
	resume["script"] = tear + next + next
	harness.Contains(t, l.call("workflow", resume), "1 agent started, 2 reused.")
	l.undoAll()
	harness.Contains(t, l.call("workflow", resume), "0 agents started, 3 reused.")
	if got := l.w.Sh("echo *; cat steps"); got != "steps\nstep\nstep\nstep" {
		t.Errorf("the workspace has %s", got)
	}
}

func TestAKillDuringARepeatedCheckLeavesNoCopy(t *testing.T) {
	t.Parallel()
	w := harness.New(t, obey(runsItsTask))
	makeRepository(w)
	w.Expect(0, "-p", callsIn(model.Call("workflow", script(`await agent("true", {check: "ls `+w.Home+`/ready"})
		await agent("touch made", {merge: true, check: "if cd `+w.Home+` && test -e ready; then touch checking; sleep 600; fi"})`))))
	w.Write(w.Home+"/ready", "")
	resumed := w.Start("-c", "-p", callsIn(model.Call("workflow", args{"resume_from": w.Entries("pi-dsh/workflow")[0].Get("data.run").Str})))
	harness.Eventually(t, "the repeated check", func() bool { return w.Exists(w.Home + "/checking") })
	own := w.Sessions()[0]
	w.Expect(0, "-p", "another session")
	harness.Contains(t, w.Sh("ls "+w.StateDir+"/worktrees/*"), "made")
	resumed.Kill()
	w.Expect(0, "--session", own, "-p", "hello")
	noWorktreeIsLeft(w)
}

func TestAResultWaitsForTheChildsOwnChildren(t *testing.T) {
	t.Parallel()
	result, idle := model.Call("structured_output", args{"result": 1}), make(chan struct{})
	release := sync.OnceFunc(func() { close(idle) })
	l := newLead(t, `{"maxSubagentDepth": 2}`, byTask(map[string]model.Script{
		"above": func(r *model.Request) model.Reply {
			if r.Step() == 2 {
				release()
			}
			if r.Step() == 0 {
				return model.Call("subagent", args{"task": "below"})
			} else if r.Step() == 1 || strings.Contains(r.Text(), "made it") {
				return result
			}
			return model.Say("waiting")
		},
		"below": steps(bash("touch made").After(idle), model.Say("made it")),
	}))
	harness.Contains(t, l.call("workflow", script(`return [await agent("above", {schema: {type: "number"}})]`)), "[1]")
	if !l.w.Exists("made") {
		t.Error("the result was taken, and the work below it was stopped")
	}
}

func TestAForkRunsAChildAgainOnceItsMergeIsUndone(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	makeRepository(l.w)
	told := l.call("workflow", script(`for (const n of ["a", "b"]) await agent("echo " + n + " >> README", {merge: true})`))
	resume := args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(told)}
	l.w.Must(l.Fork(t.Context(), l.Session().Log().Leaf(), true))
	harness.Contains(t, l.call("workflow", resume), "0 agents started, 2 reused.")
	l.undoAll()
	harness.Contains(t, l.call("workflow", resume), "2 agents started")
	harness.Contains(t, l.call("workflow", resume), "0 agents started, 2 reused.")
	once(t, l.w.Read("README"), "a\n", "b\n")
}

// The fixture's merge leads from an empty folder to TREE, which has only x.
func TestAStoredMergeTellsAForkWhetherItIsUndone(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "git")
	w := harness.New(t, obey(runsItsTask))
	stored, err := os.ReadFile("testdata/forked-workflow.jsonl")
	w.Must(err)
	w.Write("../stored.jsonl", strings.ReplaceAll(string(stored), "WORKSPACE", w.Workspace))
	w.Expect(0, "--session", "../stored.jsonl", "-p", callsIn(bash("echo x > x")))
	log := w.Read("../stored.jsonl")
	tree := regexp.MustCompile(`"tree":"(\w+)","from"`).FindStringSubmatch(log)[1]
	w.Write("../stored.jsonl", strings.ReplaceAll(log, `"TREE"`, `"`+tree+`"`))
	resume := callsIn(model.Call("workflow", args{"resume_from": "wf-stored"}))
	w.Expect(0, "--session", "../stored.jsonl", "-p", resume, callsIn(bash("rm x")), resume)
	results := w.Model.Last().Of(model.ToolResult)
	harness.Contains(t, results[1].Text, "0 agents started, 1 reused.")
	harness.Contains(t, results[3].Text, "1 agent started.")
}

func TestAWorkflowResumedAfterKillsMergesEveryChangeOnce(t *testing.T) {
	t.Parallel()
	const items = 12
	var finished atomic.Int32
	w := harness.New(t, obey(func(r *model.Request) model.Reply {
		if r.Step() > 0 {
			finished.Add(1)
		}
		return runsItsTask(r)
	}))
	w.Configure(`{"maxActiveSubagents": 4}`)
	makeRepository(w)
	w.Sh(fmt.Sprintf("seq %d > shared", items*5))
	call := script(fmt.Sprintf(`return await parallel(Array.from({length: %d}, (_, i) => () =>
		agent("echo once >> file" + i + "; sed -i '/^" + (i * 5 + 2) + "$/a added' shared", {merge: true})))`, items))
	flags := []string{"-p"}
	for _, files := range []int{1, 5, 9} {
		p := w.Start(append(flags, callsIn(model.Call("workflow", call)))...)
		harness.Eventually(t, "merges", func() bool { return strings.Count(w.Sh("ls"), "file") >= files })
		_ = p.Cmd.Process.Kill() // it may have finished
		p.Wait()
		flags, call = []string{"-p", "-c"}, args{"resume_from": regexp.MustCompile(`wf-[a-z0-9]{6}`).FindString(w.Read(w.Sessions()[0]))}
	}
	w.Expect(0, append(flags, callsIn(model.Call("workflow", call)))...)
	if got, want := strings.Fields(w.Sh("ls file* | wc -l; cat file* | wc -l; grep -c added shared")), fmt.Sprint([]int{items, items, items}); fmt.Sprint(got) != want {
		t.Errorf("files, their lines, and lines added to the shared file: %v, want %s", got, want)
	}
	if n := finished.Load(); n > items+3*4 {
		t.Errorf("%d children finished, more than were live at the kills", n)
	}
}

func TestChildrenAreToldTheRulesAndInstructions(t *testing.T) {
	testenv.Need(t, "pi")
	t.Parallel()
	w := harness.New(t, obey(steps(model.Say("done"))))
	w.Write("AGENTS.md", "Indent with tabs.")
	w.Write("pirate.ts", `export default (pi) => pi.on("before_agent_start", (e) => ({systemPrompt: e.systemPrompt.replace("Report briefly", "Talk like a pirate")}))`)
	w.Expect(0, "-p", "-e", "pirate.ts",
		callsIn(model.Call("rules_write", args{"rules": []string{"Never touch vendor/"}})),
		callsIn(model.Call("subagent", args{"task": "one", "thinking_level": "max"})),
		callsIn(model.Call("workflow", script(`return await agent("two")`))))
	for _, task := range []string{"one", "two"} {
		r := lastRequest(w, hasTask(task))
		harness.Contains(t, r.Text(), "Never touch vendor/")
		harness.Contains(t, r.System, "Indent with tabs.", "Talk like a pirate", "You are a subagent")
		harness.Lacks(t, r.System, "Report briefly")
	}
}
