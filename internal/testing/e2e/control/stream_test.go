package control_test

import (
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestTheJSONStreamSettlesAsTheRunExits(t *testing.T) {
	t.Parallel()
	// The check runs at the claim, before the run settles, and before the exit. runs is how often it has run.
	for name, tt := range map[string]struct {
		passes, settled string
		code            int
	}{
		"always":              {"1", "well", 0},
		"only when claimed":   {"runs % 2 == 1", "badly", 3},
		"not before the exit": {"runs % 2 == 1 || runs == 6", "well badly", 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, claimsEachRound)
			check := "echo >> ../runs; runs=$(wc -l < ../runs); (( runs < 7 && (" + tt.passes + ") ))"
			var settled []string
			for line := range strings.Lines(w.Expect(tt.code, "--mode", "json", "--goal", "finish", "--check", check).Stdout) {
				if event := gjson.Parse(line); event.Get("type").Str == "agent_settled" {
					settled = append(settled, map[bool]string{false: "well", true: "badly"}[event.Get("errorMessage").Exists()])
				}
			}
			equal(t, "settled", strings.Join(settled, " "), tt.settled)
		})
	}
}

func TestTheJSONStreamEndsWellIfAwaitedWorkWakesNobody(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("bash", args{"command": after("go", "true"), "timeout": 1}), Say("Building.")))
	w.Configure(`{"completionDelivery": "quiet"}`)
	run := w.Start("--mode", "json", "build")
	harness.Eventually(t, "the run's end", func() bool { return strings.Contains(run.Stdout(), "the work is not finished") })
	w.Write("go", "")
	exit := run.Wait()
	equal(t, "it ends well", exit.Code == 0 && strings.HasSuffix(exit.Stdout, `{"type":"agent_settled","aborted":false}`+"\n"), true)
}

func TestTheJSONStreamTellsOfAFailureAfterTheLastRun(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("Done.")))
	w.Write("schema.json", `{"type": "object"}`)
	for want, flags := range map[string][]string{"not JSON": {"--output-schema", "schema.json", "go"}, "no plan": {"go", "/plan approve"}} {
		stream := strings.TrimSpace(w.Expect(1, append([]string{"--mode", "json"}, flags...)...).Stdout)
		last := gjson.Parse(stream[strings.LastIndex(stream, "\n"):])
		harness.Contains(t, last.Get("type").Str+last.Get("errorMessage").Str, "agent_settled", want)
	}
}
