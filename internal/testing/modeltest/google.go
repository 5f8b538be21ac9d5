package modeltest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// unsignedCall is the signature that Gemini documents for a call that it did not make.
const unsignedCall = "skip_thought_signature_validator"

func parseGoogle(r *Request, body gjson.Result) {
	_, route, _ := strings.Cut(r.Path, "/models/")
	model, method, _ := strings.Cut(route, ":")
	r.Model, r.unstreamed = model, !strings.HasPrefix(method, "stream")
	r.NoToolCalls = body.Get("toolConfig.functionCallingConfig.mode").Str == "NONE"
	for _, part := range body.Get("systemInstruction.parts").Array() {
		r.System = joinLines(r.System, part.Get("text").Str)
	}
	for _, tool := range body.Get("tools.#.functionDeclarations|@flatten").Array() {
		r.declare(tool, "parametersJsonSchema")
	}
	for _, item := range body.Get("contents").Array() {
		parseContent(r, item)
	}
}

func parseContent(r *Request, item gjson.Result) {
	m, asked, results := Message{Role: User, Raw: item.Raw}, r.Last().Calls, 0
	if item.Get("role").Str == "model" {
		m.Role = Assistant
	}
	parts := item.Get("parts").Array()
	for _, part := range parts {
		if signature := part.Get("thoughtSignature").Str; signature != "" && signature != unsignedCall {
			m.Signature = signature
		}
		switch call, result := part.Get("functionCall"), part.Get("functionResponse"); {
		case call.Exists():
			// Ids are optional here: calls and results then pair by position.
			id := cmp.Or(call.Get("id").Str, fmt.Sprintf("at_%d_%d", len(r.Messages), len(m.Calls)))
			m.Calls = append(m.Calls, ToolCall{id, call.Get("name").Str, call.Get("args").Raw})
		case result.Exists():
			answer := parseFunctionResponse(result)
			if answer.CallID == "" && results < len(asked) {
				answer.CallID = asked[results].ID
			}
			r.add(answer)
			results++
		case part.Get("thought").Bool():
			m.Thinking += part.Get("text").Str
		case part.Get("inlineData").Exists():
			m.Images = append(m.Images, inlineImage(part))
		default:
			m.Text = joinLines(m.Text, part.Get("text").Str)
		}
	}
	if results > 0 && results != len(asked) {
		r.refuse("a turn has %d function responses for %d calls", results, len(asked))
	}
	if results == 0 || results < len(parts) {
		r.add(m)
	}
}

func parseFunctionResponse(result gjson.Result) Message {
	response := result.Get("response")
	m := Message{Role: ToolResult, CallID: result.Get("id").Str, IsError: response.Get("error").Exists(), Raw: result.Raw}
	m.Text = response.Get("output").Str + response.Get("error").Str + response.Get("content").Str
	for _, part := range result.Get("parts").Array() {
		m.Images = append(m.Images, inlineImage(part))
	}
	return m
}

func inlineImage(part gjson.Result) Image {
	return Image{part.Get("inlineData.mimeType").Str, part.Get("inlineData.data").Str}
}

// googleParts gives the reply's parts. The signature goes on the first call, or else on a last, empty text.
func googleParts(s *stream, send func(part json.RawMessage)) {
	s.pieces(s.reply.Thinking, func(piece string) { send(fillRaw(`{"text":%s,"thought":true}`, piece)) })
	s.pieces(s.reply.Text, func(piece string) { send(fillRaw(`{"text":%s}`, piece)) })
	signature := ""
	if s.reply.Thinking != "" {
		signature = fill(`,"thoughtSignature":%s`, s.signature())
	}
	for _, call := range s.reply.Calls {
		send(fillRaw(`{"functionCall":{"id":%s,"name":%s,"args":%s}`+signature+"}", call.ID, call.Name, call.value()))
		signature = ""
	}
	if signature != "" {
		send(fillRaw(`{"text":""` + signature + "}"))
	}
}

func streamGoogle(s *stream) func() {
	googleParts(s, func(part json.RawMessage) {
		s.event("", fill(`{"candidates":[{"content":{"parts":[%s],"role":"model"},"index":0}],"modelVersion":%s,"responseId":%s}`, part, s.model(), s.id))
	})
	return func() { s.event("", googleEnd(s, []json.RawMessage{fillRaw(`{"text":""}`)})) }
}

func wholeGoogle(s *stream) string {
	var parts []json.RawMessage
	googleParts(s, func(part json.RawMessage) { parts = append(parts, part) })
	return googleEnd(s, parts)
}

func googleEnd(s *stream, parts []json.RawMessage) string {
	u := s.reply.Usage
	return fill(`{"candidates":[{"content":{"parts":%s,"role":"model"},"finishReason":%s,"index":0}],"modelVersion":%s,"responseId":%s,`+
		`"usageMetadata":{"promptTokenCount":%s,"cachedContentTokenCount":%s,"candidatesTokenCount":%s,"thoughtsTokenCount":%s,"totalTokenCount":%s}}`,
		parts, s.label("STOP", "STOP", "MAX_TOKENS", "SAFETY"), s.model(), s.id, u.prompt(), u.CacheRead, u.Output-u.Reasoning, u.Reasoning, u.prompt()+u.Output)
}

func googleError(status int, message string) string {
	kind := "INVALID_ARGUMENT"
	if status == http.StatusTooManyRequests {
		kind = "RESOURCE_EXHAUSTED"
	} else if status >= http.StatusInternalServerError {
		kind = "INTERNAL"
	}
	return fill(`{"error":{"code":%s,"message":%s,"status":%s}}`, status, cmp.Or(message, http.StatusText(status)), kind)
}

func googleErrorEvent(s *stream) {
	s.event("", googleError(http.StatusInternalServerError, s.reply.Error))
}
