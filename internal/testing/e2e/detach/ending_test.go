package detach_test

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/host/socket"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func TestANotifyCommandEndsWithAKilledHost(t *testing.T) {
	w := newWorld(t, Always(escalate()))
	w.Configure(`{"notifyCommand": "echo $$ > \"$PI_DSH_WORKSPACE/pid.new\"; mv \"$PI_DSH_WORKSPACE/pid.new\" \"$PI_DSH_WORKSPACE/pid\"; sleep 600"}`)
	detach(w, "--sandbox", "read-only", "go")
	awaitFile(w, "pid")
	pid, err := strconv.Atoi(strings.TrimSpace(w.Read("pid")))
	w.Must(err)
	command := proc.Identify(pid)
	defer command.Stop(0)
	kill(w, hostOf(w))
	harness.Eventually(t, "the command ends", func() bool { return !command.Alive() })
}

func TestAnEarlierSuccessDoesNotStandForPromptsThatFollowACommand(t *testing.T) {
	w := newWorld(t, Replies(Say("Done."), Fail(400, "the model is retired")))
	w.Expect(0, "sessions", "wait", detach(w, "work"))
	started := w.Expect(0, "--detach", "-c", "/goal", "/new", "more work")
	harness.Contains(t, started.Stderr, "There is no goal.")
	harness.Contains(t, w.Expect(1, "sessions", "wait", strings.TrimSpace(started.Stdout)).Stderr, "the model is retired")
}

func TestTheCheckAsTheSessionClosesDecidesTheOutcome(t *testing.T) {
	testenv.Need(t, "pi")
	testenv.Need(t, "git")
	t.Parallel()
	for name, tt := range map[string]struct {
		then, notice string
		code         int
	}{
		"it passes": {"true", "end 0 ", 0}, "it fails": {"false", "end 3 ", 3},
		"it is killed": {"touch checking; sleep 600", "", 3}, "it is stopped": {"touch checking; sleep 600", "end 130 ", 3},
	} {
		t.Run(name, func(t *testing.T) {
			w := goalWorld(t)
			w.Write("go", "")
			w.Write(filepath.Join(w.AgentDir, "extensions", "note.js"), `export default pi => pi.on("session_shutdown", () => pi.exec("touch", ["notes"]))`)
			id := detach(w, "--goal", "finish", "--check", "if [ -e notes ]; then "+tt.then+"; fi")
			switch name {
			case "it is killed":
				awaitFile(w, "checking")
				kill(w, hostOf(w))
			case "it is stopped":
				awaitFile(w, "checking")
				w.Expect(0, "sessions", "stop", id)
			}
			if tt.notice != "" {
				harness.Contains(t, awaitNotice(w, "end "), tt.notice)
			}
			w.Expect(tt.code, "sessions", "wait", id)
		})
	}
}

func TestASessionThatReplacesADetachedOneGetsOnlyItsOwnOutcome(t *testing.T) {
	for name, tt := range map[string]struct {
		prompt string
		code   int
	}{"an answer": {"answer", 0}, "a failure": {"fail", 1}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, func(r *Request) Reply {
				switch {
				case r.Contains("stall please"):
					return Say("…").Stall()
				case r.Last().Text == "fail":
					return Fail(400, "refused")
				}
				return Say("Done.")
			})
			first, host := detach(w, "stall please"), hostOf(w)
			status, err := socket.Probe(t.Context(), w.Sessions()[0])
			w.Must(err)
			client, err := socket.Dial(t.Context(), w.Sessions()[0], status.Version, true)
			w.Must(err)
			for _, request := range []api.Request{api.Abort{UntilIdle: true}, api.Prompt{Content: api.Text("/new")}, api.Prompt{Content: api.Text(tt.prompt)}} {
				_, err = client.Do(t.Context(), request)
				w.Must(err)
			}
			w.Must(client.Close())
			awaitExit(w, host)
			if w.Run("sessions", "wait", first).Code == 0 {
				t.Error("the run that was cut short counts as a success")
			}
			for _, file := range w.Sessions() {
				if header, _, _ := strings.Cut(w.Read(file), "\n"); !strings.Contains(header, `"id":"`+first) {
					harness.Contains(t, w.Read(file), "pi-dsh/outcome")
					w.Expect(tt.code, "sessions", "wait", file)
				}
			}
			equal(t, "sessions", len(w.Sessions()), 2)
		})
	}
}

func TestLeavingASessionDoesNotMeetItsGoal(t *testing.T) {
	w := newWorld(t, Always(Say("Done.")))
	harness.Contains(t, w.Expect(3, "--detach", "--goal", "finish", "/new", "hello").Stderr, "left before its goal was met")
}

func TestWaitingFollowsAHandoff(t *testing.T) {
	for said, tt := range map[string]struct {
		last Reply
		code int
	}{"All done.": {Say("All done."), 0}, "refused": {Fail(400, "refused"), 1}} {
		t.Run(said, func(t *testing.T) {
			w := newWorld(t, Replies(Say("Half done."), tt.last))
			w.InstallHandoff()
			first := strings.TrimSpace(w.Expect(0, "--detach", "build it").Stdout)
			for range 2 { // while it runs, and afterwards
				exit := w.Expect(tt.code, "sessions", "wait", first)
				harness.Contains(t, exit.Stdout+exit.Stderr, said)
			}
		})
	}
}

func TestAStoredHandoffIsFollowed(t *testing.T) {
	w := newWorld(t, nil)
	dir, err := filepath.Abs("testdata")
	w.Must(err)
	w.Write("first.jsonl", strings.Replace(w.Read(filepath.Join(dir, "handoff.jsonl")), "/sessions", dir, 1))
	harness.Contains(t, w.Expect(3, "sessions", "wait", w.Path("first.jsonl")).Stderr, "the goal is paused")
	w.Write("first.jsonl", w.Read(filepath.Join(dir, "handoff.jsonl")))
	harness.Contains(t, w.Expect(1, "sessions", "wait", w.Path("first.jsonl")).Stderr, "no recorded end")
}

func TestARewindPastAnAuditCallsForAnother(t *testing.T) {
	w := newWorld(t, nil)
	w.Model.SetScript(func(r *Request) Reply {
		switch audit := r.HasTool("structured_output"); {
		case audit && w.Exists("done"):
			return Call("structured_output", args{"verdict": "accept", "gaps": []string{}})
		case audit:
			return Call("structured_output", args{"verdict": "reject", "gaps": []string{"it is gone"}})
		case r.Step() == 0 && r.Contains("begin"):
			return Call("create_goal", args{"objective": "finish"}).Call("bash", args{"command": slowWork}).Call("update_goal", args{"action": "complete"})
		}
		return Say("All finished.")
	})
	id := detach(w, "begin")
	awaitFile(w, "began")
	host, s := hostOf(w), w.TUI("attach", id)
	s.Await("Running bash")
	w.Write("go", "")
	w.Expect(0, "sessions", "wait", id)
	s.Type("/undo", harness.Enter)
	s.Await("The goal stays", "Took back")
	kill(w, host)
	harness.Contains(t, w.Expect(3, "-c", "-p", "go on").Stderr, "a new audit did not accept")
}
