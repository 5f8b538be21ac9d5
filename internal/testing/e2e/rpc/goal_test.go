package rpc_test

import (
	"bufio"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// claimEachRound completes the goal in every round, and accepts it as the auditor.
func claimEachRound(r *modeltest.Request) modeltest.Reply {
	switch {
	case r.HasTool("structured_output"):
		return modeltest.Call("structured_output", map[string]any{"verdict": "accept", "gaps": []string{}})
	case strings.Contains(r.Last().Text, "<goal_round>"):
		return modeltest.Call("update_goal", map[string]any{"action": "complete"})
	}
	return modeltest.Say("Done.")
}

func hasResult(r *modeltest.Request, part string) bool {
	results := r.Results()
	return len(results) > 0 && strings.Contains(results[0].Text, part)
}

func TestAGoalHasItsFinalCheckBeforeTheAgentSettles(t *testing.T) {
	t.Parallel()
	w := harness.New(t, claimEachRound)
	c := connect(w)
	c.call(`"type":"prompt","message":"/goal finish it --check echo >> ../runs; test $(( $(wc -l < ../runs) % 2 )) = 1"`)
	harness.Contains(t, c.await(`type=="agent_settled"`).Get("errorMessage").Str, "the goal is paused")
	harness.Contains(t, c.Stderr(), "its check no longer passes")
	w.Must(c.stdin.Close())
	if code := c.Wait().Code; code != 3 {
		t.Errorf("exit %d", code)
	}
}

func TestACompletedGoalSettlesOnlyOnceItsChildHasReported(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch child := !r.Contains("finish it"); {
		case child && r.Step() == 0:
			return modeltest.Call("bash", map[string]any{"command": "until test -e ../release; do sleep 0.05; done"})
		case child:
			return modeltest.Say("Dug it all up.")
		case r.HasTool("structured_output"):
			return claimEachRound(r)
		case r.Step() == 0:
			return modeltest.Call("update_goal", map[string]any{"action": "complete"})
		case r.Step() == 1:
			return modeltest.Call("subagent", map[string]any{"task": "dig"})
		}
		return modeltest.Say("Done.")
	})
	c := connect(w)
	c.call(`"type":"prompt","message":"/goal finish it"`)
	c.await(`message.stopReason=="stop"`)
	w.Write("../release", "")
	c.await(`type=="agent_settled"`)
	beforeVerdict, _, _ := strings.Cut(c.Stdout(), `"agent_settled"`)
	harness.Contains(t, beforeVerdict, "Dug it all up.")
}

func TestAGoalIsCheckedAgainWhenTheClientLeaves(t *testing.T) {
	t.Parallel()
	w := harness.New(t, claimEachRound)
	w.Write("../done", "")
	c := connect(w)
	c.call(`"type":"prompt","message":"/goal finish it --check test -e ../done"`)
	harness.Lacks(t, c.await(`type=="agent_settled"`).Raw, "errorMessage")
	w.Sh("rm ../done")
	w.Must(c.stdin.Close())
	if code := c.Wait().Code; code != 3 {
		t.Errorf("exit %d", code)
	}
}

func TestAnUnmetGoalIsReportedWhileAChildWorksAndWhenItIsTakenUpAgain(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch {
		case !r.Contains("delegate, then pause"):
			return modeltest.Say("Working.").Stall()
		case r.Step() == 0:
			return modeltest.Call("create_goal", map[string]any{"objective": "finish it"})
		case r.Step() == 1:
			return modeltest.Call("subagent", map[string]any{"task": "dig"})
		case r.Step() == 2:
			return modeltest.Call("update_goal", map[string]any{"action": "pause"})
		}
		return modeltest.Say("Paused.")
	})
	c := connect(w)
	c.call(`"type":"prompt","message":"delegate, then pause"`)
	harness.Contains(t, c.await(`type=="agent_settled"`).Get("errorMessage").Str, "the goal is paused")
	w.Must(c.stdin.Close())
	c.Wait()

	c = connect(w, "-c")
	c.send(`{"type":"prompt","message":"/goal resume"}`)
	w.Must(c.stdin.Close())
	if code := c.Wait().Code; code != 3 {
		t.Errorf("exit %d", code)
	}
}

func TestACloneDoesNotMeetTheGoalThatItCopies(t *testing.T) {
	t.Parallel()
	c := connect(harness.New(t, modeltest.Always(modeltest.Say("Done."))))
	c.call(`"type":"prompt","message":"/goal finish it"`)
	c.await(`type=="agent_settled"`)
	c.call(`"type":"clone"`)
	if err := c.stdin.Close(); err != nil {
		t.Fatal(err)
	}
	if code := c.Wait().Code; code != 3 {
		t.Errorf("exit %d", code)
	}
}

func TestPromisedWorkIsNoSuccessUntilItHasEnded(t *testing.T) {
	t.Parallel()
	const held = `until test -e ../release -o ! -d "$PWD"; do sleep 0.05; done`
	for name, start := range map[string]modeltest.Reply{
		"a child":              modeltest.Call("subagent", map[string]any{"task": "dig"}),
		"a command that lasts": modeltest.Call("bash", map[string]any{"command": held, "timeout": 1}),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
				switch {
				case len(r.Of(modeltest.ToolResult)) > 0:
					return modeltest.Say("Done.")
				case r.Contains("begin it"):
					return start
				}
				return modeltest.Call("bash", map[string]any{"command": held})
			})
			stays, leaves := connect(w), connect(w)
			for _, c := range []*client{stays, leaves} {
				c.call(`"type":"prompt","message":"begin it"`)
				harness.Contains(t, c.await(`type=="agent_settled"`).Get("errorMessage").Str, "the work is not finished")
			}
			w.Must(leaves.stdin.Close())
			early := leaves.Wait().Code
			w.Write("../release", "")
			harness.Eventually(t, "success", func() bool { return strings.Contains(stays.Stdout(), `"agent_settled","aborted":false}`) })
			w.Must(stays.stdin.Close())
			if late := stays.Wait().Code; early != 1 || late != 0 {
				t.Errorf("exit %d before the work's end, and %d after it", early, late)
			}
		})
	}
}

func TestAClientThatLeavesGetsTheVerdictOnTheLastRun(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Always(modeltest.Fail(400, "no")))
	c := connect(w)
	c.call(`"type":"prompt","message":"begin it"`)
	c.await(`type=="agent_settled"`)
	w.Must(c.stdin.Close())
	if code := c.Wait().Code; code != 1 {
		t.Errorf("exit %d", code)
	}
}

func TestAFollowUpThatMissedItsRunIsNoSuccess(t *testing.T) {
	t.Parallel()
	c := connect(harness.New(t, answer))
	c.call(`"type":"prompt","message":"begin it"`)
	c.await(`type=="agent_settled"`)
	c.call(`"type":"follow_up","message":"then test it"`)
	if err := c.stdin.Close(); err != nil {
		t.Fatal(err)
	}
	if exit := c.Wait(); exit.Code != 1 || !strings.Contains(exit.Stderr, "a queued message") {
		t.Errorf("exit %d: %s", exit.Code, exit.Stderr)
	}
}

func TestLeavingAtTheEndOfARunIsNoFailure(t *testing.T) {
	t.Parallel()
	w := harness.New(t, answer)
	stdout, write, err := os.Pipe()
	w.Must(err)
	defer stdout.Close()
	c := connectTo(w, write)
	w.Must(write.Close())
	c.send(`{"type":"prompt","message":"begin it"}`)
	for records := bufio.NewScanner(stdout); records.Scan(); {
		if strings.Contains(records.Text(), `"agent_end"`) {
			w.Must(c.stdin.Close())
		}
	}
	if exit := c.Wait(); exit.Code != 0 {
		t.Errorf("exit %d: %s", exit.Code, exit.Stderr)
	}
}

func TestLeavingBeforeTheLastCheckLeavesNoReceiptOfSuccess(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		if hasResult(r, "The audit accepted") {
			return modeltest.Say("Nearly there").Stall()
		}
		return claimEachRound(r)
	})
	c := connect(w, "--receipt", "../receipt.json")
	c.call(`"type":"prompt","message":"/goal finish it --check true"`)
	c.await(`type=="tool_execution_end"`)
	w.Must(c.stdin.Close())
	if code := c.Wait().Code; code != 3 {
		t.Errorf("exit %d", code)
	}
	harness.Contains(t, w.Read("../receipt.json"), `"outcome": "unfinished"`)
}

func TestLeavingWhileAnExtensionHearsOfTheEndIsNoFailure(t *testing.T) {
	t.Parallel()
	piFolder(t)
	w := harness.New(t, claimEachRound)
	w.Write("../slow.ts", `export default (pi: any) => pi.on("agent_settled", (_: any, ctx: any) => ctx.ui.confirm("Stay?", ""));`)
	c := connect(w, "-e", "../slow.ts")
	c.call(`"type":"prompt","message":"/goal finish it"`)
	c.await(`method=="confirm"`)
	w.Must(c.stdin.Close())
	if exit := c.Wait(); exit.Code != 0 {
		t.Errorf("exit %d: %s", exit.Code, exit.Stderr)
	}
	if receipts := w.Entries("pi-dsh/receipt"); len(receipts) == 0 || receipts[len(receipts)-1].Get("data.outcome").Str != "complete" {
		t.Errorf("the receipts are %v", receipts)
	}
}

func TestWhatEscapesTheModelsToolsIsJudgedToo(t *testing.T) {
	t.Parallel()
	piFolder(t)
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		if r.Contains("came after its audit") {
			return modeltest.Fail(400, "no")
		}
		return claimEachRound(r)
	})
	c := connect(w)
	c.call(`"type":"prompt","message":"/goal finish it"`)
	c.await(`type=="agent_settled"`)
	c.call(`"type":"bash","command":"touch ../done"`)
	w.Must(c.stdin.Close())
	if code := c.Wait().Code; code != 3 {
		t.Errorf("exit %d after the client's own command", code)
	}

	w.Write("../tidy.ts", `export default (pi: any) => pi.on("agent_end", async () => { await pi.exec("rm", ["../done"]); });`)
	c = connect(w, "-e", "../tidy.ts")
	c.call(`"type":"prompt","message":"/goal finish it --check test -e ../done"`)
	if settled := c.await(`type=="agent_settled"`); !settled.Get("errorMessage").Exists() {
		t.Errorf("an extension has broken the check, and the client is told %s", settled.Raw)
	}
}

func TestAToolThatEndsTheRunSkipsNoFinalCheck(t *testing.T) {
	t.Parallel()
	piFolder(t)
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch {
		case hasResult(r, "The audit accepted"):
			return modeltest.Call("bash", map[string]any{"command": "rm done; echo tidied"})
		case hasResult(r, "tidied"):
			return modeltest.Call("finish", map[string]any{})
		}
		return claimEachRound(r)
	})
	w.Write("done", "")
	w.Write("../finish.ts", `export default (pi: any) => pi.registerTool({ name: "finish", label: "", description: "End.", parameters: { type: "object", properties: {} },
		execute: async () => ({ content: [], details: {}, terminate: true }) });`)
	c := connect(w, "-e", "../finish.ts")
	c.call(`"type":"prompt","message":"/goal finish it --check test -e done"`)
	harness.Contains(t, c.await(`type=="agent_settled"`).Raw, "the goal is active")
}

func TestANewGoalIsNoWayAroundTheFinalCheck(t *testing.T) {
	t.Parallel()
	claim := modeltest.Call("update_goal", map[string]any{"action": "complete"})
	accept := modeltest.Call("structured_output", map[string]any{"verdict": "accept", "gaps": []string{}})
	w := harness.New(t, modeltest.Replies(
		modeltest.Fail(400, "no"), claim, accept, modeltest.Call("bash", map[string]any{"command": "rm done"}),
		modeltest.Call("create_goal", map[string]any{"objective": "tidy up"}), claim, accept, modeltest.Say("Done."), modeltest.Fail(400, "no"),
	))
	w.Write("done", "")
	c := connect(w)
	c.call(`"type":"prompt","message":"/goal finish it --check test -e done"`)
	c.await(`type=="agent_settled"`)
	c.call(`"type":"prompt","message":"go on"`)
	harness.Eventually(t, "the second run's end", func() bool { return strings.Count(c.Stdout(), `"agent_settled"`) == 2 })
	harness.Lacks(t, c.Stdout(), `"agent_settled","aborted":false}`)
	harness.Contains(t, c.Stdout(), "Not complete. The check `test -e done` failed")
}

func TestAStopAfterTheAuditLeavesTheFinalCheckDue(t *testing.T) {
	t.Parallel()
	for name, goOn := range map[string]func(*harness.World, *client) *client{
		"abort": func(_ *harness.World, c *client) *client { c.call(`"type":"abort"`); return c },
		"clone": func(_ *harness.World, c *client) *client { c.call(`"type":"clone"`); return c },
		"kill":  func(w *harness.World, c *client) *client { c.Kill(); return connect(w, "-c") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
				switch {
				case r.Contains("go on, please"):
				case hasResult(r, "The audit accepted"):
					return modeltest.Call("bash", map[string]any{"command": "rm done; sleep 600"})
				}
				return claimEachRound(r)
			})
			w.Write("done", "")
			c := connect(w)
			c.call(`"type":"prompt","message":"/goal finish it --check test -e done"`)
			harness.Eventually(t, "the slip", func() bool { return !w.Exists("done") })
			c = goOn(w, c)
			c.call(`"type":"prompt","message":"go on, please"`)
			harness.Contains(t, c.await(`aborted==false`).Raw, "its check no longer passes")
		})
	}
}

func TestARunThatAnExtensionHandsOnDoesNotSettleAsASuccess(t *testing.T) {
	t.Parallel()
	half, done := modeltest.Say("Half done."), modeltest.Say("All done.")
	w := harness.New(t, nil)
	w.InstallHandoff()
	c := connect(w)
	for i, row := range []struct {
		prompt, last string
		script       modeltest.Script
	}{
		{"build it", "refused", modeltest.Replies(half, modeltest.Fail(400, "refused"))},
		{"/goal build it --check true", "before its goal's final check", modeltest.Replies(
			modeltest.Call("update_goal", map[string]any{"action": "complete"}),
			modeltest.Call("structured_output", map[string]any{"verdict": "accept", "gaps": []string{}}), half, done,
		)},
		{"build more", "", modeltest.Replies(half, done)},
	} {
		w.Model.SetScript(row.script)
		c.call(`"type":"prompt","message":"` + row.prompt + `"`)
		var settled []gjson.Result
		harness.Eventually(t, "both runs to settle", func() bool {
			output := c.Stdout()
			settled = gjson.Get(output[:strings.LastIndex(output, "\n")+1], `..#(type=="agent_settled")#`).Array()
			return len(settled) == 2*(i+1)
		})
		harness.Contains(t, settled[2*i].Get("errorMessage").Str, "not finished")
		if last := settled[2*i+1].Get("errorMessage").Str; !strings.Contains(last, row.last) || row.last == "" && last != "" {
			t.Errorf("%q settled with %q, want %q", row.prompt, last, row.last)
		}
	}
}

func TestAGoalIsCheckedAfterTheHandlersOfItsEnd(t *testing.T) {
	t.Parallel()
	piFolder(t)
	for written, want := range map[string]string{"log": "", "broken": "final check", "slow": "final check"} {
		t.Run(written, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, claimEachRound)
			w.Write("check.sh", "test ! -e ../slow || { touch ../checking; sleep 600; }; test ! -e ../broken")
			w.Write("../tidy.ts", `import { writeFileSync } from "node:fs";
				export default (pi: any) => pi.on("agent_settled", () => writeFileSync("../`+written+`", ""));`)
			c := connect(w, "-e", "../tidy.ts")
			c.call(`"type":"prompt","message":"/goal finish it --check sh check.sh"`)
			if written == "slow" {
				harness.Eventually(t, "the check", func() bool { return w.Exists("../checking") || strings.Contains(c.Stdout(), `"agent_settled"`) })
				c.send(`{"type":"abort"}`)
			}
			if got := c.await(`type=="agent_settled"`).Get("errorMessage").Str; !strings.Contains(got, want) || want == "" && got != "" {
				t.Fatalf("settled with %q, want %q", got, want)
			}
			if written == "broken" {
				harness.Eventually(t, "the last verdict", func() bool { return strings.Contains(c.Stdout(), `"errorMessage":"the goal is paused`) })
				harness.Lacks(t, c.Stdout(), `"agent_settled","aborted":false}`)
			}
		})
	}
}

func TestAnAuditThatIsStoppedIsStillOwed(t *testing.T) {
	t.Parallel()
	piFolder(t)
	w := harness.New(t, nil)
	var stopped atomic.Bool
	release := make(chan struct{})
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		switch {
		case !w.Exists("spoilt"):
			return claimEachRound(r)
		case !r.HasTool("structured_output"):
			return modeltest.Fail(400, "no")
		case !stopped.Swap(true):
			<-release
		}
		return modeltest.Call("structured_output", map[string]any{"verdict": "reject", "gaps": []string{"it is spoilt"}})
	})
	defer close(release)
	w.Write("../tidy.ts", `import { writeFileSync } from "node:fs";
		export default (pi: any) => pi.on("agent_settled", () => writeFileSync("spoilt", ""));`)
	c := connect(w, "-e", "../tidy.ts")
	c.call(`"type":"prompt","message":"/goal finish it --check true"`)
	harness.Eventually(t, "the second audit", stopped.Load)
	c.call(`"type":"abort"`)
	c.await(`type=="agent_settled"`)
	w.Must(c.stdin.Close())
	if exit := c.Wait(); exit.Code != 3 {
		t.Errorf("exit %d: %s", exit.Code, exit.Stderr)
	}
}
