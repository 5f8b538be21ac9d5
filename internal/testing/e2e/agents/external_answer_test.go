package agents_test

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestAProductThatGivesNoAnswerHasFailed(t *testing.T) {
	t.Parallel()
	for program, entry := range map[string]func(*vendor) args{"claude": (*vendor).claudeCode, "codex": (*vendor).codex, "opencode": (*vendor).opencode} {
		for name, reply := range map[string]model.Reply{"empty": model.Say(""), "only reasoning": model.Say("<think>hm</think>")} {
			t.Run(program+", "+name, func(t *testing.T) {
				t.Parallel()
				v := newVendor(t, program, model.Always(reply))
				told := v.delegate("danger-full-access", entry(v), args{})
				harness.Contains(t, told, "[failed]")
				if v.model.Count() == 0 {
					t.Errorf("it failed before it asked its model: %s", told)
				}
			})
		}
	}
}

func TestATaskIsNoCommandOfTheProducts(t *testing.T) {
	t.Parallel()
	v := newVendor(t, "claude", model.Always(model.Say("the final answer")))
	v.configure("danger-full-access", v.claudeCode())
	v.Expect(0, "-p", callsIn(model.Call("subagent_their_agent", args{"task": "/usage shows the wrong page; fix it"})))
	harness.Contains(t, v.Model.Last().Text(), "[completed]\nthe final answer")
}

func TestATaskThatAProductsHookBlocksHasFailed(t *testing.T) {
	t.Parallel()
	v := newVendor(t, "claude", model.Always(model.Say("the final answer")))
	v.Write(v.Home+"/.claude/settings.json", `{"hooks":{"UserPromptSubmit":[{"hooks":[{"type":"command","command":"exit 2"}]}]}}`)
	harness.Contains(t, v.delegate("danger-full-access", v.claudeCode(), args{}), "[failed]", "category: refusal")
}

func TestClaudeCodesWordOnABackgroundTaskHidesNoEarlierResult(t *testing.T) {
	t.Parallel()
	const later = `{"type":"result","subtype":"success","num_turns":1,"result":"the build has ended"}`
	for first, want := range map[string]string{
		`{"type":"result","subtype":"success","num_turns":2,"result":"two tests fail"}`:            "[completed]\ntwo tests fail\n\nthe build has ended",
		`{"type":"result","subtype":"success","num_turns":2,"is_error":true,"result":"API Error"}`: "category: product-error",
	} {
		harness.Contains(t, newVendor(t, "sh", nil).delegate("danger-full-access", printing("claude-code", first, later), args{}), want)
	}
}
