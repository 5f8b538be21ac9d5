package modeltest

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
)

// Converse is Amazon Bedrock's protocol. It is not among [APIs], since only that provider speaks it.
const Converse = "bedrock-converse-stream"

func parseConverse(r *Request, body gjson.Result) {
	_, route, _ := strings.Cut(r.Path, "/model/")
	id, _, _ := strings.Cut(route, "/")
	r.Model, _ = url.PathUnescape(id) // an empty name is refused
	for _, block := range body.Get("system").Array() {
		r.System = joinLines(r.System, block.Get("text").Str)
	}
	for _, tool := range body.Get("toolConfig.tools.#.toolSpec").Array() {
		r.declare(tool, "inputSchema.json")
	}
	for _, item := range body.Get("messages").Array() {
		m, results := Message{Role: item.Get("role").Str}, 0
		for _, block := range item.Get("content").Array() {
			if result := block.Get("toolResult"); result.Exists() {
				answer := Message{Role: ToolResult, CallID: result.Get("toolUseId").Str, IsError: result.Get("status").Str == "error", Raw: block.Raw}
				for _, part := range result.Get("content").Array() {
					answer.readConverse(part)
				}
				r.add(answer)
				results++
			}
			m.readConverse(block)
		}
		if results == 0 || m.Text != "" || len(m.Images) > 0 {
			r.add(m)
		}
		r.Messages[len(r.Messages)-1].Raw = item.Raw // with the cache point, which is a block of its own
	}
}

func (m *Message) readConverse(block gjson.Result) {
	switch call, image, thought := block.Get("toolUse"), block.Get("image"), block.Get("reasoningContent.reasoningText"); {
	case call.Exists():
		m.Calls = append(m.Calls, ToolCall{call.Get("toolUseId").Str, call.Get("name").Str, call.Get("input").Raw})
	case image.Exists():
		m.Images = append(m.Images, Image{"image/" + image.Get("format").Str, image.Get("source.bytes").Str})
	case thought.Exists():
		m.Thinking, m.Signature = thought.Get("text").Str, thought.Get("signature").Str
	default:
		m.Text = joinLines(m.Text, block.Get("text").Str)
	}
}

// frame sends one message of Amazon's event stream: its lengths and their checksum,
// string headers, the payload, and a checksum of all that.
func (s *stream) frame(kind, name, payload string) {
	const stringValue, overhead = 7, 16
	var headers []byte
	for _, header := range [][2]string{{":message-type", kind}, {":" + kind + "-type", name}, {":content-type", "application/json"}} {
		headers = append(append(headers, byte(len(header[0]))), header[0]...)
		headers = append(binary.BigEndian.AppendUint16(append(headers, stringValue), uint16(len(header[1]))), header[1]...)
	}
	summed := func(data []byte) []byte { return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)) }
	frame := binary.BigEndian.AppendUint32(nil, uint32(len(headers)+len(payload)+overhead))
	frame = summed(binary.BigEndian.AppendUint32(frame, uint32(len(headers))))
	_, _ = s.w.Write(summed(append(append(frame, headers...), payload...)))
}

func streamConverse(s *stream) func() {
	s.w.Header().Set("Content-Type", "application/vnd.amazon.eventstream")
	index := 0
	send := func(name, fields string, values ...any) {
		s.frame("event", name, fill(`{"contentBlockIndex":%s`, index)+fill(fields, values...)+"}")
	}
	block := func(delta, text, signature string) {
		s.pieces(text, func(piece string) { send("contentBlockDelta", `,"delta":`+delta, piece) })
		if signature != "" {
			send("contentBlockDelta", `,"delta":{"reasoningContent":{"signature":%s}}`, signature)
		}
		send("contentBlockStop", "")
		index++
	}
	s.frame("event", "messageStart", `{"role":"assistant"}`)
	if s.reply.Thinking != "" {
		block(`{"reasoningContent":{"text":%s}}`, s.reply.Thinking, s.signature())
	}
	if s.reply.Text != "" {
		block(`{"text":%s}`, s.reply.Text, "")
	}
	for _, call := range s.reply.Calls {
		send("contentBlockStart", `,"start":{"toolUse":{"toolUseId":%s,"name":%s}}`, call.ID, call.Name)
		block(`{"toolUse":{"input":%s}}`, call.Arguments, "")
	}
	return func() {
		u := s.reply.Usage
		s.frame("event", "messageStop", fill(`{"stopReason":%s}`, s.label("end_turn", "tool_use", "max_tokens", "content_filtered")))
		s.frame("event", "metadata", fill(`{"usage":{"inputTokens":%s,"outputTokens":%s,"cacheReadInputTokens":%s,"cacheWriteInputTokens":%s,"totalTokens":%s}}`,
			u.Input, u.Output, u.CacheRead, u.CacheWrite, u.prompt()+u.Output))
	}
}

func converseError(status int, message string) string {
	return fill(`{"message":%s}`, cmp.Or(message, http.StatusText(status)))
}

func converseErrorEvent(s *stream) {
	s.frame("exception", "internalServerException", converseError(http.StatusInternalServerError, s.reply.Error))
}
