package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/jobs"
)

// firstQuestionAfter is how long the model is left idle before it is asked about a command. It doubles each time.
const firstQuestionAfter = time.Minute

// overruns holds a turn open for promised jobs, such as a command that
// outlasted its timeout: the model wanted their result. Such a command may be hung, or
// a server, and only the model can tell, so it is asked from time to time.
type overruns struct {
	list    func() []jobs.Status
	agent   *agent.Agent
	notices agent.Notifier
	// wanted may turn true at any time, when the user detaches.
	wanted func() bool

	mu sync.Mutex
	// modelRan is false while a run only carries out commands such as /jobs, which wait for nothing.
	modelRan  bool
	questions int
	cancel    context.CancelFunc
	asking    sync.WaitGroup
}

func (o *overruns) hooks() agent.Hooks {
	return agent.Hooks{BeforeStep: o.beforeStep, BeforeSettle: o.beforeSettle}
}

func (o *overruns) awaits(job jobs.Status) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.wanted() && o.modelRan && isOverrun(job)
}

func isOverrun(job jobs.Status) bool { return job.Promised && job.State == jobs.Running }

// OweResult reports whether a job whose result the model wanted still runs, or its end is among the notices that wait.
func OweResult(all []jobs.Status, waiting []agent.Notice) bool {
	return slices.ContainsFunc(all, func(job jobs.Status) bool {
		tellsOfEnd := func(n agent.Notice) bool { return n.Key == noticeKey(job.ID, "end") }
		return isOverrun(job) || (job.Promised || job.Awaited) && slices.ContainsFunc(waiting, tellsOfEnd)
	})
}

func (o *overruns) beforeStep(context.Context, *agent.Step) error {
	o.stopAsking()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.modelRan = true
	return nil
}

func (o *overruns) beforeSettle(ctx context.Context, _ *agent.Run) (bool, error) {
	o.stopAsking()
	o.mu.Lock()
	defer o.mu.Unlock()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // the wait outlasts the run
	o.cancel = cancel
	pause := firstQuestionAfter << min(o.questions, 6)
	o.asking.Go(func() { o.askAfter(ctx, pause) })
	return false, nil
}

// askAfter goes on looking while the user is there, since they may detach later.
func (o *overruns) askAfter(ctx context.Context, pause time.Duration) {
	for {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		if o.ask() || !slices.ContainsFunc(o.list(), isOverrun) {
			return
		}
	}
}

// stopAsking returns once no question is on its way.
func (o *overruns) stopAsking() {
	o.mu.Lock()
	if o.cancel != nil {
		o.cancel()
	}
	o.mu.Unlock()
	o.asking.Wait()
}

// ask reports whether there was anything to ask about.
func (o *overruns) ask() bool {
	var lines []string
	for _, job := range o.list() {
		if o.awaits(job) {
			lines = append(lines, fmt.Sprintf("%s, for %s", job, time.Since(job.Started).Round(time.Second)))
		}
	}
	if len(lines) == 0 {
		return false
	}
	o.mu.Lock()
	o.questions++
	o.mu.Unlock()
	err := o.notices.Notify(agent.Notice{Key: "job:overruns", Urgent: true, Content: "This run cannot end while it waits for:\n" + strings.Join(lines, "\n") +
		"\nIf that is at work, end your turn to wait on. If it is hung or is a server, stop it with job_kill; a server that must stay is started with run_in_background."})
	if err != nil {
		o.agent.Warn("%v", err)
	}
	return true
}
