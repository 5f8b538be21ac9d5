package files

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/app"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAMisspeltToolIsPointedOut(t *testing.T) {
	w := harness.New(t, modeltest.Replies())
	live := w.Open(app.Options{Tools: app.ToolOptions{Exclude: []string{"writ", "edit", "job_*", "mcp__later__*"}}})
	equal(t, live.Told(), `no tool here is named "writ" (the nearest is "write")`)
}
