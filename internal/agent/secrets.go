package agent

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// unmaskArgs puts secrets back into a call that may write them, so that a mask
// never replaces the real value in a file. Where that is not safe, it refuses the call.
func unmaskArgs(call *Call) error {
	tool := call.Tool
	allowed := tool.Effect == ChangesFiles || tool.Unmasks || tool.RunsScript
	if !allowed && (!tool.Foreign || tool.Effect == Harmless) {
		return nil
	}
	restored, uses := secret.RestoreJSON(call.Args)
	for _, use := range uses {
		switch {
		case !allowed:
			return fmt.Errorf("nothing was run: %s stands for a secret, which %s is not given. Leave it out, or use edit or write, which keep the real value", use.Mask, call.Name)
		case use.Value == "":
			return fmt.Errorf("nothing was run: %s stands for a secret whose value is no longer known. Read the file again, or use edit on the text around it", use.Mask)
		case tool.RunsScript && strings.ContainsFunc(use.Value, needsQuoting):
			return fmt.Errorf("nothing was run: %s stands for a secret with characters that a script would misread. Use edit or write, which keep the real value, or have the script read it from its variable or file", use.Mask)
		}
	}
	call.Args = restored
	return nil
}

// needsQuoting is false for a character that means itself in a shell word, a here-document and a string literal.
func needsQuoting(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.+=/:@", r)
}

// masked returns the result without secrets.
func (r Result) masked() Result {
	r.Content, _ = maskContent(r.Content)
	r.Details, r.Value = maskValue(r.Details), maskValue(r.Value)
	return r
}

// maskValue returns value itself unless it holds a secret.
func maskValue(value any) any {
	switch value := value.(type) {
	case nil:
		return nil
	case string:
		return secret.Mask(value)
	}
	if encoded, err := llm.Marshal(value); err == nil && secret.In(encoded) {
		return json.RawMessage(secret.MaskJSON(encoded))
	}
	return value
}

// maskContent copies content before it changes it.
func maskContent(content llm.Content) (_ llm.Content, changed bool) {
	for i := range content {
		if masked := secret.Mask(content[i].Text); masked != content[i].Text {
			if !changed {
				content, changed = slices.Clone(content), true
			}
			content[i].Text = masked
		}
	}
	return content, changed
}

// maskRequest masks what a request has from elsewhere than the log, which masks its own entries.
func maskRequest(req *llm.Request) {
	req.System = secret.Mask(req.System)
	for i, m := range req.Messages {
		if content, changed := maskContent(m.Content); changed {
			masked := *m
			masked.Content = content
			req.Messages[i] = &masked
		}
	}
}
