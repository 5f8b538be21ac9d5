package wire

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const (
	finished = `{"choices":[{"finish_reason":"stop"}]}`
	stamped  = `{"candidates":[{"content":{"parts":[{"text":"hi"}]},"finishReason":"STOP"}]}`
	handover = `{"type":"fallback","to":{"model":"other"}}`
)

func claudeBlocks(blocks ...string) modeltest.Reply {
	var list []string
	for _, block := range blocks {
		list = append(list, `{"type":"content_block_start","content_block":`+block+`}`, `{"type":"content_block_stop"}`)
	}
	return events(append(list, `{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`)...)
}

func delta(fields string) string { return `{"choices":[{"delta":{` + fields + `}}]}` }
func calls(list string) string   { return delta(`"tool_calls":[` + list + `]`) }

func TestServersThatBendTheProtocol(t *testing.T) {
	t.Parallel()
	const two = `toolCall:a{"x":1} toolCall:b{"y":2}`
	for _, tt := range []struct {
		name, api string
		reply     modeltest.Reply
		want      string
	}{
		{"null chunks and no choices", completionsAPI, events("null", `{"choices":[],"error":null}`, delta(`"content":"hi"`), finished), "text:hi"},
		{"CRLF, comments, no space, no last blank line", completionsAPI, modeltest.Reply{Raw: ": hello\r\n\r\ndata:" + delta(`"content":"hi"`) + "\r\n\r\ndata:" + finished}, "text:hi"},
		{"cut after the finish", completionsAPI, events(delta(`"content":"hi"`), finished).Cut(), "text:hi"},
		{"text after the finish", completionsAPI, events(finished, delta(`"content":"hi"`), "[DONE]"), "text:hi"},
		{"a finish on every chunk", googleAPI, events(stamped, stamped), "text:hihi"},
		{"a stale status in the last event", responsesAPI, events(`{"type":"response.output_text.delta","delta":"hi"}`, `{"type":"response.completed","response":{"status":"in_progress"}}`), "text:hi"},
		{"left open after the end", completionsAPI, events(delta(`"content":"hi"`), finished, "[DONE]").Stall(), "text:hi"},
		{"a placeholder on early chunks", completionsAPI, events(`{"choices":[{"delta":{"content":"hi"},"finish_reason":"null"}],"base_resp":{"status_code":0}}`, finished), "text:hi"},
		{"its own word for success", completionsAPI, events(`{"choices":[{"delta":{"content":"hi"},"finish_reason":"eos"}]}`), "text:hi"},
		{"reasoning twice, beside the answer", completionsAPI, events(delta(`"content":"hi","reasoning":"r","reasoning_content":"r"`), finished), "thinking:r text:hi"},
		{"content as parts", completionsAPI, events(delta(`"content":[{"type":"thinking","thinking":[{"text":"r"}]},{"type":"text","text":"hi"}]`), finished), "thinking:r text:hi"},
		{"every call at index 0", completionsAPI, events(calls(`{"index":0,"id":"1","function":{"name":"a","arguments":"{\"x\":1}"}}`), calls(`{"index":0,"id":"2","function":{"name":"b","arguments":"{\"y\":2}"}}`), finished), two},
		{"no index, no id", completionsAPI, events(calls(`{"function":{"name":"a","arguments":"{\"x\""}},{"function":{"arguments":":1}"}},{"function":{"name":"b","arguments":{"y":2}}}`), finished), two},
		{"interleaved calls", completionsAPI, events(calls(`{"index":0,"function":{"name":"a"}},{"index":1,"function":{"name":"b","arguments":"{\"y\":2}"}},{"index":0,"function":{"arguments":"{\"x\":1}"}}`), finished), two},
		{"the id changes with each delta", completionsAPI, events(calls(`{"index":0,"id":"1","function":{"name":"a","arguments":"{\"x\""}},{"index":0,"id":"2","function":{"name":"a","arguments":":1}"}}`), finished), `toolCall:a{"x":1}`},
		{"a call in the older form", completionsAPI, events(delta(`"content":"hi","function_call":{"name":"a","arguments":"{\"x\""}`), delta(`"function_call":{"arguments":":1}"}`), finished), `text:hi toolCall:a{"x":1}`},
		{"a call only in the last message", completionsAPI, events(delta(`"content":"hi"`), `{"choices":[{"message":{"content":"hi","tool_calls":[{"function":{"name":"a","arguments":{"x":1}}}]},"finish_reason":"stop"}]}`), `text:hi toolCall:a{"x":1}`},
		{"arguments encoded twice", completionsAPI, events(calls(`{"function":{"name":"a","arguments":"\"{\\\"x\\\":1}\""}}`), finished), `toolCall:a{"x":1}`},
		{"no stream", completionsAPI, modeltest.Reply{Raw: `{"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}]}`}, "text:hi"},
		{"no stream", anthropicAPI, modeltest.Reply{Raw: `{"type":"message","content":[{"type":"tool_use","id":"1","name":"a","input":{"x":1}}],"stop_reason":"tool_use"}`}, `toolCall:a{"x":1}`},
		{"unknown blocks", anthropicAPI, events(`{"type":"content_block_start","index":0,"content_block":{"type":"novel"}}`, `{"type":"content_block_delta","index":0,"delta":{"text":"x"}}`,
			`{"type":"content_block_start","index":1,"content_block":{"type":"text","text":"hi"}}`, `{"type":"message_delta","delta":{"stop_reason":"end_turn"}}`), "text:hi"},
		{"only the final event", responsesAPI, events(`{"type":"response.completed","response":{"output":[{"type":"message","content":null},{"type":"function_call","call_id":"1","name":"a","arguments":"{\"x\":1}"}]}}`), `text: toolCall:a{"x":1}`},
		{"no output index, no deltas", responsesAPI, events(`{"type":"response.output_item.added","item":{"type":"function_call","call_id":"1","name":"a"}}`, `{"type":"response.function_call_arguments.done","arguments":"{\"x\":1}"}`,
			`{"type":"response.output_item.done","item":{"type":"function_call","call_id":"1","name":"a"}}`, `{"type":"response.output_item.done","item":{"type":"function_call","call_id":"2","name":"b","arguments":"{\"y\":2}"}}`, `{"type":"response.completed"}`), two},
		{"another model takes over in mid-word", anthropicAPI, claudeBlocks(`{"type":"thinking","thinking":"r","signature":"s"}`, `{"type":"text","text":"h"}`, handover, `{"type":"text","text":"i"}`), "text:hi"},
		{"another model takes over after a call", anthropicAPI, claudeBlocks(`{"type":"tool_use","id":"1","name":"a","input":{"x":1}}`, handover, `{"type":"tool_use","id":"2","name":"b","input":{"y":2}}`), `toolCall:b{"y":2}`},
		{"calls without ids", googleAPI, events(`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"a","args":{"x":1}}},{"functionCall":{"name":"b","args":{"y":2}}}]},"finishReason":"STOP"}]}`), two},
	} {
		t.Run(tt.api+"/"+tt.name, func(t *testing.T) {
			c := newChat(t, tt.api, tt.reply, modeltest.Say("accepted"))
			if got := outline(c.step()); got != tt.want {
				t.Errorf("reply = %s, want %s", got, tt.want)
			}
			c.step()
		})
	}
}

func TestFailuresInsideASuccessfulResponse(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		api   string
		reply modeltest.Reply
		kind  llm.ErrorKind
		words string
	}{
		{completionsAPI, events(`{"choices":[{"finish_reason":"network_error"}]}`), llm.Transient, "network_error"},
		{completionsAPI, events(`{"choices":[{"finish_reason":"model_context_window_exceeded"}]}`), llm.Overflow, "context"},
		{completionsAPI, events(`{"choices":[{"finish_reason":"length"}],"usage":{"prompt_tokens":999999,"completion_tokens":0}}`), llm.Overflow, "fills the context"},
		{completionsAPI, events(delta(`"content":"half"`), "[DONE]"), llm.Transient, "supportsFinishReason"},
		{completionsAPI, modeltest.Reply{Raw: `{"error":{"code":402,"message":"Provider returned error","metadata":{"raw":"top up"}}}`}, llm.Quota, "top up"},
		{completionsAPI, events(`{"error":"model runner crashed"}`), llm.Transient, "runner crashed"},
		{completionsAPI, events(delta(`"content":"so so"`), `{"choices":[{"finish_reason":"repetition_truncation"}]}`), llm.Transient, "repetition"},
		{completionsAPI, events(`{"choices":[{"finish_reason":"time_limit"}]}`), llm.Transient, "time_limit"},
		{completionsAPI, events(`{"choices":[{"finish_reason":"stop","native_finish_reason":"MALFORMED_FUNCTION_CALL"}]}`), llm.Transient, "MALFORMED"},
		{responsesAPI, modeltest.Reply{Raw: `{"object":"response","status":"in_progress"}`}, llm.Transient, "in_progress"},
		{completionsAPI, events(delta(`"refusal":"I can"`), delta(`"refusal":"not"`), finished), llm.Rejected, "refusal: I cannot"},
		{responsesAPI, events(`{"type":"response.refusal.delta","delta":"I cannot"}`, `{"type":"response.completed"}`), llm.Rejected, "refusal: I cannot"},
		{responsesAPI, events(`{"type":"response.completed","response":{"output":[{"type":"message","content":[{"type":"refusal","refusal":"I cannot"}]}]}}`), llm.Rejected, "refusal: I cannot"},
		{anthropicAPI, events(`{"type":"message_delta","delta":{"stop_reason":"pause_turn"}}`), llm.Transient, "pause_turn"},
		{responsesAPI, events(`{"type":"error","code":"insufficient_quota","message":"pay"}`), llm.Quota, "pay"},
		{completionsAPI, events(finished, delta(`"content":"half"`)), llm.Transient, "before the reply was complete"},
		{responsesAPI, events(`{"type":"response.incomplete"}`), llm.Transient, "incomplete"},
		{googleAPI, events(stamped, stamped).Cut(), llm.Transient, "broke off"},
		{googleAPI, events(`{"candidates":[{"content":{"parts":[{"text":"half"}]},"finishReason":"MODEL_ARMOR"}]}`), llm.Rejected, "MODEL_ARMOR"},
		{completionsAPI, events(delta(`"content":"half"`), `{"object":"error","message":"engine dead"}`, finished), llm.Transient, "engine dead"},
		{completionsAPI, events(`{"choices":[{"finish_reason":"stop"}],"base_resp":{"status_code":1008,"status_msg":"insufficient balance"}}`), llm.Quota, "insufficient balance"},
		{completionsAPI, events(`{"choices":[{"delta":{"content":"half"},"finish_reason":"null"}]}`), llm.Transient, "not known as a normal end"},
		{completionsAPI, events(`{"choices":[{"delta":{"content":"half"},"error":"engine dead","finish_reason":"stop"}]}`), llm.Transient, "engine dead"},
		{responsesAPI, modeltest.Reply{Raw: `{"object":"response","status":"queued"}`}, llm.Transient, "queued"},
		{responsesAPI, events(`{"type":"response.completed","response":{"output":[{"type":"message","status":"incomplete"}]}}`), llm.Transient, "incomplete"},
		{googleAPI, events(`{"promptFeedback":{"blockReason":"SAFETY"}}`), llm.Rejected, "SAFETY"},
		{googleAPI, events(`{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}`), llm.Transient, "MALFORMED"},
	} {
		newChat(t, tt.api, tt.reply).failure(tt.kind, tt.words)
	}
}

func TestOnlyALabelThatMeansANormalEndIsOne(t *testing.T) {
	t.Parallel()
	for api, ending := range map[string]string{
		completionsAPI: `{"choices":[{"delta":{"content":"hi"},"finish_reason":"LABEL"}]}`,
		anthropicAPI:   `{"type":"message_delta","delta":{"stop_reason":"LABEL"}}`,
		googleAPI:      `{"candidates":[{"finishReason":"LABEL"}]}`,
	} {
		c := newChat(t, api)
		endWith := func(label string) llm.StopReason {
			c.Messages = c.Messages[:1]
			c.server.SetScript(modeltest.Always(events(strings.Replace(ending, "LABEL", label, 1))))
			reply, err := c.try()
			if err != nil {
				return llm.StopError
			}
			return reply.StopReason
		}
		for want, labels := range map[llm.StopReason]string{
			llm.StopDone:   "stop STOP end eos eos_token eosFound end_turn endTurn stop_sequence stopStringFound COMPLETE FINISH normal",
			llm.StopLength: "length model_length MAX_TOKENS maxTokens maxPredictedTokensReached token_limit",
			llm.StopError:  "unknown NOT_FINISHED FINISH_REASON_UNSPECIFIED userStopped modelUnloaded ESCALATION NO_IMAGE compaction preempted refused",
		} {
			for label := range strings.FieldsSeq(labels) {
				if got := endWith(label); got != want {
					t.Errorf("%s: %s ends as %s, want %s", api, label, got, want)
				}
			}
		}
		c.Model.Compat.SupportsFinishReason = new(false)
		if got := endWith("all_said"); got != llm.StopDone {
			t.Errorf("%s: a server whose labels are declared unreliable ends as %s", api, got)
		}
	}
}

// The stored signatures are Pi's, so that either program can continue the session.
func TestReasoningGoesBackTheWayItCame(t *testing.T) {
	t.Parallel()
	const details = `[{"index":0,"signature":"s","text":"ab","type":"reasoning.text"},{"data":"d","type":"reasoning.encrypted"}]`
	for _, tt := range []struct {
		deltas             []string
		stored, path, sent string
	}{
		{[]string{`"reasoning":"r"`}, "reasoning", "reasoning", `"r"`},
		{[]string{`"reasoning_text":"r"`, `"reasoning_opaque":"o"`}, `{"field":"reasoning_text","reasoning_opaque":"o"}`, "[reasoning_text,reasoning_opaque]", `["r","o"]`},
		{[]string{`"reasoning":"ab","reasoning_details":[{"type":"reasoning.text","text":"a","index":0,"signature":null},{"type":"reasoning.text","text":"b"}]`,
			`"reasoning_details":[{"type":"reasoning.text","signature":"s"},{"type":"reasoning.encrypted","data":"d"}]`}, details, "reasoning_details", details},
		{[]string{`"tool_calls":[{"function":{"name":"a"},"extra_content":{"google":{"thought_signature":"g"}}}]`}, "", "tool_calls.0.extra_content.google.thought_signature", `"g"`},
	} {
		var stream []string
		for _, fields := range append(tt.deltas, `"content":"hi"`) {
			stream = append(stream, delta(fields))
		}
		c := newChat(t, completionsAPI, events(append(stream, finished)...), modeltest.Say("ok"))
		if got := c.step().Content[0].ThinkingSignature; got != tt.stored {
			t.Errorf("signature = %s, want %s", got, tt.stored)
		}
		c.step()
		c.sent("messages.2."+tt.path, tt.sent)
	}
}

func TestReasoningThatWasNotEncryptedIsNotReferredTo(t *testing.T) {
	t.Parallel()
	c := newChat(t, responsesAPI, events(`{"type":"response.completed","response":{"output":[{"type":"reasoning","id":"rs_1","summary":[]},{"type":"function_call","id":"fc_1","call_id":"c","name":"a"}]}}`), modeltest.Say("ok"))
	if id := c.step().Content[1].ID; id != "c|fc_1" {
		t.Errorf("stored id = %s", id)
	}
	c.step()
	c.sent("input.2.call_id", `"c"`, "input.2.id", "")
}

func TestCacheCountsAndBillsInOtherPlaces(t *testing.T) {
	t.Parallel()
	c := newChat(t, completionsAPI, events(`{"choices":[{"finish_reason":"stop","usage":{"prompt_tokens":10,"prompt_cache_hit_tokens":7,"cost":0.5}}]}`))
	c.Model.Provider = "openrouter"
	if u := c.step().Usage; u.Input != 3 || u.CacheRead != 7 || u.Cost.Total != 0.5 {
		t.Errorf("usage = %+v", u)
	}
	c = newChat(t, anthropicAPI, events(`{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"cache_creation_input_tokens":3000000,"cache_creation":{"ephemeral_1h_input_tokens":1000000}}}`))
	if got := c.step().Usage.Cost.CacheWrite; got != 2*2.5+1*4 {
		t.Errorf("cost of cache writes = %v", got)
	}
}

func TestTapsSeeAndRewriteTheExchange(t *testing.T) {
	eachAPI(t, func(t *testing.T, api string) {
		c, status, seen := newChat(t, api, modeltest.Say("§")), 0, ""
		c.NoToolCalls = true
		c.Taps = llm.Taps{
			Headers:  func(h http.Header) error { h.Set("X-Tap", "yes"); return nil },
			Payload:  func(body []byte) ([]byte, error) { return sjson.SetBytes(body, "metadata.user_id", "tapped") },
			Response: func(code int, _ http.Header) { status = code },
			Event:    func(data []byte) { seen += string(data) },
		}
		c.step()
		c.sent("metadata.user_id", `"tapped"`, "header X-Tap", "yes")
		if last := c.server.Last(); status != http.StatusOK || !strings.Contains(seen, "§") || !last.NoToolCalls || !last.HasTool("bash") {
			t.Errorf("status %d, events %s, request %s", status, seen, last.Body)
		}
	})
}
