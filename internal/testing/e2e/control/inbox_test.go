package control_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func notify(w *harness.World, live *harness.Live, notices ...agent.Notice) {
	w.T.Helper()
	for _, n := range notices {
		w.Must(live.Session().Inbox.Notify(n))
	}
}

func TestNoticesRideTheRunInOrderAndInBoundedBatches(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	w := harness.New(t, Replies(Say("busy").After(release), Say("one"), Say("two")))
	live := w.Open(roster.Options{})
	live.Type("go")
	await(w, 1)
	notify(w, live, agent.Notice{Content: "stale", Key: "k"}, agent.Notice{Content: "first"}, agent.Notice{Content: "fresh", Key: "k"}, agent.Notice{Content: strings.Repeat("x", 30000)})
	equal(t, "status", live.Status(), "dsh · 3 notices")
	equal(t, "a waiting notice's label", live.Session().Work()[0].Label, "first")
	close(release)
	live.Settle()
	equal(t, "the batch", w.Model.Requests()[1].Last().Text, "2 notices, oldest first:\n\n1. first\n\n2. fresh")
	equal(t, "the large notice", len(w.Model.Last().Last().Text), 30000)
	equal(t, "status", live.Status(), "dsh")
}

func TestWakesAreCappedAndRefilledByTheUser(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")))
	w.Configure(`{"maxConsecutiveWakes": 1, "noticeCoalesceMs": 0}`)
	live := w.Open(roster.Options{})
	live.Prompt("go")
	for _, step := range []struct {
		notice   agent.Notice
		requests int
	}{{agent.Notice{Content: "wakes"}, 2}, {agent.Notice{Content: "waits"}, 2}, {agent.Notice{Content: "reminder", Urgent: true}, 3}} {
		notify(w, live, step.notice)
		live.Settle()
		equal(t, "requests after "+step.notice.Content, w.Model.Count(), step.requests)
	}
	live.Prompt("again")
	notify(w, live, agent.Notice{Content: "refilled"})
	live.Settle()
	equal(t, "last message", w.Model.Last().Last().Text, "refilled")
}

func TestQuietNoticesWaitForTheUser(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")))
	w.Configure(`{"completionDelivery": "quiet"}`)
	live := w.Open(roster.Options{})
	live.Prompt("go")
	notify(w, live, agent.Notice{Content: "unwanted"}, agent.Notice{Content: "wanted"})
	live.Settle()
	equal(t, "requests", w.Model.Count(), 1)
	equal(t, "show", live.Type("/inbox show n1"), "unwanted")
	live.Type("/inbox drop n1")
	live.Prompt("/inbox flush")
	equal(t, "delivered", w.Model.Last().Last().Text, "wanted")
}

func TestANoticeIsDeliveredOnceAcrossRestartRewindAndFork(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")))
	w.Configure(`{"noticeCoalesceMs": 3600000}`)
	news := agent.Notice{Content: "NEWS", Once: "job-1"}
	live := w.Open(roster.Options{})
	live.Prompt("one")
	notify(w, live, news)
	path := live.Session().Log().Path()

	w.Must(live.Fork(t.Context(), live.Session().Log().Leaf(), true))
	equal(t, "a fork's status", live.Status(), "dsh")
	w.Must(live.Resume(t.Context(), path))
	notify(w, live, news)
	live.Prompt("two")
	equal(t, "deliveries", strings.Count(w.Model.Last().Text(), "NEWS"), 1)

	w.Must(live.Session().Navigate(t.Context(), &roster.Navigation{Target: live.Session().Log().LastUserEntry()}))
	notify(w, live, news)
	live.Prompt("three")
	harness.Lacks(t, w.Model.Last().Text(), "NEWS")
}

func TestACrashAtAnyEntryNeitherLosesNorRepeatsANotice(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")))
	news := agent.Notice{Content: "NEWS", Once: "job-1"}
	live := w.Open(roster.Options{})
	live.Prompt("one")
	path := live.Session().Log().Path()
	size := len(w.Read(path))
	notify(w, live, news)
	live.Settle()
	w.Must(live.Close())
	whole := []byte(w.Read(path))
	for line := range bytes.Lines(whole[size:]) {
		for _, cut := range []int{size + len(line)/2, size + len(line)} {
			w.Must(os.WriteFile(path, whole[:cut], 0o600))
			live = w.Open(roster.Options{Session: roster.SessionOptions{Open: path}})
			notify(w, live, news)
			live.Prompt("two")
			equal(t, "deliveries", strings.Count(w.Model.Last().Text(), "NEWS"), 1)
			w.Must(live.Close())
		}
		size += len(line)
	}
}

func TestAReminderOutlivesTheRunThatFailedBeforeTakingIt(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	w := harness.New(t, Replies(Fail(400, "broken").After(release), Fail(400, "still broken")))
	w.Configure(`{"noticeCoalesceMs": 0}`)
	live := w.Open(roster.Options{})
	live.Type("go")
	await(w, 1)
	notify(w, live, agent.Notice{Content: "reminder", Urgent: true})
	harness.Eventually(t, "its first wake", func() bool { return !live.Session().Work()[0].Awaited })
	close(release)
	harness.Eventually(t, "its delivery", func() bool { return w.Model.Count() == 2 })
	live.Settle()
	harness.Contains(t, w.Model.Last().Text(), "go\nreminder", "left undone")
}

func TestALateNoticeDoesNotHideACutOffReply(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Say("The first half").Ending(FinishLength), Say("Noted."), Say("Both halves.")))
	w.Configure(`{"noticeCoalesceMs": 0}`)
	live := w.Open(roster.Options{})
	live.Type("go")
	await(w, 1)
	live.Settle()
	notify(w, live, agent.Notice{Content: "the build ended", Urgent: true})
	await(w, 2)
	equal(t, "the answer", live.Settle().Reply.Content.Text(), "Both halves.")
	harness.Contains(t, w.Model.Last().Text(), "cut off", "left undone")
}
