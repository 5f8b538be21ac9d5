package modeltest

import (
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
)

// sign is the same on every server, so that a session outlives the one it began with.
func sign(api, model, thinking string) string {
	sum := sha256.Sum256([]byte(api + "\x00" + model + "\x00" + thinking))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// issuedCall names a call that followed reasoning, which its model wants back.
type issuedCall struct{ api, host, model, id string }

// check refuses a conversation that is malformed in any protocol, and whatever breaks a provider's [rule].
func (s *Server) check(r *Request) {
	if r.Model == "" {
		r.refuse("no model is named")
	}
	if len(r.Messages) == 0 {
		r.refuse("there are no messages")
	}
	names := r.ToolNames()
	for i, name := range names {
		if !isIdentifier(name, 64) || slices.Contains(names[:i], name) {
			r.refuse("the tool name %q is malformed or repeated", name)
		}
	}
	applyRules(r)
	checkPairing(r)
	for i := range r.Messages {
		checkContent(r, i)
		s.checkReasoning(r, i)
	}
}

func checkPairing(r *Request) {
	var open []string
	seen := map[string]bool{}
	for i, m := range r.Messages {
		if m.Role == ToolResult {
			if at := slices.Index(open, m.CallID); at >= 0 {
				open = slices.Delete(open, at, at+1)
			} else {
				r.refuse("message %d answers %q, which is not an open call of the reply before it", i, m.CallID)
			}
			continue
		}
		if len(open) > 0 {
			r.refuse("message %d comes before the results of %v", i, open)
			open = nil
		}
		for _, call := range m.Calls {
			if seen[call.ID] || !isIdentifier(call.ID, protocolOf(r.API).maxID) {
				r.refuse("the call id %q in message %d is malformed or repeated", call.ID, i)
			}
			if !gjson.Valid(call.Arguments) || !gjson.Parse(call.Arguments).IsObject() {
				r.refuse("the arguments of %s are not a JSON object: %s", call.ID, call.Arguments)
			}
			if !isIdentifier(call.Name, 64) {
				r.refuse("the call %s has the malformed name %q", call.ID, call.Name)
			}
			seen[call.ID] = true
			open = append(open, call.ID)
		}
	}
	if len(open) > 0 {
		r.refuse("the calls %v have no results", open)
	}
}

func checkContent(r *Request, i int) {
	m := &r.Messages[i]
	if (m.Role == User || m.Role == Assistant) && strings.TrimSpace(m.Text) == "" && len(m.Calls)+len(m.Images) == 0 {
		r.refuse("message %d (%s) is empty", i, m.Role)
	}
	for _, image := range m.Images {
		data, err := base64.StdEncoding.DecodeString(image.Data)
		if err != nil || http.DetectContentType(data) != image.MimeType {
			r.refuse("an image in message %d is not valid %s", i, image.MimeType)
		}
	}
}

func (s *Server) checkReasoning(r *Request, i int) {
	m := &r.Messages[i]
	signed := r.API != config.APIOpenAICompletions
	if signature, _, _ := strings.Cut(m.Signature, "."); signature != "" && signature != sign(r.API, r.Model, m.Thinking) {
		r.refuse("the reasoning signature in message %d is not this model's, or its text was changed", i)
	}
	if len(m.Calls) == 0 {
		return
	}
	s.mu.Lock()
	want, ok := s.reasoning[issuedCall{r.API, r.Host, r.Model, m.Calls[0].ID}]
	s.mu.Unlock()
	if ok && (m.Thinking != want || signed && m.Signature == "") {
		r.refuse("message %d lacks the reasoning that came with its calls", i)
	}
}

func isIdentifier(s string, limit int) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	return s != "" && len(s) <= limit && strings.Trim(s, allowed) == ""
}
