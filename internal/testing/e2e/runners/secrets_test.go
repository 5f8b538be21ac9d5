package runners_test

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAKeyThatIsMadeOnARunnerCanBeWrittenBack(t *testing.T) {
	t.Parallel()
	const password = "Tr0ub4dor42x"
	w := newWorld(t, func(r *model.Request) model.Reply {
		if r.Messages[0].Text != task() {
			return obey(r)
		}
		switch r.Step() {
		case 0:
			return bash(`echo DB_PASSWORD=Tr0ub4dor$((6*7))x > .env`)
		case 1:
			return model.Call("read", object{"path": ".env"})
		case 2:
			return model.Call("write", object{"path": ".env", "content": r.Last().Text + "PORT=1\n"}).Call("bash", object{"command": "cp .env copy"})
		}
		return model.Say("done")
	}, nearby(t), nil)
	w.Expect(0, "-p", oneChild(nil))
	harness.Contains(t, w.Read("copy"), password+"\nPORT=1")
	for _, r := range w.Model.Requests() {
		harness.Lacks(t, r.Text(), password)
	}
}
