package control_test

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAFailedTurnEndsWellOnlyIfItsWorkIsTakenUpAgain(t *testing.T) {
	t.Parallel()
	for name, finishes := range map[string]bool{"it is": true, "only the queued prompt is answered": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			queued := make(chan struct{})
			w := harness.New(t, func(r *Request) Reply {
				if r.N == 1 {
					<-queued
				}
				if r.N == 1 || !finishes && strings.Contains(r.Last().Text, "left undone") {
					return Fail(400, "bad request")
				}
				return Say("Done.")
			})
			host := w.Host(roster.Options{Mode: roster.ModeRPC})
			do := func(r api.Request) api.Reply {
				reply, err := host.Do(t.Context(), r)
				w.Must(err)
				return reply
			}
			do(api.Start{})
			first := do(api.Prompt{Content: api.Text("first")})
			await(w, 1)
			do(api.Prompt{Content: api.Text("second"), FollowUp: true})
			close(queued)
			equal(t, "the first turn has ended well", do(api.Wait{Turn: first.Turn}).Outcome.Failure == nil, finishes)
			harness.Contains(t, w.Model.Last().Text(), "second", "left undone")
		})
	}
}
