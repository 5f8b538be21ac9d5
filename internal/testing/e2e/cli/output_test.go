package cli_test

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestASignalEndsARunWhoseOutputNobodyReads(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"text", "json"} {
		w := harness.New(t, modeltest.Always(modeltest.Say(strings.Repeat("many words ", 30_000)).Paced(1<<16, 0)))
		unread, out, err := os.Pipe()
		w.Must(err)
		defer unread.Close()
		cmd := w.Command(harness.Binary(t), "--mode", mode, "-p", "Talk.")
		cmd.Stdout, cmd.Stderr = out, out
		w.Must(cmd.Start())
		w.Must(out.Close())
		harness.Eventually(t, "the reply", func() bool { return len(w.Sessions()) > 0 && len(w.Entries("message")) == 2 })
		w.Must(cmd.Process.Signal(syscall.SIGTERM))
		tooLate := time.AfterFunc(harness.Patience, func() { _ = cmd.Process.Kill() })
		_ = cmd.Wait()
		tooLate.Stop()
		if code := cmd.ProcessState.ExitCode(); code != api.ExitInterrupted {
			t.Errorf("in %s mode it ended with %d", mode, code)
		}
	}
}
