package programs

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestTheUserWatchesPhasesAndEscapeLeavesARunToResume(t *testing.T) {
	t.Parallel()
	w := harness.New(t, withChildren(modeltest.Always(workflow(reviewAndVerify, args{"args": args{"items": 20}})), func(task string) modeltest.Reply {
		if task == "verify 3" {
			return answer(task).Stall()
		}
		return answer(task)
	}))
	screen := w.TUI("go")
	harness.Eventually(t, "every child to start", func() bool { return w.Model.Count() == 41 })
	screen.Await("Review", "20/20 done", "Verify", "19/20 done, 1 running", "1 workflow")
	screen.Type(harness.Escape)
	screen.Await("40 agents started", `resume_from: "`+runID(w))
	screen.AwaitGone("1 workflow")
}

func TestSubCallsShowUnderTheirProgram(t *testing.T) {
	t.Parallel()
	w := harness.New(t, inTurn(runCode("js", `console.log("step", 40 + 2); await tools.read({path: "no" + "tes.txt"}); await tools.bash({command: "until [ -e go ]; do sleep 0.05; done"}); return [1, 2]`)))
	w.Write("notes.txt", "text")
	screen := w.TUI("go")
	screen.Await("step 42", "notes.txt", "bash")
	w.Write("go", "")
	screen.Await("[1,2]", "finished", "✓ read notes.txt", "✓ bash until")
}
