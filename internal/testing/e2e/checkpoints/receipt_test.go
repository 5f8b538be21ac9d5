//go:build linux

package checkpoints_test

import (
	"os"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// pursue has the model run one command and claim its goal, which the auditor accepts.
func (w world) pursue(code int, command, check string) harness.Exit {
	w.T.Helper()
	return w.pursueFor("accept", code, command, check)
}

func (w world) pursueFor(verdict string, code int, command, check string) harness.Exit {
	w.T.Helper()
	return w.pursueWith(verdict, code, command, "--goal", "Write the answer.", "--check", check)
}

func (w world) pursueWith(verdict string, code int, command string, flags ...string) harness.Exit {
	w.T.Helper()
	step := 0
	w.Model.SetScript(func(r *model.Request) model.Reply {
		if r.HasTool("structured_output") {
			return model.Call("structured_output", args{"verdict": verdict, "gaps": []string{}, "summary": "It is there."})
		}
		switch step++; step {
		case 1:
			return bash(command)
		case 2:
			return model.Call("update_goal", args{"action": "complete"})
		}
		return model.Say("Done.")
	})
	return w.Expect(code, append(flags, "-p", "--receipt", "receipt.json")...)
}

func TestAReceiptCanBeVerifiedWithoutAModel(t *testing.T) {
	testenv.Need(t, "bwrap")
	// As in a Python environment, the installed part names the workspace by its absolute path.
	w := newWorld(t, `echo deps > .gitignore; mkdir deps; echo "echo used >> $PWD/deps/uses; grep -q 42 $PWD/answer" > deps/run; echo old > a_test.go`)
	harness.Contains(t, w.Expect(1, "verify").Stderr, "has a receipt")
	harness.Contains(t, w.pursue(0, "echo 42 > answer; echo new > a_test.go", "echo checked; sh deps/run").Stderr, "Receipt: goal complete", "exited 0", "a_test.go")
	receipt := gjson.Parse(w.Read("receipt.json"))
	if got := receipt.Get(`[objective,outcome,check.exitCode,check.output,audit.accepted,files.#.path,files.#.role]|@ugly`).Raw; got != `["Write the answer.","complete",0,"checked\n",true,["a_test.go","answer"],["test"]]` || receipt.Get("spend.tokens").Int() == 0 {
		t.Errorf("got %s in %s", got, receipt)
	}

	w.Model.SetScript(func(*model.Request) model.Reply {
		t.Error("verify asked the model")
		return model.Say("No.")
	})
	harness.Contains(t, w.Expect(0, "verify").Stdout, "passes", "has not changed since", "a_test.go")
	w.Write("answer", "broken")
	before := w.picture()
	harness.Contains(t, w.Expect(0, "verify", w.id()).Stdout, "passes", "has changed since", "changed answer")
	w.want(before, "after verifying")

	w.Write("deps/run", "exit 7")
	harness.Contains(t, w.Expect(1, "verify").Stderr, "exit code 7")
}

func TestAGoalInAWorktreeHasItsIgnoredSpecAndIsVerifiedThere(t *testing.T) {
	w := newWorld(t, "echo local > .gitignore; mkdir local; echo THE SPEC > local/spec.md")
	w.pursueWith("accept", 0, "mkdir local; touch answer local/built", "--worktree", "--goal", "Follow @local/spec.md", "--check", "ls answer local/built")
	harness.Contains(t, w.Read("receipt.json"), "THE SPEC")
	harness.Contains(t, w.Expect(0, "verify").Stdout, "worktree", "has not changed since")
}

func TestAReceiptHasNoCheckOfAnEarlierTry(t *testing.T) {
	w := newWorld(t, "")
	w.pursueFor("reject", 3, "touch answer", "ls answer")
	harness.Contains(t, w.pursueWith("accept", 0, "rm answer", "-c", "--goal", "Write the answer.", "/goal --check").Stderr, "check: none was run")
	harness.Contains(t, w.Expect(1, "verify").Stderr, "no run of a check")
}

func TestARunOfCommandsAloneAnswersForItsReceipt(t *testing.T) {
	w := newWorld(t, "")
	w.pursue(0, "echo 42 > answer", "grep 42 answer")
	w.Expect(0, "-c", "-p", "--receipt", "receipt.json", "/goal")
	harness.Contains(t, w.Read("receipt.json"), `"outcome": "complete"`)
	w.Write("answer", "broken")
	for range 2 { // the goal is met as the first begins, and paused as the second does
		w.Expect(3, "-c", "-p", "--receipt", "receipt.json", "/goal")
		harness.Contains(t, w.Read("receipt.json"), `"outcome": "paused"`)
	}
}

func TestARunThatCannotStartLeavesNoOlderReceipt(t *testing.T) {
	w := newWorld(t, "")
	w.pursue(0, "echo 42 > answer", "grep 42 answer")
	older := w.Read("receipt.json")
	for _, mistake := range [][]string{
		{"--model", "mistyped"}, {"--budget-usd", "two"}, {"-z"}, {"@missing.txt"}, {"--session", "missing"},
		{"-c", "--tools", "read"},               // the session opens, and still has the goal that was met
		{"--check", "false", "--check", "true"}, // the second must not replace the first
	} {
		w.Write("receipt.json", older)
		if exit := w.Run(append(mistake, "-p", "--goal", "Work.", "--receipt", "receipt.json")...); exit.Code == 0 || w.Exists("receipt.json") {
			t.Errorf("%v: exit code %d, and the older receipt is there: %t", mistake, exit.Code, w.Exists("receipt.json"))
		}
	}
	w.Write("receipt.json", older)
	w.Model.SetScript(model.Always(model.Say("It was met.")))
	w.Expect(0, "-p", "@receipt.json", "Explain this.", "--receipt", "receipt.json")
	harness.Contains(t, w.Model.Last().Text(), `"outcome": "complete"`)

	w.Write("receipt.json", older)
	w.Must(os.Symlink("receipt.json", w.Path("link.json")))
	w.Expect(2, "-z", "--receipt", "link.json")
	if _, err := os.Readlink(w.Path("link.json")); err != nil || w.Exists("receipt.json") {
		t.Errorf("the link must stay (%v), and the older receipt behind it must go", err)
	}
}

func TestEachTryOfAGoalHasItsOwnReceipt(t *testing.T) {
	w := newWorld(t, "")
	for _, file := range []string{"first", "second"} {
		w.Model.SetScript(func(*model.Request) model.Reply {
			if w.Exists(file) {
				return model.Fail(400, "no")
			}
			return bash("touch " + file)
		})
		w.Expect(1, "-c", "-p", "--goal", "Work.", "--receipt", "receipt.json")
		harness.Contains(t, w.Read("receipt.json"), `"path": "`+file+`"`)
		harness.Contains(t, w.Expect(3, "verify").Stderr, "no run of a check")
	}
}

func TestAnUnmetGoalHasAReceiptToo(t *testing.T) {
	w := newWorld(t, "")
	w.pursue(3, "echo 41 > answer", "grep 42 answer")
	if receipt := gjson.Parse(w.Read("receipt.json")); receipt.Get("outcome").Str == "complete" || receipt.Get("check.exitCode").Int() != 1 {
		t.Errorf("got %s", receipt)
	}
	w.Expect(1, "verify")
}

func TestALaterRunHasAReceiptOnlyForWhatItProves(t *testing.T) {
	w := newWorld(t, "")
	w.pursue(0, "echo 42 > answer", "grep 42 answer")
	later := func(code int, command string, last model.Reply, flags ...string) string {
		t.Helper()
		first := w.Model.Count() + 1
		w.Model.SetScript(func(r *model.Request) model.Reply {
			switch {
			case r.HasTool("structured_output"):
				return model.Call("structured_output", args{"verdict": "accept", "gaps": []string{}})
			case r.N == first:
				return bash(command)
			}
			return last
		})
		return w.Expect(code, append(flags, "-c", "-p", "go on")...).Stderr
	}
	done, asked := model.Say("Done."), []string{"--receipt", "receipt.json"}
	later(0, "echo 42 again > answer", done, asked...)
	harness.Contains(t, w.Read("receipt.json"), `"outcome": "complete"`, "42 again")

	// A run that asks for no receipt claims nothing about a goal that is over.
	receipts := len(w.Entries("pi-dsh/receipt"))
	harness.Lacks(t, later(0, "echo 40 > answer", done), "Receipt")
	if len(w.Entries("pi-dsh/receipt")) != receipts {
		t.Error("a run that proved nothing stored a receipt")
	}

	later(1, "echo 41 > answer", model.Fail(400, "no"), asked...)
	harness.Contains(t, w.Read("receipt.json"), `"outcome": "unfinished"`)

	later(3, "true", done, asked...)
	harness.Contains(t, w.Read("receipt.json"), `"outcome": "paused"`, `"exitCode": 1`)
	later(3, "touch more", done)
	harness.Contains(t, w.Entries("pi-dsh/receipt")[receipts+2].Raw, `"path":"more"`)
}
