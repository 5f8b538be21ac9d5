package tui_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestQueuedMessagesAreSentOnResume(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"after a kill": syscall.SIGKILL, "after the terminal closes": syscall.SIGHUP} {
		t.Run(name, func(t *testing.T) {
			w := world(t, modeltest.Call("bash", args{"command": "touch started; sleep 600"}), modeltest.Say("turned"), modeltest.Say("all done"))
			s := start(w)
			s.Type("begin", enter)
			harness.Eventually(t, "the command", func() bool { return w.Exists("started") })
			s.Type("afterwards", harness.AltEnter, "turn left", enter)
			s.Await("↳ steer turn left", "↳ follow-up afterwards")
			s.Signal(signal)
			s.Wait()

			start(w, "-c").Await("❯ turn left", "turned", "❯ afterwards", "all done")
			told := w.Model.Last().Text()
			if strings.Count(told, "turn left") != 1 || strings.Count(told, "afterwards") != 1 {
				t.Errorf("each should be there once:\n%s", told)
			}
		})
	}
}
