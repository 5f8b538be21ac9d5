package longruns

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const (
	window = 20_000
	prompt = "Read every page of the book, in order."
)

var pageMark = regexp.MustCompile(`«page (\d+)»`)

// reader is a model that reads a book, a page at each step. It has no memory of
// its own, so a request that lost its place makes it read a page twice or stop.
type reader struct {
	w     *harness.World
	pages int
	// hung is set when the model is left hanging halfway, for the test to kill the program.
	hung atomic.Bool
}

func newReader(t *testing.T, pages, pageBytes int) *reader {
	r := &reader{w: harness.New(t, nil), pages: pages}
	for page := 1; page <= pages; page++ {
		r.w.Write(fmt.Sprint(page, ".txt"), fmt.Sprintf("«page %d» %s", page, strings.Repeat("words ", pageBytes/6)))
	}
	writePicture(r.w)
	r.w.Model.SetScript(r.reply)
	return r
}

func (r *reader) reply(req *modeltest.Request) modeltest.Reply {
	if len(req.Body)/4 > window {
		r.w.T.Errorf("request %d outgrew the window", req.N)
	}
	read := 0
	for _, mark := range pageMark.FindAllStringSubmatch(req.Text(), -1) {
		page, _ := strconv.Atoi(mark[1])
		read = max(read, page)
	}
	switch {
	case req.AsksForSummary():
		return modeltest.Summary(fmt.Sprintf("I have read up to «page %d».", read)).Think("What matters?")
	case !req.Contains(prompt):
		return modeltest.Say("I forget what I was asked.")
	case read == r.pages/2 && r.hung.CompareAndSwap(false, true):
		return modeltest.Say("half a thought").Stall()
	case read == r.pages:
		return modeltest.Say("I read it all.")
	}
	reply := modeltest.Call("read", object{"path": fmt.Sprint(read+1, ".txt")})
	if read%25 == 7 {
		reply = reply.Call("read", object{"path": "picture.png"})
	}
	if read%3 == 2 {
		return reply // models that think adaptively skip it at times
	}
	return reply.Think(fmt.Sprint("Next is number ", read+1))
}

// finish runs the task, with a kill and a resume halfway, and returns the number of compactions.
func (r *reader) finish(route string) int {
	w, t := r.w, r.w.T
	t.Helper()
	// The race detector would make thousands of steps take minutes.
	start := func(args ...string) *harness.Process { return w.Launch(w.Command(harness.PlainBinary(t), args...)) }
	first := start("--model", route, "-p", prompt)
	harness.Eventually(t, "half the book", func() bool {
		if err := w.Model.Err(); err != nil {
			t.Fatalf("the model refused a request; stderr: %s", first.Stderr())
		}
		return r.hung.Load()
	})
	first.Kill()
	exit := start("-c", "-p", "Go on.").Wait()
	if exit.Code != 0 {
		t.Fatalf("the resumed run ended with %+v", exit)
	}
	harness.Contains(t, exit.Stdout, "I read it all.")
	harness.Lacks(t, first.Stderr()+exit.Stderr, "compaction failed", "retry")
	read := 0
	for _, e := range w.Entries("message") {
		if mark := pageMark.FindStringSubmatch(e.Get("message.content.0.text").Str); mark != nil {
			if read++; mark[1] != strconv.Itoa(read) {
				t.Fatalf("step %d read page %s", read, mark[1])
			}
		}
	}
	if read != r.pages {
		t.Errorf("%d of %d pages were read", read, r.pages)
	}
	requests := w.Model.Requests()
	for i, req := range requests {
		if req.AsksForSummary() && req.Cached < len(requests[i-1].Messages) {
			t.Errorf("the summary in request %d found %d messages cached, of the %d that the step before sent", req.N, req.Cached, len(requests[i-1].Messages))
		}
	}
	return len(w.Entries("compaction"))
}

func readBook(t *testing.T, steps int, provider string, m *config.Model, entry func(*harness.World, *config.Model, int) object) {
	t.Parallel()
	r := newReader(t, steps, 1900)
	setUp(r.w, object{provider: entry(r.w, m, window)})
	if n := r.finish(provider + "/" + m.ID); n < steps/30 {
		t.Errorf("%d compactions", n)
	}
}

// fewSteps are enough for a summary of a summary, and for a picture on each side of the kill.
const fewSteps = 60

func TestEveryDefaultModelFinishesALongTask(t *testing.T) {
	t.Parallel()
	protocols := map[string]bool{}
	for _, m := range defaultModels(t) {
		steps := fewSteps
		if !protocols[m.API] {
			protocols[m.API], steps = true, 100
		}
		t.Run(m.Provider, func(t *testing.T) { readBook(t, steps, m.Provider, m, redirected) })
	}
}

func TestQuirksFollowAModelThroughAGateway(t *testing.T) {
	t.Parallel()
	makers := []string{"anthropic", "openai", "google", "deepseek", "moonshotai", "kimi-coding", "zai", "xiaomi"}
	for _, m := range defaultModels(t) {
		if slices.Contains(makers, m.Provider) {
			t.Run(m.ID, func(t *testing.T) { readBook(t, fewSteps, "company", m, behindGateway) })
		}
	}
}

func TestAHundredCompactions(t *testing.T) {
	t.Parallel()
	// A page and the picture fit in the last fifth of the window, or the summary could not use the cache.
	r, m := newReader(t, 556, 10_000), defaultModels(t)[0]
	setUp(r.w, object{m.Provider: redirected(r.w, m, window)})
	if n := r.finish(m.Route()); n < 100 {
		t.Errorf("%d compactions", n)
	}
}
