package files

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAMisspeltToolIsPointedOut(t *testing.T) {
	w := harness.New(t, modeltest.Replies())
	live := w.Open(roster.Options{Tools: roster.ToolOptions{Exclude: []string{"writ", "edit", "job_*", "mcp__later__*"}}})
	equal(t, live.Told(), `no tool here is named "writ" (the nearest is "write")`)
}
