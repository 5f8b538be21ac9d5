package session

import (
	"encoding/json"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// encode returns the line for r. If r holds a secret, both the line and r get
// a mask in its place; what r pointed to is not changed.
func encode(r *Record) ([]byte, error) {
	line, err := llm.Marshal(r)
	if err != nil || !secret.In(line) {
		return line, err
	}
	var masked Record
	if err := json.Unmarshal(secret.MaskJSON(line), &masked); err != nil {
		return nil, err
	}
	if r.Message != nil && len(r.Message.Content) == len(masked.Message.Content) {
		for i, block := range r.Message.Content {
			// Providers refuse reasoning that no longer matches its signature.
			if own := &masked.Message.Content[i]; own.Thinking != block.Thinking {
				own.ThinkingSignature = ""
			}
		}
	}
	*r = masked
	return llm.Marshal(r)
}
