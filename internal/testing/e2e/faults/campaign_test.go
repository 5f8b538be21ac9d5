//go:build linux

package faults_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func TestKilledAtRandomMoments(t *testing.T) {
	t.Parallel()
	const sessions, killsEach = 5, 40
	for number := range sessions {
		t.Run(fmt.Sprint(number), func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t, number)
			tr.worker.allowHangs()
			exit := tr.begin(func(p *harness.Process, event gjson.Result) {
				if event.Get("type").Str == "tool_execution_start" {
					p.Kill()
				}
			})
			for kills := 1; ; kills++ {
				if exit.Code != -1 {
					t.Fatalf("run %d ended before it was killed: %+v", kills, exit)
				}
				if kills == killsEach {
					break
				}
				exit = tr.resume(tr.killer())
			}
			tr.finish()
			if tr.acknowledged()["schedule_create"] == 0 {
				t.Error("no reminder was set, so none was checked")
			}
		})
	}
}

// killer picks a moment by counting events, so that a slow machine gets as far as a quick one.
// One kill in five falls in the start, while the last crash is being repaired.
func (tr *trial) killer() func(*harness.Process, gjson.Result) {
	events, delay := tr.random.IntN(90), time.Duration(tr.random.Int64N(int64(5*time.Millisecond)))
	if tr.random.IntN(5) == 0 {
		events, delay = 0, 8*delay
	}
	return func(p *harness.Process, event gjson.Result) {
		hung := strings.HasSuffix(event.Get("args.command").Str, endless) && !event.Get("args.run_in_background").Bool()
		if events--; events == -1 || events >= 0 && hung {
			events = -1
			time.Sleep(delay)
			p.Kill()
		}
	}
}
