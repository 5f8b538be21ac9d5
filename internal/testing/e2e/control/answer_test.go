package control_test

import (
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const leakedCall = "<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"bash\">\n<｜DSML｜parameter name=\"command\" string=\"true\">ls</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>"

func TestAReplyThatIsNoAnswerIsAskedForAgainAndThenFails(t *testing.T) {
	t.Parallel()
	for fault, reply := range map[string]Reply{
		"was empty":           Say(""),
		"held only reasoning": Say("").Think("I should look first."),
		"written as text":     Say("I will look.\n" + leakedCall),
		"tool call written":   Say(`I will look.<|tools_prefix|>[{"read": {"path": "a.go"}}]`),
		"never arrived":       Say("I will look.").Ending(FinishToolUse),
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, Replies(reply, reply, bash("true"), reply, Say("The answer.")))
			equal(t, "stdout", w.Expect(0, "-p", "go").Stdout, "The answer.\n")
			harness.Contains(t, w.Model.Requests()[1].Text(), fault)

			w = harness.New(t, Always(reply))
			exit := w.Expect(1, "-p", "go")
			harness.Contains(t, exit.Stderr, "no answer in 3 tries", fault)
			equal(t, "stdout", exit.Stdout, "")
			equal(t, "requests", len(w.Model.Requests()), 3)
		})
	}
}

func TestAChildThatGivesNoAnswerFails(t *testing.T) {
	t.Parallel()
	w := harness.New(t, func(r *Request) Reply {
		switch {
		case r.N == 1:
			return Call("subagent", args{"task": "look around"})
		case r.Messages[0].Text == "look around":
			return Say(leakedCall)
		}
		return Say("ok")
	})
	w.Expect(0, "-p", "delegate")
	harness.Contains(t, w.Model.Last().Text(), "failed", "gave no answer")
}

func TestALeakedCallIsNoPartOfAChildsReport(t *testing.T) {
	t.Parallel()
	child := Replies(Say(`read(path="leaked.go")`), Say("THE REPORT"))
	w := harness.New(t, func(r *Request) Reply {
		switch {
		case r.N == 1:
			return Call("subagent", args{"task": "look around"})
		case r.Messages[0].Text == "look around":
			return child(r)
		}
		return Say("ok")
	})
	w.Expect(0, "-p", "delegate")
	harness.Contains(t, w.Model.Last().Text(), "THE REPORT")
	harness.Lacks(t, w.Model.Last().Text(), "leaked.go")
}

func TestALeakedCallIsNoSummary(t *testing.T) {
	t.Parallel()
	summaries := Replies(Say(leakedCall), Say(`read(path="a.go")`), Say("<think>Be brief.</think>"+Summary("THE SUMMARY").Text))
	w := harness.New(t, func(r *Request) Reply {
		if isSummary(r) {
			return summaries(r)
		}
		return Say(strings.Repeat("word ", 4000))
	}, window(30_000))
	w.Expect(0, "-p", "one", "two", "/compact")
	harness.Contains(t, w.Entries("compaction")[0].Get("summary").Str, "THE SUMMARY")
	harness.Lacks(t, w.Entries("compaction")[0].Get("summary").Str, "Be brief")
}

func TestASessionThatEndsInAnEmptyReplyGoesOn(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Say("The answer.")))
	w.Write("old.jsonl", strings.ReplaceAll(w.Read(fixture(t, "asked-again.jsonl")), "WORKSPACE", w.Workspace))
	equal(t, "stdout", w.Expect(0, "--session", "old.jsonl", "-p", "continue").Stdout, "The answer.\n")
	harness.Contains(t, w.Model.Last().Text(), "Your last reply was empty")
}

func TestAPreambleOfTheResponsesProtocolIsNoAnswer(t *testing.T) {
	t.Parallel()
	said := func(phase, text string) string {
		return `{"type":"message","phase":"` + phase + `","content":[{"type":"output_text","text":"` + text + `"}]}`
	}
	stream := func(streamed, output string) Reply {
		return Reply{Raw: `data: {"type":"response.output_item.done","item":` + streamed + "}\n\n" +
			`data: {"type":"response.completed","response":{"output":[` + output + "]}}\n\n"}
	}
	preamble, plain, final := said("commentary", "I will run it."), said("", "I will run it."), said("final_answer", "Done.")
	const call = `{"type":"function_call","call_id":"c1","name":"bash","arguments":"{\"command\":\"touch ran\"}"}`
	for name, replies := range map[string][]Reply{
		"only commentary":               {stream(preamble, preamble), bash("touch ran"), stream(final, final)},
		"a call only in the last event": {stream(plain, plain+","+call), stream(final, final)},
		"a call of another kind":        {stream(plain, plain+`,{"type":"mcp_call","name":"bash"}`), bash("touch ran"), stream(final, final)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, Replies(replies...))
			equal(t, "stdout", w.Expect(0, "--model", RouteOf(config.APIOpenAIResponses), "-p", "go").Stdout, "Done.\n")
			equal(t, "it ran", w.Exists("ran"), true)
		})
	}
}

func TestAGatewaysLabelHidesNeitherALimitNorACall(t *testing.T) {
	t.Parallel()
	const stop = `data: {"choices":[{"finish_reason":"stop"}]}` + "\n\n"
	for ending, want := range map[string]string{
		`"finish_reason":"length"`: "cut off",
		`"finish_reason":"stop","native_finish_reason":"max_output_tokens"`: "cut off",
		`"finish_reason":"tool_calls"`:                                      "never arrived",
	} {
		w := harness.New(t, Always(Reply{Raw: `data: {"choices":[{"delta":{"content":"I will"},` + ending + "}]}\n\n" + stop}))
		harness.Contains(t, w.Expect(1, "-p", "go").Stderr, want)
	}
}

func TestAReplyThatUsesItsWholeLimitIsCutOffWhateverItsLabel(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Always(Say("First I").WithUsage(Usage{Input: 10, Output: 2000})), func(m *config.Model) { m.MaxTokens = 2000 })
	harness.Contains(t, w.Expect(1, "--model", RouteOf(config.APIOpenAIResponses), "-p", "go").Stderr, "cut off")
}

// llama-server calls such a reply completed, in the Responses protocol.
func TestAReplyThatFillsTheWindowIsCutOffWhateverItsLabel(t *testing.T) {
	t.Parallel()
	const window = 200_000
	// A count above the window shows that the server's is larger than it is said to be.
	for total, code := range map[int]int{window - 1: 0, window: 1, window + 1: 0} {
		w := harness.New(t, Always(Say("First I").WithUsage(Usage{Input: total - 40, Output: 40})), func(m *config.Model) { m.ContextWindow = window })
		exit := w.Expect(code, "--model", RouteOf(config.APIOpenAIResponses), "-p", "go")
		equal(t, "it is called cut off", strings.Contains(exit.Stderr, "cut off"), code == 1)
	}
}

func TestAMalformedCallIsTriedAgainUnderAnyLabel(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{
		`"finish_reason":"function_call_filter: MALFORMED_FUNCTION_CALL"`,                                      // Gemini's OpenAI-compatible endpoint
		`"finish_reason":"stop","provider_specific_fields":{"native_finish_reason":"MALFORMED_FUNCTION_CALL"}`, // LiteLLM
	} {
		w := harness.New(t, Replies(Reply{Raw: `data: {"choices":[{"delta":{"content":"I will"},` + ending + "}]}\n\n"}, Say("Done.")))
		equal(t, "stdout", w.Expect(0, "-p", "go").Stdout, "Done.\n")
	}
}

func TestACallThatTheOutputLimitCutDoesNotRunThoughItParses(t *testing.T) {
	t.Parallel()
	w := harness.New(t, Replies(Call("read", args{"path": "a"}).Call("write", args{"path": "a", "content": "ONE\n"}).Ending(FinishLength), Say("Done.")))
	w.Write("a", "one\ntwo\n")
	w.Expect(0, "-p", "go")
	equal(t, "the file", w.Read("a"), "one\ntwo\n")
	harness.Contains(t, w.Model.Last().Text(), "two", "cut off at the output limit")
}

func TestAServerThatLabelsEveryReplyAsACallMayBeDeclared(t *testing.T) {
	t.Parallel()
	script := Always(Say("Done.").Ending(FinishToolUse))
	harness.Contains(t, harness.New(t, script).Expect(1, "-p", "go").Stderr, "compat.supportsFinishReason")
	w := harness.New(t, script, func(m *config.Model) { m.Compat.SupportsFinishReason = new(false) })
	equal(t, "stdout", w.Expect(0, "-p", "go").Stdout, "Done.\n")
}

func TestUnfinishedWorkNeedsItsOwnAnswerWhenSomethingQueuedGoesOn(t *testing.T) {
	t.Parallel()
	cutOff, refused := Say("").Think("First I").Ending(FinishLength), Fail(400, "bad request")
	message := func(s *roster.Session) error {
		_, err := s.Submit(t.Context(), agent.Input{Content: llm.Text("two"), FollowUp: true})
		return err
	}
	notice := func(s *roster.Session) error {
		_, err := s.QueueNotice(agent.Notice{Content: "two"})
		return err
	}
	for _, tt := range []struct {
		name, cause string
		first, last Reply
		queue       func(*roster.Session) error
		want        agent.Status
	}{
		{"a message, then finished", "cut off", cutOff, Say("One is done."), message, agent.Completed},
		{"a message, then cut off again", "cut off", cutOff, cutOff, message, agent.Failed},
		{"a notice, then cut off again", "cut off", cutOff, cutOff, notice, agent.Failed},
		{"an error, then finished", "An error", refused, Say("One is done."), message, agent.Completed},
		{"an error twice", "An error", refused, refused, message, agent.Failed},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			queued := make(chan struct{})
			w := harness.New(t, Replies(tt.first.After(queued), Say("Two is done."), tt.last))
			live := w.Open(roster.Options{})
			live.Type("one")
			await(w, 1)
			w.Must(tt.queue(live.Session()))
			close(queued)
			equal(t, "status", live.Settle().Status, tt.want)
			equal(t, "requests", len(w.Model.Requests()), 3)
			harness.Contains(t, w.Model.Requests()[1].Text(), "two", tt.cause, "left undone")
			harness.Contains(t, w.Model.Last().Text(), "no answer of its own")
		})
	}
}

func TestJSONThatFitsTheOutputSchemaIsAnAnswerThoughItLooksLikeACall(t *testing.T) {
	t.Parallel()
	const answer = `{"name":"bash","arguments":{"command":"ls"}}`
	for _, reply := range []string{answer, "<think>Easy.</think>\n" + answer} {
		w := harness.New(t, Always(Say(reply)))
		w.Write("schema.json", `{"type":"object","required":["name","arguments"]}`)
		equal(t, "stdout", w.Expect(0, "--output-schema", "schema.json", "-p", "go").Stdout, answer+"\n")
	}
}

func TestALeakedCallIsNoAnswerToASchemaThatAnyObjectFits(t *testing.T) {
	t.Parallel()
	const answer = `{"summary":"Built.","warnings":0}`
	w := harness.New(t, Replies(Say(`{"name":"bash","arguments":{"command":"make"}}`), Say(answer)))
	w.Write("schema.json", `{"type":"object","properties":{"summary":{"type":"string"}}}`)
	equal(t, "stdout", w.Expect(0, "--output-schema", "schema.json", "-p", "go").Stdout, answer+"\n")
}

func TestAChildsResultIsHeldToRulesOfDraft7(t *testing.T) {
	t.Parallel()
	tuple := args{"type": "array", "items": []args{{"type": "string"}, {"type": "boolean"}}}
	child := Replies(Call("structured_output", args{"result": []any{"a", 7}}), Call("structured_output", args{"result": []any{"a", true}}))
	w := harness.New(t, func(r *Request) Reply {
		switch {
		case r.N == 1:
			return Call("subagent", args{"task": "look", "output_schema": tuple})
		case r.HasTool("structured_output"):
			return child(r)
		}
		return Say("ok")
	})
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Text(), `["a",true]`)
}
