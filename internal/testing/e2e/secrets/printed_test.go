package secrets

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const printedLine = "API_TOKEN=" + ghToken + "\n"

func TestAPrintedKeyIsMaskedAndCanBeStored(t *testing.T) {
	t.Parallel()
	const await = "; until [ -e go ]; do sleep 0.02; done; "
	read := call("job_output", args{"job_id": "bash-1", "wait": true})
	inTwoReadings := func(first string) []modeltest.Reply {
		return []modeltest.Reply{
			call("bash", args{"command": "head -c " + first + " vendor/x/.e*" + await + "tail -c +$((" + first + "+1)) vendor/x/.e*", "run_in_background": true}),
			bash(`until grep -qs API_TO "$(cat ../state)"/jobs/*/*.log; do sleep 0.02; done`),
			call("job_output", args{"job_id": "bash-1"}), bash("touch go"), read,
		}
	}
	for name, replies := range map[string][]modeltest.Reply{
		"in a dependency":    {bash("grep -rh API_TOKEN .")},
		"in colour":          {bash("grep -rh --color=always TOK .")},
		"in progress":        {bash("cat vendor/x/.e*; sleep 0.3")},
		"in a long output":   {bash("seq 30000; cat vendor/x/.e*")},
		"in a folded output": {bash("yes a | head -40000; cat vendor/x/.e*; yes b | head -40000")},
		"by a job":           {call("bash", args{"command": "cat vendor/x/.e*", "run_in_background": true, "notify_on": "TOKEN"}), read},
		"cut in its name":    inTwoReadings("6"),
		"cut in its value":   inTwoReadings("24"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var stored bool
			w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
				if len(replies) > 0 {
					reply := replies[0]
					replies = replies[1:]
					return reply
				}
				if !stored {
					stored = true
					return call("write", args{"path": "key", "content": mask.FindString(r.Text()[strings.LastIndex(r.Text(), "KEN=")+1:])})
				}
				return say("done")
			})
			w.Write("vendor/x/.env", printedLine)
			w.Write("../state", w.StateDir)
			assertNoLeak(w, w.Expect(0, "--mode", "json", "go").Stdout)
			if got := w.Read("key"); got != ghToken {
				t.Errorf("stored %q", got)
			}
		})
	}
}

func TestAFileWithAPrintedKeyCanBeEditedAfterAResume(t *testing.T) {
	t.Parallel()
	const example, placeholder = "API_TOKEN=sk_test_4eC39HqLyjWDarjtT1zdp7dc\n", "DB_PASSWORD=Str0ngPassw0rd\n"
	w := harness.New(t, modeltest.Replies(bash("cat run.sh .env.example").Call("read", args{"path": "README.md"}), say("read")))
	w.Write("run.sh", printedLine+"serve 1\n")
	w.Write("README.md", example)
	w.Write(".env.example", placeholder)
	w.Expect(0, "-p", "look")
	harness.Contains(t, w.Model.Last().Text(), strings.Fields(example+placeholder)...)
	stale := mask.FindString(w.Model.Last().Text())
	edit := call("edit", args{"path": "run.sh", "edits": []args{{"oldText": stale + "\nserve 1", "newText": stale + "\nserve 2"}}})
	w.Model.SetScript(modeltest.Replies(edit, call("read", args{"path": "run.sh"}), edit, say("done")))
	w.Expect(0, "-c", "-p", "change it")
	harness.Contains(t, w.Model.Last().Text(), "no longer known")
	harness.Contains(t, w.Read("run.sh"), printedLine+"serve 2\n")
	assertNoLeak(w)
}

func TestACheckNeverRunsWithAMaskInPlaceOfAForgottenKey(t *testing.T) {
	t.Parallel()
	for check, want := range map[string]string{
		"! grep -F " + refresh + " run.sh":                            "no longer known",
		"API_TOKEN=" + ghToken + " printenv API_TOKEN | wc -c; false": fmt.Sprintln(len(ghToken) + 1),
	} {
		w := harness.New(t, modeltest.Replies(bash("cat run.sh"), say("later"), say("later").Stall()))
		w.Write("run.sh", printedLine+"OTHER_TOKEN="+refresh)
		process := w.Start("-p", "--goal", "remove the key", "--check", check)
		harness.Eventually(t, "the second round", func() bool { return w.Model.Count() > 2 })
		process.Kill()

		before := w.Model.Count()
		w.Model.SetScript(func(*modeltest.Request) modeltest.Reply {
			if w.Model.Count() > before+1 {
				return say("later").Stall()
			}
			goals := w.Entries("pi-dsh/goal")
			goal := goals[len(goals)-1].Get("data")
			return call("update_goal", args{"goal_id": goal.Get("id").Str, "revision": goal.Get("revision").Int(), "action": "complete"})
		})
		process = w.Start("-c", "-p", "/goal resume")
		harness.Eventually(t, "the check's report", func() bool { return w.Model.Count() > before+1 })
		process.Kill()
		harness.Contains(t, w.Model.Last().Text(), want)
	}
}

func TestAKeyThatBeginsAsAKnownOneIsMaskedWhole(t *testing.T) {
	t.Parallel()
	const header = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9."
	w := harness.New(t, modeltest.Replies(bash("cat ../first"), bash("cat ../second"), say("done")))
	w.Write("../first", "ANON_KEY="+header+refresh)
	w.Write("../second", "SERVICE_KEY="+header+ghToken)
	w.Expect(0, "-p", "go")
	assertNoLeak(w)
}
