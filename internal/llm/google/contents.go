package google

import (
	"cmp"
	"encoding/json"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
)

// unsignedCall stands in for the signature that Gemini 3 demands of a call that another model made.
const unsignedCall = "skip_thought_signature_validator"

type content struct {
	Role  string `json:"role,omitempty"`
	Parts []part `json:"parts"`
}

type part struct {
	Text      *string  `json:"text,omitempty"`
	Thought   bool     `json:"thought,omitempty"`
	Image     blob     `json:"inlineData,omitzero"`
	Call      function `json:"functionCall,omitzero"`
	Result    function `json:"functionResponse,omitzero"`
	Signature string   `json:"thoughtSignature,omitempty"`
}

type blob struct {
	MimeType string `json:"mimeType"`
	Data     string `json:"data"`
}

type function struct {
	ID       string          `json:"id,omitempty"`
	Name     string          `json:"name"`
	Args     json.RawMessage `json:"args,omitempty"`
	Response struct {
		Output string `json:"output,omitempty"`
		Error  string `json:"error,omitempty"`
	} `json:"response,omitzero"`
	Parts []part `json:"parts,omitempty"`
}

// Turn implements [codec.Protocol].
func (Protocol) Turn(t codec.Target, turn codec.Turn) []any {
	version := generation(t.Model)
	old := version == 1 || version == 2 // these take no call ids, and no images in results
	reply, answers, user := parts(turn.Reply), []part(nil), turn.User
	firstCall := true
	for i := range reply {
		if p := &reply[i]; p.Call.Name != "" {
			if old {
				p.Call.ID = ""
			} else if firstCall && version >= 3 {
				p.Signature = cmp.Or(p.Signature, unsignedCall)
			}
			firstCall = false
		}
	}
	for _, result := range turn.Results {
		answer := function{Name: result.Name}
		if result.IsError {
			answer.Response.Error = result.Text
		} else {
			answer.Response.Output = result.Text
		}
		if !old {
			answer.ID, answer.Parts = result.CallID, parts(result.Images)
		}
		answers = append(answers, part{Result: answer})
	}
	if old && len(answers) > 0 {
		user = codec.LooseImages(turn.Results)
	}
	var items []any
	for _, c := range []content{{"model", reply}, {"user", answers}, {"user", parts(user)}} {
		if len(c.Parts) > 0 {
			items = append(items, c)
		}
	}
	return items
}

func parts(blocks llm.Content) []part {
	list := make([]part, len(blocks))
	for i := range blocks {
		switch b := &blocks[i]; b.Type {
		case llm.BlockImage:
			list[i].Image = blob{b.MimeType, b.Data}
		case llm.BlockThinking:
			list[i] = part{Text: &b.Thinking, Thought: true, Signature: b.ThinkingSignature}
		case llm.BlockToolCall:
			list[i] = part{Call: function{ID: b.ID, Name: b.Name, Args: b.Arguments}, Signature: b.ThoughtSignature}
		default:
			list[i] = part{Text: &b.Text, Signature: b.TextSignature}
		}
	}
	return list
}
