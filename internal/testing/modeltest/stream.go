package modeltest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
)

// protocol is one wire format, as a server sees it.
type protocol struct {
	maxID int // the longest call id
	parse func(*Request, gjson.Result)
	// stream sends the content and returns the function that sends the end.
	stream func(*stream) func()
	// whole is the reply to a request that did not ask for a stream.
	whole      func(*stream) string
	errorBody  func(status int, message string) string
	errorEvent func(*stream)
}

func protocolOf(api string) protocol {
	switch api {
	case config.APIAnthropicMessages:
		return protocol{64, parseMessages, streamMessages, wholeMessage, messagesError, messagesErrorEvent}
	case config.APIOpenAIResponses:
		return protocol{64, parseResponses, streamResponses, wholeResponse, openAIError, responsesErrorEvent}
	case Converse:
		return protocol{64, parseConverse, streamConverse, nil, converseError, converseErrorEvent}
	case config.APIGoogle:
		return protocol{64, parseGoogle, streamGoogle, wholeGoogle, googleError, googleErrorEvent}
	}
	return protocol{40, parseCompletions, streamCompletions, wholeCompletion, openAIError, completionsErrorEvent}
}

func apiAt(path string) string {
	switch {
	case strings.HasSuffix(path, "/chat/completions"):
		return config.APIOpenAICompletions
	case strings.HasSuffix(path, "/responses"):
		return config.APIOpenAIResponses
	case strings.HasSuffix(path, "/converse-stream"):
		return Converse
	case strings.HasSuffix(path, "/v1/messages"):
		return config.APIAnthropicMessages
	case strings.HasSuffix(path, ":streamGenerateContent"), strings.HasSuffix(path, ":generateContent"):
		return config.APIGoogle
	}
	return ""
}

// stream writes one reply. It flushes only before a wait, and ignores write
// errors, since a client may leave at any time.
type stream struct {
	ctx    context.Context
	w      http.ResponseWriter
	req    *Request
	reply  Reply
	id     string
	events int
}

func (s *stream) respond(p protocol) {
	if s.reply.Hold != nil && !s.await(s.reply.Hold) {
		return
	}
	switch {
	case s.reply.Status != 0:
		writeJSON(s.w, s.reply.Status, cmp.Or(s.reply.Raw, p.errorBody(s.reply.Status, s.reply.Error)))
		return
	case s.req.unstreamed:
		writeJSON(s.w, http.StatusOK, p.whole(s))
		return
	}
	s.w.Header().Set("Content-Type", cmp.Or(s.w.Header().Get("Content-Type"), "text/event-stream"))
	end := func() {}
	if s.reply.Raw != "" {
		_, _ = io.WriteString(s.w, s.reply.Raw)
	} else {
		end = p.stream(s)
	}
	if s.reply.HoldEnd != nil {
		s.flush()
		if !s.await(s.reply.HoldEnd) {
			return
		}
	}
	switch s.reply.Fault {
	case FaultCut:
		s.flush()
		panic(http.ErrAbortHandler)
	case FaultStall:
		s.flush()
		<-s.ctx.Done()
	case FaultGarble:
		s.event("", `{"type":"gar`)
	case FaultError:
		p.errorEvent(s)
	case FaultEOF:
	default:
		end()
	}
}

func (s *stream) await(release <-chan struct{}) bool {
	select {
	case <-release:
		return true
	case <-s.ctx.Done():
		return false
	}
}

func (s *stream) flush() { _ = http.NewResponseController(s.w).Flush() }

func (s *stream) event(name, data string) {
	if name != "" {
		name = "event: " + name + "\n"
	}
	_, _ = fmt.Fprintf(s.w, "%sdata: %s\n\n", name, data)
	s.events++
}

// pieces sends text as deltas, at the reply's pace.
func (s *stream) pieces(text string, send func(piece string)) {
	chars := []rune(text)
	for piece := range slices.Chunk(chars, cmp.Or(s.reply.Chunk, len(chars)/2+1)) {
		send(string(piece))
		if s.reply.Pace > 0 {
			s.flush()
			select {
			case <-time.After(s.reply.Pace):
			case <-s.ctx.Done():
				return
			}
		}
	}
}

func (s *stream) model() string { return cmp.Or(s.req.Model, ModelID) }

func (s *stream) signature() string {
	signature := sign(s.req.API, s.model(), s.reply.Thinking)
	if s.req.API != config.APIOpenAIResponses && bindsSignatures().MatchString(s.req.Model) {
		signature += "." + s.req.prefixes()[len(s.req.Messages)]
	}
	return signature
}

// label picks the protocol's word for the reply's finish.
func (s *stream) label(stop, toolUse, length, filtered string) string {
	return []string{stop, toolUse, length, filtered}[s.reply.Finish-FinishStop]
}
