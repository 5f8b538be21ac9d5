package agents_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// daemon is a command that starts one, and waits until it has added its number to a file of that name in the home folder.
func daemon(name string) string {
	return `setsid sh -c 'echo $$ >> ~/` + name + `; touch ~/up$0; exec sleep 600' $$ >/dev/null 2>&1 & until [ -e ~/up$$ ]; do sleep 0.01; done`
}

// stopSurvivors ends the daemons of a name that still run, and counts them.
func stopSurvivors(w *harness.World, name string) (alive int) {
	w.T.Helper()
	for pid := range strings.FieldsSeq(w.Read(w.Home + "/" + name)) {
		number, err := strconv.Atoi(pid)
		w.Must(err)
		if id := proc.Identify(number); id.Alive() {
			id.Stop(0)
			alive++
		}
	}
	return alive
}

func encode(value any) string {
	encoded, _ := json.Marshal(value) // the tests' own values always encode
	return string(encoded)
}

func TestOnlyWhatWasStartedForAChildEndsWithIt(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "setsid")
	w := harness.New(t, obey(runsItsTask))
	w.Configure(encode(args{"worktreeSetup": daemon("setup")}))
	// The check needs the setup's daemon. It is repeated in a spare copy once the first child has passed.
	check := "kill -0 $(tail -1 ~/setup) || exit; " + daemon("check")
	w.Expect(0, "-p", callsIn(bash(daemon("lead"))), callsIn(model.Call("workflow", script(`await agent("true", {check: "ls ~/ready"})
		await agent(`+encode(daemon("child"))+`, {merge: true, check: `+encode(check)+`})`))))
	told := w.Model.Last().Text()
	harness.Contains(t, told, "1 agent left commands unfinished")
	if strings.Count(told, "(sleep 600) was stopped") != 1 {
		t.Errorf("the child's own daemon, and no other, should be named:\n%s", told)
	}
	w.Write(w.Home+"/ready", "")
	w.Expect(0, "-c", "-p", callsIn(model.Call("workflow", args{"resume_from": regexp.MustCompile(`wf-\w+`).FindString(told)})))
	harness.Contains(t, w.Sh("wc -l < ~/check"), "2")
	for name, want := range map[string]int{"lead": 1, "setup": 0, "child": 0, "check": 0} {
		if alive := stopSurvivors(w, name); alive != want {
			t.Errorf("%d daemons of the %s still run, want %d", alive, name, want)
		}
	}
}

func TestADaemonOfAKilledSessionsChildEndsWhenThatIsOpened(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "setsid")
	w := harness.New(t, obey(steps(bash(daemon("child")), hang())))
	killed := w.Start("-p", callsIn(model.Call("subagent", args{"task": "serve"})))
	lastRequest(w, func(r *model.Request) bool { return isChild(r) && r.Step() == 1 })
	killed.Kill()
	w.Expect(0, "-c", "-p", "hello")
	if stopSurvivors(w, "child") > 0 {
		t.Error("the daemon outlived its child")
	}
	harness.Contains(t, w.Model.Last().Text(), "(sleep 600) was stopped")
}

func TestWorkThatIsSpoiledAfterItsCheckIsNotMerged(t *testing.T) {
	t.Parallel()
	l := newLead(t, "", runsItsTask)
	const tidiesUp = `sh -c 'trap "echo broken > result; exit" TERM; echo good > result; sleep 600 & wait' >/dev/null 2>&1 & until [ -s result ]; do sleep 0.01; done`
	harness.Contains(t, l.call("workflow", script(`return await agent(`+encode(tidiesUp)+`, {merge: true, check: "grep good result"})`)), "1 failed", "grep good result")
	if l.w.Exists("result") {
		t.Errorf("%q was merged", l.w.Read("result"))
	}
}

func TestAChildIsCheckedOnceItsCommandsHaveStopped(t *testing.T) {
	t.Parallel()
	const spoils = `sh -c 'trap "echo broken > result; exit" TERM; echo good > result; sleep 600 & wait' >/dev/null 2>&1 & until [ -s result ]; do sleep 0.01; done`
	const serves = `sleep 600 >/dev/null 2>&1 & echo $! > server`
	for name, call := range map[string]string{
		"shared files are spoiled":     encode(spoils) + `, {check: "grep good result"}`,
		"its server answers":           encode(serves) + `, {check: "ps -o stat= -p $(cat server) | grep -q '^[RS]'"}`,
		"its server answers, isolated": encode(serves) + `, {check: "ps -o stat= -p $(cat server) | grep -q '^[RS]'", merge: true}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := newLead(t, "", runsItsTask)
			harness.Contains(t, l.call("workflow", script("return await agent("+call+")")), "1 failed")
			if !slices.ContainsFunc(l.w.Model.Requests(), func(r *model.Request) bool { return r.Contains("was stopped before the check") }) {
				t.Error("the child was not told why")
			}
		})
	}
}
