package modeltest

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

func parseResponses(r *Request, body gjson.Result) {
	r.Model, r.unstreamed = body.Get("model").Str, !body.Get("stream").Bool()
	r.NoToolCalls = body.Get("tool_choice").Str == "none"
	r.System = body.Get("instructions").Str
	for _, tool := range body.Get("tools").Array() {
		if tool.Get("type").Str != "namespace" {
			r.declare(tool, "parameters")
		}
		for _, member := range tool.Get("tools").Array() {
			r.declare(member, "parameters")
		}
	}
	if limit := body.Get("max_output_tokens"); limit.Exists() && limit.Int() < 16 {
		r.refuse("max_output_tokens is below 16")
	}
	input := body.Get("input")
	if input.Type == gjson.String {
		r.add(Message{Role: User, Text: input.Str, Raw: input.Raw})
		return
	}
	for _, item := range input.Array() {
		parseItem(r, item)
	}
}

func parseItem(r *Request, item gjson.Result) {
	// The items of one reply make one message.
	reply := func() *Message {
		if r.Last().Role != Assistant {
			r.add(Message{Role: Assistant})
		}
		m := &r.Messages[len(r.Messages)-1]
		m.Raw = joinLines(m.Raw, item.Raw)
		return m
	}
	switch kind, role := item.Get("type").Str, item.Get("role").Str; {
	case kind == "additional_tools":
		for _, tool := range item.Get("tools").Array() {
			r.declare(tool, "parameters")
		}
	case kind == "reasoning":
		m := reply()
		if m.Thinking, m.Signature = item.Get("summary.0.text").Str, item.Get("encrypted_content").Str; m.Signature == "" {
			r.refuse("a reasoning item has no encrypted content, and nothing is stored")
		}
	case kind == "function_call":
		if id := item.Get("id"); id.Exists() && (!strings.HasPrefix(id.Str, "fc") || !isIdentifier(id.Str, 64)) {
			r.refuse("the item id %q is not a function call's", id.Str)
		}
		m := reply()
		m.Calls = append(m.Calls, ToolCall{item.Get("call_id").Str, item.Get("name").Str, item.Get("arguments").Str})
	case kind == "function_call_output":
		m := Message{Role: ToolResult, CallID: item.Get("call_id").Str, Raw: item.Raw}
		m.read(item.Get("output"))
		r.add(m)
	case role == Assistant:
		reply().read(item.Get("content"))
	case role != "":
		m := Message{Role: role, Raw: item.Raw}
		m.read(item.Get("content"))
		r.add(m)
	}
}

// outputItem is one item of a response, as it begins and as it ends.
type outputItem struct {
	id          string
	added, done json.RawMessage
	// stream sends what lies between.
	stream func(send func(name, fields string, values ...any))
}

func outputItems(s *stream) []outputItem {
	var items []outputItem
	if text := s.reply.Thinking; text != "" {
		const form, part = `{"id":%s,"type":"reasoning","summary":%s,"encrypted_content":%s}`, `{"type":"summary_text","text":%s}`
		id := "rs_" + s.id
		items = append(items, outputItem{id, fillRaw(form, id, fillRaw("[]"), nil), fillRaw(form, id, fillRaw("["+part+"]", text), s.signature()), func(send func(string, string, ...any)) {
			send("reasoning_summary_part.added", `,"summary_index":0,"part":`+part, "")
			s.pieces(text, func(piece string) { send("reasoning_summary_text.delta", `,"summary_index":0,"delta":%s`, piece) })
			send("reasoning_summary_text.done", `,"summary_index":0,"text":%s`, text)
			send("reasoning_summary_part.done", `,"summary_index":0,"part":`+part, text)
		}})
	}
	if text := s.reply.Text; text != "" {
		const form, part = `{"id":%s,"type":"message","status":%s,"role":"assistant","content":%s}`, `{"type":"output_text","text":%s,"annotations":[],"logprobs":[]}`
		id := "msg_" + s.id
		items = append(items, outputItem{id, fillRaw(form, id, "in_progress", fillRaw("[]")), fillRaw(form, id, "completed", fillRaw("["+part+"]", text)), func(send func(string, string, ...any)) {
			send("content_part.added", `,"content_index":0,"part":`+part, "")
			s.pieces(text, func(piece string) { send("output_text.delta", `,"content_index":0,"delta":%s,"logprobs":[]`, piece) })
			send("output_text.done", `,"content_index":0,"text":%s,"logprobs":[]`, text)
			send("content_part.done", `,"content_index":0,"part":`+part, text)
		}})
	}
	for i, call := range s.reply.Calls {
		const form = `{"id":%s,"type":"function_call","status":%s,"call_id":%s,"name":%s,"arguments":%s}`
		id := fmt.Sprintf("fc_%s_%d", s.id, i)
		items = append(items, outputItem{id, fillRaw(form, id, "in_progress", call.ID, call.Name, ""), fillRaw(form, id, "completed", call.ID, call.Name, call.Arguments), func(send func(string, string, ...any)) {
			s.pieces(call.Arguments, func(piece string) { send("function_call_arguments.delta", `,"delta":%s`, piece) })
			send("function_call_arguments.done", `,"name":%s,"arguments":%s`, call.Name, call.Arguments)
		}})
	}
	return items
}

func (s *stream) numbered(name, fields string, values ...any) {
	s.typed("response."+name, fields+`,"sequence_number":%s`, append(values, s.events)...)
}

func streamResponses(s *stream) func() {
	begun := responseObject(s, "in_progress", `"output":[],"error":null,"incomplete_details":null,"usage":null`)
	s.numbered("created", `,"response":%s`, begun)
	s.numbered("in_progress", `,"response":%s`, begun)
	for i, item := range outputItems(s) {
		s.numbered("output_item.added", `,"output_index":%s,"item":%s`, i, item.added)
		item.stream(func(name, fields string, values ...any) {
			s.numbered(name, fields+`,"item_id":%s,"output_index":%s`, append(values, item.id, i)...)
		})
		s.numbered("output_item.done", `,"output_index":%s,"item":%s`, i, item.done)
	}
	return func() { s.numbered(responseStatus(s), `,"response":%s`, json.RawMessage(wholeResponse(s))) }
}

func responseStatus(s *stream) string {
	return s.label("completed", "completed", "incomplete", "incomplete")
}

func wholeResponse(s *stream) string {
	output, u := []json.RawMessage{}, s.reply.Usage
	for _, item := range outputItems(s) {
		output = append(output, item.done)
	}
	details := s.label("null", "null", `{"reason":"max_output_tokens"}`, `{"reason":"content_filter"}`)
	return string(responseObject(s, responseStatus(s), fill(`"output":%s,"error":null,"incomplete_details":`+details+
		`,"usage":{"input_tokens":%s,"input_tokens_details":{"cached_tokens":%s,"cache_write_tokens":%s},"output_tokens":%s,"output_tokens_details":{"reasoning_tokens":%s},"total_tokens":%s}`,
		output, u.prompt(), u.CacheRead, u.CacheWrite, u.Output, u.Reasoning, u.prompt()+u.Output)))
}

func responseObject(s *stream, status, fields string) json.RawMessage {
	head := fill(`{"id":%s,"object":"response","created_at":%s,"model":%s,"status":%s,`, "resp_"+s.id, s.req.Time.Unix(), s.model(), status)
	return json.RawMessage(head + fields + "}")
}

func responsesErrorEvent(s *stream) {
	s.numbered("failed", `,"response":%s`, responseObject(s, "failed", fill(`"output":[],"error":{"code":"server_error","message":%s}`, s.reply.Error)))
}
