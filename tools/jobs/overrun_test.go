package jobs

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/jobs"
)

type noticeChannel chan agent.Notice

func (c noticeChannel) Notify(n agent.Notice) error {
	c <- n
	return nil
}

// A real process would stop the fake clock, so a list stands for the table.
// The user detaches only after the first question was due.
func TestTheModelIsAskedEverMoreRarelyAboutACommandThatDoesNotEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, notices := time.Now(), make(noticeChannel)
		o := &overruns{notices: notices, wanted: func() bool { return time.Since(start) > 90*time.Second }, list: func() []jobs.Status {
			return []jobs.Status{{ID: "bash-1", State: jobs.Running}, {ID: "bash-2", State: jobs.Running, Promised: true, Started: start}}
		}}
		var times []time.Duration
		for range 3 {
			_ = o.beforeStep(context.Background(), nil)
			_, _ = o.beforeSettle(context.Background(), nil)
			if asked := (<-notices).Content; !strings.Contains(asked, "bash-2") || strings.Contains(asked, "bash-1") {
				t.Errorf("asked %q", asked)
			}
			times = append(times, time.Since(start))
		}
		if want := []time.Duration{2 * time.Minute, 4 * time.Minute, 8 * time.Minute}; !slices.Equal(times, want) {
			t.Errorf("asked at %v, want %v", times, want)
		}
	})
}
