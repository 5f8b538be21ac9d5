package programs

import (
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// The default delays and the five minutes are both scaled down a hundredfold.
func TestAFiveMinuteOutageLosesNoChild(t *testing.T) {
	t.Parallel()
	const script = `
		const answers = await parallel(Array.from({length: 200}, (_, i) => () => agent("review " + i)))
		return answers.filter((answer, i) => answer === "seen review " + i).length + " answered"`
	began := sync.OnceValue(time.Now)
	w := harness.New(t, withChildren(inTurn(workflow(script, nil)), func(task string) modeltest.Reply {
		if time.Since(began()) < 5*time.Minute/100 {
			return modeltest.Fail(503, "down")
		}
		return answer(task)
	}))
	w.Write(filepath.Join(w.AgentDir, "settings.json"), `{"retry":{"baseDelayMs":20,"maxAgentDelayMs":600}}`)
	w.Expect(0, "--model", modeltest.Route, "-p", "go")
	harness.Contains(t, results(w)[0], "200 answered")
	if n := w.Model.Count(); n <= 202 {
		t.Errorf("%d requests: no child met the outage", n)
	}
}
