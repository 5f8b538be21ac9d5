package compact

import (
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// dropSignatures takes the signatures off the context's reasoning, and reports
// whether there were any. A signature holds only for one account and one prefix,
// so after a change of key, route or history it can fail every later request.
func (c *compactor) dropSignatures() (bool, error) {
	var edits []session.Record
	for _, item := range c.agent.Log().Context() {
		if item.Message.Failed() || !slices.ContainsFunc(item.Message.Content, isSigned) {
			continue
		}
		content := slices.DeleteFunc(slices.Clone(item.Message.Content), func(b llm.Block) bool { return b.Redacted })
		for i := range content {
			content[i].ThinkingSignature, content[i].ThoughtSignature, content[i].TextSignature = "", "", ""
			// Without text the block would be left out, and OpenAI would get the ids that depend on it.
			if content[i].Type == llm.BlockThinking && content[i].Thinking == "" {
				content[i].Thinking = "[reasoning left out]"
			}
		}
		edit, err := session.ContextEdit(item.Entry, content)
		if err != nil {
			return false, err
		}
		edits = append(edits, edit)
	}
	if len(edits) == 0 {
		return false, nil
	}
	if _, err := c.agent.Log().Append(edits...); err != nil {
		return false, err
	}
	c.agent.Warn("the provider refused the signatures of earlier reasoning; going on without them")
	return true, nil
}

func isSigned(b llm.Block) bool { return b.ThinkingSignature+b.ThoughtSignature+b.TextSignature != "" }
