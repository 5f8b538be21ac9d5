package detach_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/host/socket"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func TestADetachedGoalIsJudgedAsInPrintMode(t *testing.T) {
	w := goalWorld(t)
	id := detach(w, "--goal", "finish", "--check", check)
	awaitFile(w, "began")
	harness.Contains(t, w.Expect(0, "sessions", "list").Stdout, "finish", "[live, working]")
	harness.Contains(t, w.Expect(1, "-c", "-p", "hello").Stderr, "pi-dsh attach")
	finishGoal(w)

	equal(t, "live", listed(w).Exists(), false)
	harness.Contains(t, w.Expect(0, "sessions", "wait", id, "--json").Stdout, `"answer": "All finished."`, `"exitCode": 0`)
	w.TUI("attach").Await("All finished.", "The detached run has ended: done", "Receipt: goal complete")
}

func TestWaitExitsWithTheRunsCode(t *testing.T) {
	for name, tt := range map[string]struct {
		reply  Reply
		flags  []string
		code   int
		stderr string
	}{
		"a refusal":     {Fail(400, "no way"), []string{"hello"}, 1, "no way"},
		"an unmet goal": {Say("It is done."), []string{"--goal", "finish", "--check", "false"}, 3, "no progress"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, Always(tt.reply))
			id := detach(w, tt.flags...)
			harness.Contains(t, w.Expect(tt.code, "sessions", "wait", id).Stderr, tt.stderr)
			awaitNotice(w, tt.stderr)
			harness.Contains(t, w.Expect(0, "sessions", "send", id, "/session").Stdout, id)
			w.Expect(tt.code, "sessions", "wait", id)
		})
	}
}

func TestASpentBudgetParksTheRun(t *testing.T) {
	w := newWorld(t, Always(bash("true")))
	id := detach(w, "--budget-tokens", "100", "hello")
	awaitNotice(w, "The budget is spent")
	harness.Contains(t, w.Expect(0, "sessions", "list").Stdout, "waiting for you: The budget is spent")
	w.Expect(0, "sessions", "stop", id)
	equal(t, "requests", w.Model.Count(), 1)
}

func TestARunThatCannotStartSaysSoAtOnce(t *testing.T) {
	w := newWorld(t, Always(Say("unused")))
	for want, flags := range map[string][]string{
		"nothing to do": {}, "nonesuch": {"--model", "nonesuch", "hi"}, "--no-session": {"--no-session", "hi"},
		"needs the terminal": {"/model"}, "nearest is --goal": {"--gaol=x", "hi"},
	} {
		exit := w.Expect(2, append([]string{"--detach"}, flags...)...)
		harness.Contains(t, exit.Stderr, want)
		equal(t, "stdout", exit.Stdout, "")
	}
	equal(t, "sessions", len(w.Sessions()), 0)
	harness.Contains(t, w.Expect(2, "attach").Stderr, "needs a terminal")
}

func TestSendSteersALiveRunAndRestartsAnEndedOne(t *testing.T) {
	w := newWorld(t, Replies(bash(slowWork), Say("First."), Say("Second.")))
	id := detach(w, "work")
	awaitFile(w, "began")
	w.Expect(0, "sessions", "send", id, "and mind the gap")
	harness.Contains(t, w.Expect(2, "sessions", "send", id, "/model").Stderr, "needs the terminal")
	w.Write("go", "")
	equal(t, "answer", w.Expect(0, "sessions", "wait", id).Stdout, "First.\n")
	harness.Contains(t, w.Model.Last().Text(), "and mind the gap")

	w.Expect(0, "sessions", "send", id, "once more")
	equal(t, "answer", w.Expect(0, "sessions", "wait", id).Stdout, "Second.\n")
}

func TestStopEndsTheRunAndItsHost(t *testing.T) {
	w := goalWorld(t)
	id := detach(w, "--goal", "finish")
	awaitFile(w, "began")
	host, waiting := hostOf(w), w.Start("sessions", "wait", id)
	w.Expect(0, "sessions", "stop", id)
	equal(t, "exit code", waiting.Wait().Code, 130)
	w.Expect(130, "sessions", "wait", id)
	awaitExit(w, host)
	harness.Contains(t, w.Expect(0, "sessions", "stop", id).Stderr, "not live")
}

func TestAQuestionParksUntilTheFirstAnswer(t *testing.T) {
	w := newWorld(t, Replies(escalate(), Say("Written.")))
	id := detach(w, "--sandbox", "read-only", "write")
	awaitNotice(w, "question  Waiting for you")
	equal(t, "state", listed(w).Get("state").Str, "waiting")
	equal(t, "requests", w.Model.Count(), 1)

	first, second := w.TUI("attach", id), w.TUI("-c")
	first.Await("it must write", "enter confirm")
	second.Await("it must write", "enter confirm")
	second.Type(harness.Up, harness.Enter)
	first.Await("Written.")
	second.Await("Written.")
	equal(t, "runs of the command", w.Read("made"), "once\n")
	equal(t, "answer", w.Expect(0, "sessions", "wait", id).Stdout, "Written.\n")

	host := hostOf(w)
	first.Type("/quit", harness.Enter)
	equal(t, "exit code", first.Wait().Code, 0)
	equal(t, "state", listed(w).Get("state").Str, "idle")
	second.Kill()
	awaitExit(w, host)
	equal(t, "notices", strings.Count(awaitNotice(w, ""), "\n"), 1)
}

func TestAttachResumesAGoalWhoseHostWasKilled(t *testing.T) {
	w := goalWorld(t)
	id := detach(w, "--goal", "finish", "--check", check)
	awaitFile(w, "began")
	watching := w.TUI("attach")
	watching.Await("Running bash")
	kill(w, hostOf(w))
	equal(t, "exit code", watching.Wait().Code, 1)
	watching.Await("process has gone")
	harness.Contains(t, w.Expect(1, "sessions", "wait", id).Stderr, "no recorded end")

	w.Write("go", "")
	w.TUI("attach", id).Await("All finished.")
	w.Expect(0, "sessions", "wait", id)
	equal(t, "runs of the check", w.Read("../checks"), "ran\nran\n")
}

func TestOptionsAreNotDroppedInSilenceOnALiveSession(t *testing.T) {
	w := newWorld(t, Always(bash(slowWork)))
	detach(w, "work")
	s := w.OnScreen(w.Command(harness.Binary(t), "-c", "--sandbox", "read-only"))
	equal(t, "exit code", s.Wait().Code, 2)
	s.Await("running already")
}

func TestAnotherVersionIsRefusedButCanStopTheRun(t *testing.T) {
	w := newWorld(t, Always(bash(slowWork)))
	detach(w, "work")
	_, err := socket.Dial(t.Context(), w.Sessions()[0], "0.0.1-other", true)
	if err == nil {
		t.Fatal("another version was admitted")
	}
	harness.Contains(t, err.Error(), "0.0.1-other", strings.TrimSpace(w.Expect(0, "--version").Stdout), "sessions stop")
	w.Must(socket.Stop(t.Context(), w.Sessions()[0]))
	equal(t, "live", listed(w).Exists(), false)
}

func TestASandboxedCommandCannotReachItsSession(t *testing.T) {
	for mode, reaches := range map[string]bool{"workspace-write": false, "danger-full-access": true} {
		t.Run(mode, func(t *testing.T) {
			w := newWorld(t, nil)
			w.Sh("cp " + harness.Binary(t) + " pi-dsh")
			w.Model.SetScript(Replies(bash("./pi-dsh sessions list"), Say("Looked.")))
			id := detach(w, "--sandbox", mode, "look")
			w.Expect(0, "sessions", "wait", id)
			seen := w.Model.Last().Results()[0].Text
			harness.Contains(t, seen, id)
			equal(t, "reached", strings.Contains(seen, "[live"), reaches)
		})
	}
}

func TestAStoredOutcomeIsRead(t *testing.T) {
	w := newWorld(t, nil)
	dir, err := os.Getwd()
	w.Must(err)
	exit := w.Expect(3, "sessions", "wait", filepath.Join(dir, "testdata", "outcome.jsonl"))
	equal(t, "answer", exit.Stdout, "It is done.\n")
	harness.Contains(t, exit.Stderr, "warning: a note", "the goal is paused")
}

func TestAReceiptThatCannotBeWrittenFailsTheRun(t *testing.T) {
	w := goalWorld(t)
	w.Sh("mkdir ../out")
	id := detach(w, "--goal", "finish", "--check", check, "--receipt", "../out/receipt.json")
	awaitFile(w, "began")
	w.Sh("rmdir ../out; touch go")
	harness.Contains(t, w.Expect(1, "sessions", "wait", id).Stderr, "its copy was not written")
}

func TestAnOutcomeOutlastsACompactionButNotANewCheck(t *testing.T) {
	w := goalWorld(t)
	w.Write(filepath.Join(w.AgentDir, "settings.json"), strings.Replace(w.Read(filepath.Join(w.AgentDir, "settings.json")), "{", `{"compaction":{"keepRecentTokens":1},`, 1))
	w.Write("done", "")
	id := detach(w, "--goal", "finish", "--check", check, "work"+strings.Repeat(" hard", 500))
	w.Expect(0, "sessions", "wait", id)
	w.Model.SetScript(Always(Summary("Hard work.")))
	w.Expect(0, "sessions", "send", id, "/compact")
	equal(t, "answer", w.Expect(0, "sessions", "wait", id).Stdout, "All finished.\n")
	equal(t, "compactions", len(w.Entries("compaction")), 1)

	w.Expect(0, "sessions", "send", id, "/goal --check false")
	harness.Contains(t, w.Expect(3, "sessions", "wait", id).Stderr, "not proved")
}

func TestASentMessageSurvivesAKill(t *testing.T) {
	testenv.Need(t, "pi")
	t.Parallel()
	for name, sent := range map[string]string{"typed": "once more", "a command's": "/again"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, Replies(Say("First."), Say("Second.").Stall()))
			id := detach(w, "work")
			w.Expect(0, "sessions", "wait", id)
			// A slow start of the run widens the gap between accepting a message and storing it.
			w.Write(filepath.Join(w.AgentDir, "extensions", "slow.js"), `export default pi => {
				pi.on("before_agent_start", () => new Promise(r => setTimeout(r, 500)));
				pi.registerCommand("again", { handler: async () => pi.sendUserMessage("once more") });
			}`)
			w.Expect(0, "sessions", "send", id, sent)
			kill(w, hostOf(w))
			harness.Contains(t, w.Read(w.Sessions()[0]), "once more")
			w.Expect(1, "sessions", "wait", id)
		})
	}
}
