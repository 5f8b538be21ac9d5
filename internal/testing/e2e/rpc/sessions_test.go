package rpc_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestTheTreeOfALongSessionIsWhole(t *testing.T) {
	t.Parallel()
	const length = 12_000 // deeper than JSON decoders usually go
	w := harness.New(t, answer)
	file, parent := []string{fmt.Sprintf(`{"type":"session","version":3,"id":"long","timestamp":"2026-01-01T00:00:00.000Z","cwd":%q}`, w.Workspace)}, "null"
	for i := range length {
		file = append(file, fmt.Sprintf(`{"type":"message","id":"e%d","parentId":%s,"timestamp":"2026-01-01T00:00:00.000Z","message":{"role":"user","content":"hi","timestamp":1}}`, i, parent))
		parent = fmt.Sprintf(`"e%d"`, i)
	}
	w.Write("long.jsonl", strings.Join(file, "\n")+"\n")
	c := connect(w, "--session", w.Path("long.jsonl"))
	c.send(`{"type":"get_tree"}`)
	w.Must(c.stdin.Close())
	if exit := c.Wait(); strings.Count(exit.Stdout, `"content":"hi"`) != length {
		t.Errorf("the tree is not whole: %.300s %s", exit.Stdout, exit.Stderr)
	}
}

func TestANewSessionStopsTheRunAndKeepsTheModel(t *testing.T) {
	t.Parallel()
	c := connect(harness.New(t, answer))
	before := c.call(`"type":"get_state"`).Get("data.sessionId").Str
	c.call(`"type":"set_model","provider":"scripted","modelId":"other"`)
	c.call(`"type":"prompt","message":"hold"`)
	c.await(`type=="tool_execution_start"`)
	harness.Contains(t, c.call(`"type":"new_session"`).Raw, `"cancelled":false`)
	c.await(`type=="agent_settled"`)
	after := c.call(`"type":"get_state"`).Raw
	harness.Contains(t, after, `"id":"other"`, `"isStreaming":false`)
	harness.Lacks(t, after, before)
}

func TestAutomaticCompactionFollowsItsSwitch(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		if r.AsksForSummary() {
			return modeltest.Summary("summary")
		}
		return modeltest.Say(strings.Repeat("word ", 20_000))
	}, func(m *config.Model) { m.ContextWindow, m.MaxTokens = 115_000, 4000 })
	c := connect(w)
	runs := 0
	say := func() {
		runs++
		c.call(`"type":"prompt","message":"more"`)
		harness.Eventually(t, "the run's end", func() bool { return strings.Count(c.Stdout(), `"agent_settled"`) == runs })
	}
	c.call(`"type":"set_auto_compaction","enabled":false`)
	for range 5 {
		say()
	}
	if strings.Contains(c.Stdout(), "compaction_start") {
		t.Error("it compacted with the switch off")
	}
	c.call(`"type":"set_auto_compaction","enabled":true`)
	say()
	c.await(`type=="compaction_end"`)
}
