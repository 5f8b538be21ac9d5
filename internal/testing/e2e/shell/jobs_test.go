package shell

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func awaitNotice(w *harness.World, live *harness.Live, part string) {
	w.T.Helper()
	harness.Eventually(w.T, "a notice with "+part, func() bool { return w.Model.Last().Contains(part) })
	live.Settle()
}

func TestTimeoutPromotesAndTheNoticeComesOnce(t *testing.T) {
	w := newWorld(t)
	live := w.Open(roster.Options{})
	live.Prompt("hello")
	promoted := use(live, "bash", call{Command: "echo early; " + untilGo + "echo late; exit 3", Description: "slow build", Timeout: 1})
	harness.Contains(t, promoted, "still running after 1s", "bash-1")
	waited := use(live, "job_output", call{Job: "bash-1", Wait: true, TimeoutMs: 10})
	harness.Contains(t, waited, "[status: running]")
	equal(t, live.Status(), "dsh · 1 job")
	equal(t, use(live, "job_list", call{}), "bash-1 [bash] running — slow build")

	w.Write("go", "")
	const notice = "bash-1 [bash] completed (exit code 3) — slow build"
	awaitNotice(w, live, notice)
	live = live.Reopen()
	live.Prompt("anything else?")
	if n := strings.Count(w.Model.Last().Text(), notice); n != 1 {
		t.Errorf("the notice came %d times", n)
	}
	equal(t, use(live, "job_output", call{Job: "bash-1"}), "early\nlate\n[exit code: 3]\n[status: completed]")
	equal(t, use(live, "job_output", call{Job: "bash-1"}), "(no new output)\n[exit code: 3]\n[status: completed]")
	harness.Contains(t, use(live, "bash", call{Command: "true", Background: true}), "bash-2")
}

func TestWaitAndKillReportInPlaceOfANotice(t *testing.T) {
	w := newWorld(t)
	w.Configure(`{"completionDelivery": "quiet"}`)
	live := w.Open(roster.Options{})
	use(live, "bash", call{Command: "echo built", Background: true})
	equal(t, use(live, "job_output", call{Job: "bash-1", Wait: true, TimeoutMs: 90_000}), "built\n[exit code: 0]\n[status: completed]")
	use(live, "bash", call{Command: "trap 'echo tidied; exit' TERM; sleep 600 & echo $! > pid; wait", Background: true})
	awaitPID(w)
	equal(t, use(live, "job_kill", call{Job: "bash-2", Reason: "not needed"}), "cancellation-requested: bash-2 [status: killed (not needed)]")
	equal(t, use(live, "job_output", call{Job: "bash-2"}), "tidied\n[status: killed (not needed)]")
	harness.Contains(t, use(live, "job_kill", call{Job: "bash-1"}), "already-finished")
	harness.Contains(t, use(live, "job_output", call{Job: "../bash-9"}), "Error: no such job", "job_list")
	live.Prompt("hello")
	live.Reopen().Prompt("again")
	harness.Lacks(t, w.Model.Last().Text(), "Background job")
}

func TestNotifyOnWakesTheAgent(t *testing.T) {
	w := newWorld(t)
	live := w.Open(roster.Options{})
	live.Prompt("hello")
	harness.Contains(t, use(live, "bash", call{Command: "touch ran", Background: true, NotifyOn: "("}), "Error:", "missing closing )")
	use(live, "bash", call{Command: "echo starting; echo listening on 80; echo listening on 81; sleep 600", Description: "server", Background: true, NotifyOn: `listening on \d+`})
	awaitNotice(w, live, `"listening on 80"`)
	live.Reopen().Prompt("again")
	if n := strings.Count(w.Model.Last().Text(), "listening on"); n != 1 || w.Exists("ran") {
		t.Errorf("%d matches were reported; the refused command ran: %t", n, w.Exists("ran"))
	}
}

func TestTheUserSeesAndKillsJobs(t *testing.T) {
	w := newWorld(t)
	live := w.Open(roster.Options{})
	live.Prompt("hello")
	equal(t, live.Type("/jobs"), "No jobs.")
	for range 2 {
		use(live, "bash", call{Command: "echo serving; sleep 600", Background: true})
	}
	var item agent.Item
	for _, widget := range live.Session().Widgets() {
		if widget.ID == "jobs" {
			item = widget.Items[0]
		}
	}
	harness.Eventually(t, "the tail", func() bool { return item.Detail() == "serving" })
	equal(t, live.Type("/jobs show bash-1"), "serving")
	harness.Contains(t, use(live, "job_output", call{Job: "bash-1"}), "serving")
	_, err := item.Actions[0].Run(t.Context(), "")
	w.Must(err)
	harness.Contains(t, live.Type("/jobs kill bash-2"), "killed (by the user)")
	awaitNotice(w, live, "bash-2 [bash] killed (by the user)")
	if len(leftovers(w)) > 0 || live.Status() != "dsh" {
		t.Errorf("status %q, with leftovers %v", live.Status(), leftovers(w))
	}
}

func TestAnotherSessionDoesNotSeeTheJob(t *testing.T) {
	w := newWorld(t)
	use(w.Open(roster.Options{}), "bash", call{Command: "sleep 600", Background: true})
	harness.Contains(t, use(w.Open(roster.Options{}), "job_kill", call{Job: "bash-1"}), "no such job")
	if len(leftovers(w)) != 1 {
		t.Error("the job is gone")
	}
}
