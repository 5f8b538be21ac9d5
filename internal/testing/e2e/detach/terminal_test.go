package detach_test

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func TestDetachGivesTheShellItsPromptWhileTheCommandRunsOn(t *testing.T) {
	w := goalWorld(t)
	shell := w.OnScreen(w.Command("bash", "--norc", "-i"))
	shell.Type(harness.Binary(t), " --goal finish --check '", check, "'", harness.Enter)
	awaitFile(w, "began")
	shell.Await("Running bash")
	shell.Type("/detach", harness.Enter)
	shell.Await("pi-dsh attach " + onlyID(w))
	shell.Type(`echo "code $? jobs [$(jobs)]"`, harness.Enter)
	shell.Await("code 0 jobs []")
	shell.Type("exit", harness.Enter)
	shell.Wait()
	finishGoal(w)
}

func TestAReplyStreamsOnAcrossDetachAndAttach(t *testing.T) {
	release := make(chan struct{})
	w := newWorld(t, Replies(Say("The only reply.").EndAfter(release), Say("Steered.")))
	s := w.TUI("speak")
	s.Await("The only reply.")
	s.Type("/detach", harness.Enter)
	equal(t, "exit code", s.Wait().Code, 0)

	s = w.TUI("-r")
	s.Await("Sessions in this folder", "speak")
	s.Type(harness.Enter)
	s.Await("The only reply.")
	close(release)
	s.Type("more", harness.Enter)
	equal(t, "copies", strings.Count(s.Await("Steered."), "The only reply."), 1)
	equal(t, "requests", w.Model.Count(), 2)
	s.Type("/new", harness.Enter)
	s.AwaitGone("Steered.")
	equal(t, "the old session is live", listed(w).Exists(), false)
}

func TestAGoalOutlivesItsTmuxServer(t *testing.T) {
	tmux := testenv.Need(t, "tmux")
	w := goalWorld(t)
	w.Sh("cd ..; " + tmux + " -S s new-session -d -c project bash --norc; " + tmux + ` -S s send-keys "` + harness.Binary(t) + " --goal finish --check '" + check + `'" Enter`)
	kill := func() { w.Launch(w.Command(tmux, "-S", "../s", "kill-server")).Wait() }
	t.Cleanup(kill)
	awaitFile(w, "began")
	kill()
	awaitDetached(w)
	finishGoal(w)
}

// awaitDetached waits until the host leads a session of its own, which has no terminal.
func awaitDetached(w *harness.World) {
	w.T.Helper()
	host := hostOf(w)
	harness.Eventually(w.T, "the host to leave its terminal", func() bool {
		group, err := syscall.Getpgid(host.PID)
		return err == nil && group == host.PID
	})
}

func TestAClosedTerminalIsNoticedWithoutASignal(t *testing.T) {
	w := goalWorld(t)
	control, terminal, err := pty.Open()
	w.Must(err)
	w.Must(pty.Setsize(control, &pty.Winsize{Cols: 80, Rows: 24}))
	// It is not the controlling terminal, so closing it sends nothing.
	cmd := w.Command(harness.Binary(t), "--goal", "finish", "--check", check)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	started := w.Launch(cmd)
	w.Must(terminal.Close())
	awaitFile(w, "began")
	w.Must(control.Close())
	started.Wait()
	finishGoal(w)
}

func TestAHangupWithoutAGoalStopsTheTurnAndBlamesNobody(t *testing.T) {
	w := newWorld(t, Always(Say("Halfway").Stall()))
	s := w.TUI("speak")
	s.Await("Halfway")
	host := hostOf(w)
	s.Signal(syscall.SIGHUP)
	equal(t, "exit code", s.Wait().Code, 130)
	awaitExit(w, host)
	stored := w.Read(w.Sessions()[0])
	harness.Contains(t, stored, "the session was closed")
	harness.Lacks(t, stored, "stopped by the user")
}

func TestASecondTerminalKeepsTheSessionWhenTheFirstHangsUp(t *testing.T) {
	w := newWorld(t, Replies(bash(slowWork), Say("Carried on.")))
	first := w.TUI("work")
	awaitFile(w, "began")
	second := w.TUI("attach")
	second.Await("Running bash")
	first.Signal(syscall.SIGHUP)
	first.Wait()
	w.Write("go", "")
	second.Await("Carried on.")
}

func TestQuittingGivesTheVerdictAndSoDoesAttachingLater(t *testing.T) {
	w := newWorld(t, Always(Fail(400, "the model is retired")))
	quit := func(args ...string) int {
		s := w.TUI(args...)
		s.Await("the model is retired", "Ask for anything")
		s.Type(harness.CtrlD)
		return s.Wait().Code
	}
	equal(t, "exit code", quit("work"), 1)
	w.Expect(0, "sessions", "send", onlyID(w), "again")
	w.Expect(1, "sessions", "wait", onlyID(w))
	equal(t, "exit code of attach", quit("attach"), 1)
}

func TestReopeningUnfinishedWorkAndQuittingIsNoSuccess(t *testing.T) {
	overrun := Call("bash", args{"command": slowWork, "timeout": 1})
	delegating := func(child Reply) Script {
		return func(r *Request) Reply {
			switch {
			case !r.Contains("delegate"):
				return child
			case r.Step() == 0:
				return Call("subagent", args{"task": "dig", "label": "digger"})
			case r.Contains("Struck gold."):
				return Say("…").Stall()
			}
			return Say("It runs on.")
		}
	}
	stored := func(part string) func(*harness.World) bool {
		return func(w *harness.World) bool { return strings.Contains(w.Read(w.Sessions()[0]), part) }
	}
	for name, tt := range map[string]struct {
		script Script
		flags  []string
		// killWhen is nil for a run in print mode that ends by itself.
		killWhen func(*harness.World) bool
		code     int
		said     string
	}{
		"an answer":               {Always(Say("Done.")), nil, nil, 0, "To continue"},
		"an empty reply":          {Always(Say("")), nil, nil, 1, "without an answer"},
		"a cut-off reply":         {Always(Say("Half").Ending(FinishLength)), nil, nil, 1, "without an answer"},
		"a paused goal":           {Always(Say("Hm.")), []string{"--goal", "finish"}, nil, 3, "not proved"},
		"a kill in a call":        {Always(bash(slowWork)), nil, func(w *harness.World) bool { return w.Exists("began") }, 1, "without an answer"},
		"a kill before a report":  {delegating(Say("…").Stall()), nil, stored("It runs on."), 1, "that it waited for"},
		"a kill after a report":   {delegating(Say("Struck gold.")), nil, stored(`"notices":[`), 1, "without an answer"},
		"a kill before a job end": {Replies(overrun, Say("It runs on.")), nil, stored(`"text":"It runs on."`), 1, "that it waited for"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tt.script)
			defer w.Write("go", "")
			if tt.killWhen == nil {
				w.Expect(tt.code, append(tt.flags, "-p", "delegate")...)
			} else {
				detach(w, "delegate")
				harness.Eventually(t, "the moment", func() bool { return tt.killWhen(w) })
				kill(w, hostOf(w))
			}
			s := w.TUI("-c")
			s.Await("Ask for anything", "delegate")
			s.Type(harness.CtrlD)
			equal(t, "exit code", s.Wait().Code, tt.code)
			s.Await(tt.said)
		})
	}
}

func TestQuittingWithAMessageThatWasNeverSentIsNoSuccess(t *testing.T) {
	w := newWorld(t, Always(Say("Hello.")))
	w.Write("damaged.png", "\x89PNG\r\n\x1a\ncut short")
	s := w.TUI("hi", "look at @damaged.png")
	s.Await("cannot attach", "Hello.")
	w.Expect(0, "sessions", "wait", onlyID(w))
	s.Type(harness.CtrlC, harness.CtrlC)
	equal(t, "exit code", s.Wait().Code, 130)
}

func TestQuittingFollowsWhatAnExtensionDoesWithTheWork(t *testing.T) {
	testenv.Need(t, "node")
	testenv.Need(t, "pi")
	w := newWorld(t, Always(Call("submit", args{})))
	w.Write(filepath.Join(w.AgentDir, "extensions", "submit.js"), `export default (pi) => {
		pi.registerTool({ name: "submit", label: "Submit", description: "Submit.", parameters: { type: "object", properties: {} },
			execute: async () => ({ content: [{ type: "text", text: "Handed in." }], details: {}, terminate: true }) });
		pi.on("input", ({ text }, ctx) => { if (text === "more") return new Promise(() => ctx.ui.notify("Looking it up.")); });
	};`)
	w.Expect(0, "-p", "work")
	s := w.TUI("-c")
	s.Await("Handed in.", "Ask for anything")
	s.Type(harness.CtrlD)
	equal(t, "exit code after a tool has ended the run", s.Wait().Code, 0)

	s = w.TUI("-c")
	s.Await("Handed in.", "Ask for anything")
	s.Type("more", harness.Enter)
	s.Await("Looking it up.")
	s.Type(harness.CtrlD)
	equal(t, "exit code with a message on its way", s.Wait().Code, 130)
}

func TestQuittingBeforeACommandPastItsTimeoutEndsIsNoSuccess(t *testing.T) {
	w := newWorld(t, Replies(Call("bash", args{"command": slowWork, "timeout": 1}), Say("It runs on.")))
	defer w.Write("go", "")
	s := w.TUI("work")
	s.Await("It runs on.")
	harness.Eventually(t, "the run's end", func() bool { return listed(w).Get("state").Str == "idle" })
	s.Type("/clone", harness.Enter)
	s.Await("a copy would lose")
	s.Type(harness.CtrlC, harness.CtrlD)
	equal(t, "exit code", s.Wait().Code, 1)
}

func TestQuittingAfterAnUndoJudgesWhatIsLeft(t *testing.T) {
	w := newWorld(t, Replies(Fail(400, "the model is retired"), Say("Mended.")))
	s := w.TUI("work")
	s.Await("the model is retired")
	s.Type("again", harness.Enter)
	s.Await("Mended.")
	w.Expect(0, "sessions", "wait", onlyID(w))
	s.Type("/undo", harness.Enter)
	s.Await("Took back", "❯ again")
	s.Type(harness.CtrlC, harness.CtrlD) // the message is back in the editor
	equal(t, "exit code", s.Wait().Code, 1)
}

func TestQuittingAfterAFailedTurnIsUndoneIsASuccess(t *testing.T) {
	w := newWorld(t, Replies(Say("Mended."), Fail(400, "the model is retired")))
	s := w.TUI("work")
	s.Await("Mended.")
	w.Expect(0, "sessions", "wait", onlyID(w))
	s.Type("again", harness.Enter)
	s.Await("the model is retired")
	w.Expect(1, "sessions", "wait", onlyID(w))
	s.Type("/undo", harness.Enter)
	s.Await("Took back", "❯ again")
	s.Type(harness.CtrlC, harness.CtrlD)
	equal(t, "exit code", s.Wait().Code, 0)
}

func TestAGoalIsProvedWhenTheUserGoesOnAfterEscape(t *testing.T) {
	accept := Call("structured_output", args{"verdict": "accept", "gaps": []string{}})
	w := newWorld(t, Replies(Call("update_goal", args{"action": "complete"}), accept, bash(slowWork), Say("All finished."), accept))
	s := w.TUI("--goal", "finish", "--check", "true")
	awaitFile(w, "began")
	s.Type(harness.Escape)
	s.Await("not yet proved")
	harness.Eventually(t, "the run's end", func() bool { return listed(w).Get("state").Str == "idle" })
	s.Type("go on", harness.Enter)
	s.Await("All finished.", "goal complete")
	harness.Eventually(t, "the run's end", func() bool { return listed(w).Get("state").Str == "idle" })
	s.Type(harness.CtrlD)
	equal(t, "exit code", s.Wait().Code, 0)
	equal(t, "requests, the second audit's among them", len(w.Model.Requests()), 5)
}

func TestAnAttachedTerminalFailsAsTheDetachedRunHas(t *testing.T) {
	for name, tt := range map[string]struct {
		last    Reply
		prompts []string
		code    int
	}{
		"a command still runs": {Fail(400, "retired"), []string{"work"}, 1},
		"a later prompt fails": {Say("Done."), []string{"work", "/model no/such"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			attached, first := make(chan struct{}), bash("true")
			if tt.code == 1 {
				first = Call("bash", args{"command": slowWork, "timeout": 1})
			}
			w := newWorld(t, Replies(first, tt.last.After(attached)))
			defer w.Write("go", "")
			id := detach(w, tt.prompts...)
			s := w.TUI("attach")
			s.Await("❯ work")
			close(attached)
			w.Expect(tt.code, "sessions", "wait", id)
			s.Type(harness.CtrlD)
			equal(t, "exit code", s.Wait().Code, tt.code)
		})
	}
}

func TestAnAttachedTerminalSaysWhetherTheRunGoesOn(t *testing.T) {
	w := newWorld(t, Always(bash(slowWork)))
	id := detach(w, "work")
	leaves, stays := w.TUI("attach"), w.TUI("attach")
	leaves.Await("Running bash")
	leaves.Type(harness.CtrlD)
	harness.Lacks(t, leaves.Await("any work goes on"), "Stopped")
	equal(t, "exit code of leaving", leaves.Wait().Code, 0)
	stays.Await("Running bash")
	w.Expect(0, "sessions", "stop", id)
	equal(t, "exit code after a stop", stays.Wait().Code, 130)
}

func TestDetachingLosesNoCommandOfTheUsers(t *testing.T) {
	w := newWorld(t, Always(Say("Hello.")))
	s := w.TUI("hi")
	s.Await("Hello.")
	s.Type("!", slowWork, harness.Enter)
	awaitFile(w, "began")
	s.Type("/detach", harness.Enter)
	s.Await("Detaching once")
	w.Write("go", "")
	s.Await("any work goes on")
	equal(t, "the command has finished", w.Exists("done"), true)
}

func TestWorkAfterAGoalsAuditIsNotTakenForProved(t *testing.T) {
	begin := func(t *testing.T) (*harness.World, *harness.Screen) {
		w := newWorld(t, func(r *Request) Reply {
			switch {
			case r.HasTool("structured_output"):
				return Call("structured_output", args{"verdict": "accept", "gaps": []string{}})
			case r.Step() == 0:
				return Call("update_goal", args{"action": "complete"})
			case r.Step() == 1:
				return bash(slowWork)
			}
			return Say("All finished.")
		})
		s := w.TUI("--goal", "finish")
		awaitFile(w, "began")
		s.Await("Running bash")
		return w, s
	}
	t.Run("it outlives the terminal", func(t *testing.T) {
		w, s := begin(t)
		s.Signal(syscall.SIGHUP)
		s.Wait()
		w.Write("go", "")
		equal(t, "answer", w.Expect(0, "sessions", "wait", onlyID(w)).Stdout, "All finished.\n")
	})
	t.Run("stopping it leaves the goal unmet", func(t *testing.T) {
		_, s := begin(t)
		s.Type(harness.Escape)
		s.Await("Stopped")
		s.Type(harness.CtrlD)
		equal(t, "exit code", s.Wait().Code, 3)
	})
}

func TestAnUnsavedSessionCannotDetach(t *testing.T) {
	w := newWorld(t, Always(Say("Hello.")))
	s := w.TUI("--no-session", "hi")
	s.Await("Hello.")
	s.Type("/detach", harness.Enter)
	s.Await("cannot detach", "--no-session")
}

func TestWaitingForATerminalsSessionIncludesACommandPastItsTimeout(t *testing.T) {
	w := newWorld(t, Replies(Call("bash", args{"command": slowWork, "timeout": 1}), Say("It runs on."), Say("It has ended.")))
	s := w.TUI("work")
	s.Await("It runs on.")
	waiting := w.Start("sessions", "wait", onlyID(w))
	harness.Eventually(t, "the wait to begin", func() bool { return len(w.Entries("pi-dsh/outcome")) > 0 || listed(w).Get("state").Str == "working" })
	w.Write("go", "")
	equal(t, "answer", waiting.Wait().Stdout, "It has ended.\n")
}

// resumeChild has a run succeed, and then sets only its child to slowWork.
func resumeChild(t *testing.T) (*harness.World, *harness.Screen) {
	w := newWorld(t, func(r *Request) Reply {
		switch child := !r.Contains("delegate"); {
		case child && strings.Contains(r.Last().Text, "deeper"):
			return bash(slowWork)
		case child && r.Contains("deeper"):
			return Say("Struck gold.")
		case child:
			return Say("Only sand.")
		case r.Step() == 0:
			return Call("subagent", args{"task": "dig", "label": "digger"})
		case r.Contains("Struck gold."):
			return Say("We are rich.")
		}
		return Say("Nothing yet.")
	})
	s := w.TUI("delegate")
	s.Await("Nothing yet.")
	w.Expect(0, "sessions", "wait", onlyID(w))
	w.Expect(0, "sessions", "send", onlyID(w), "/agents message digger deeper")
	awaitFile(w, "began")
	return w, s
}

func TestAnEarlierSuccessDoesNotStandForAChildThatIsKilled(t *testing.T) {
	w, _ := resumeChild(t)
	kill(w, hostOf(w))
	harness.Contains(t, w.Expect(1, "sessions", "wait", onlyID(w)).Stderr, "no recorded end")
}

func TestAChildThatACommandResumesIsWaitedFor(t *testing.T) {
	w, s := resumeChild(t)
	s.Type("/detach", harness.Enter)
	s.Wait()
	w.Write("go", "")
	equal(t, "answer", w.Expect(0, "sessions", "wait", onlyID(w)).Stdout, "We are rich.\n")
}
