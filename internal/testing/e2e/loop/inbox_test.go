package loop_test

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func resume(w *harness.World, path string) *harness.Live {
	return w.Open(roster.Options{Session: roster.SessionOptions{Open: path}})
}

// marks lists, in order, the [bracketed] words in the last request.
func marks(w *harness.World) string {
	var told strings.Builder
	for _, m := range w.Model.Last().Of(User) {
		told.WriteString(m.Text)
	}
	return strings.Join(regexp.MustCompile(`\[[a-z -]+\]`).FindAllString(told.String(), -1), "")
}

// busy opens a session whose first reply waits until release is closed.
func busy(t *testing.T) (w *harness.World, live *harness.Live, release chan struct{}) {
	t.Parallel()
	release = make(chan struct{})
	w = harness.New(t, Always(Say("ok").After(release)))
	live = w.Open(roster.Options{})
	live.Type("[start]")
	await(w, 1)
	return w, live, release
}

func TestAPromptThatIsTakenAtOnceLeavesNoTraceInTheInbox(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")))
	live := w.Open(roster.Options{})
	live.Prompt("one")
	live.Prompt("two")
	harness.Lacks(t, w.Read(live.Session().Log().Path()), "pi-dsh/inbox", "inboxId")
}

func TestACrashAtAnyEntryNeitherLosesNorRepeatsAQueuedMessage(t *testing.T) {
	w, live, release := busy(t)
	submit(t, live, "[later]", true)
	live.Session().Withdraw(submit(t, live, "[taken back]", false))
	submit(t, live, "[steer]", false)
	w.Must(live.Session().AddMessage(llm.NewCustom("note", "[aside]", true)))
	path := live.Session().Log().Path()
	size := len(w.Read(path))
	close(release)
	live.Settle()
	w.Must(live.Close())
	whole := []byte(w.Read(path))
	for line := range bytes.Lines(whole[size:]) {
		for _, cut := range []int{size, size + len(line)/2, size + len(line)} {
			w.Must(os.WriteFile(path, whole[:cut], 0o600))
			live = resume(w, path)
			live.Prompt("[next]")
			if got, want := marks(w), "[start][aside][steer][later][next]"; got != want {
				t.Errorf("cut at byte %d: the model has %s, want %s", cut, got, want)
			}
			w.Must(live.Close())
		}
		size += len(line)
	}
}

func TestAQueuedImageIsWrittenOnceAndOutlastsAnExit(t *testing.T) {
	w, live, release := busy(t)
	const pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
	_, err := live.Session().Submit(t.Context(), agent.Input{Content: append(llm.Text("look"), llm.Block{Type: llm.BlockImage, MimeType: "image/png", Data: pixel})})
	w.Must(err)
	path := live.Session().Log().Path()
	w.Must(live.Close())
	close(release)
	if n := strings.Count(w.Read(path), pixel); n != 1 {
		t.Errorf("the log holds the image %d times", n)
	}
	live = resume(w, path)
	live.Session().Wake()
	live.Settle()
	if last := w.Model.Last().Last(); len(last.Images) != 1 || last.Images[0].Data != pixel {
		t.Errorf("the last message is %+v", last)
	}
}

func TestAStoredInboxOpens(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("ok")))
	stored, err := os.ReadFile("testdata/inbox.jsonl")
	w.Must(err)
	w.Write("old.jsonl", strings.ReplaceAll(string(stored), "WORKSPACE", w.Workspace))
	live := resume(w, w.Path("old.jsonl"))
	if queued := live.Session().Queued(); len(queued) != 2 || queued[0].Typed.Text() != "/template" {
		t.Fatalf("queued: %+v", queued)
	}
	live.Prompt("[next]")
	if got, want := marks(w), "[start][delivered][aside][from an agent][notice][follow-up][next]"; got != want {
		t.Errorf("the model has %s, want %s", got, want)
	}
	for once, want := range map[string]agent.DeliveryState{"a": agent.Dropped, "b": agent.Delivered, "m-1": agent.Delivered, "other": agent.Unsent} {
		if got := live.Session().DeliveryState(once); got != want {
			t.Errorf("the state of %s is %d, want %d", once, got, want)
		}
	}
}

func TestTheLogGrowsInProportionToTheNotices(t *testing.T) {
	w, live, release := busy(t)
	const jobs = 1000
	for n := range jobs {
		key := fmt.Sprint("job-", n)
		_, err := live.Session().QueueNotice(agent.Notice{Content: "<" + key + " has ended>", Key: key, Once: key})
		w.Must(err)
	}
	close(release)
	live.Settle()
	if told := strings.Count(w.Model.Last().Text(), " has ended>"); told != jobs {
		t.Errorf("the model was told of %d jobs", told)
	}
	if size := len(w.Read(live.Session().Log().Path())); size > 400*jobs {
		t.Errorf("the session has %d bytes", size)
	}
}

func TestAFullInboxRefusesMoreAndLosesNothing(t *testing.T) {
	w, live, _ := busy(t)
	var err error
	for range 1001 {
		_, err = live.Session().Submit(t.Context(), agent.Input{Content: llm.Text("more"), Source: agent.FromExtension})
	}
	harness.Contains(t, fmt.Sprint(err), "1000 messages already wait")
	for range 10001 {
		_, err = live.Session().QueueNotice(agent.Notice{Content: "news"})
	}
	harness.Contains(t, fmt.Sprint(err), "10000 notices already wait")
	path := live.Session().Log().Path()
	w.Must(live.Close())
	if s := resume(w, path).Session(); len(s.Queued()) != 1000 || len(s.Notices()) != 10000 {
		t.Errorf("%d messages and %d notices wait", len(s.Queued()), len(s.Notices()))
	}
}
