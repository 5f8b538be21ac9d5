package agent

import (
	"slices"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/cores"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// requestMasker masks requests. The log has masked its entries, but only for the secrets known then, and hooks add
// their own text. A request mostly repeats the one before, so only what differs is searched.
type requestMasker struct {
	mu       sync.Mutex
	secrets  int // how many were known at the last request
	system   string
	tools    maskedList[llm.ToolSpec]
	messages maskedList[*llm.Message]
}

func (m *requestMasker) mask(req *llm.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.learn(req)
	if known := secret.Count(); known != m.secrets {
		m.secrets, m.tools, m.messages = known, maskedList[llm.ToolSpec]{}, maskedList[*llm.Message]{}
	}
	req.System = secret.Mask(req.System)
	req.Tools = m.tools.update(req.Tools, llm.ToolSpec.Equal, maskSpec)
	req.Messages = m.messages.update(req.Messages, func(a, b *llm.Message) bool { return a == b }, maskSent)
}

// learn finds the keys that came by no other step: in instructions, from a hook, or in an older or imported session.
func (m *requestMasker) learn(req *llm.Request) {
	if req.System != m.system {
		m.system = req.System
		dotenv.LearnIssued(req.System)
	}
	for i, message := range req.Messages {
		if i >= len(m.messages.given) || message != m.messages.given[i] {
			dotenv.LearnIssued(message.Content.Text())
		}
	}
}

// maskedList is a list as it was last given, and as it was masked.
type maskedList[T any] struct{ given, masked []T }

func (l *maskedList[T]) update(given []T, same func(a, b T) bool, mask func(T) T) []T {
	kept := 0
	for kept < min(len(given), len(l.given)) && same(given[kept], l.given[kept]) {
		kept++
	}
	l.given, l.masked = slices.Delete(l.given, kept, len(l.given)), slices.Delete(l.masked, kept, len(l.masked))
	l.given, l.masked = append(l.given, given[kept:]...), append(l.masked, given[kept:]...)
	const leastShare = 1024
	cores.Share(l.masked[kept:], leastShare, func(fresh []T) {
		for i := range fresh {
			fresh[i] = mask(fresh[i])
		}
	})
	return slices.Clone(l.masked)
}

func maskSpec(spec llm.ToolSpec) llm.ToolSpec {
	spec.Description, spec.Parameters = secret.Mask(spec.Description), secret.MaskJSON(spec.Parameters)
	return spec
}

func maskSent(m *llm.Message) *llm.Message {
	content, changed := maskContent(m.Content)
	for i, block := range m.Content {
		if secret.In(block.Arguments) {
			if !changed {
				content, changed = slices.Clone(content), true
			}
			content[i].Arguments = secret.MaskJSON(block.Arguments)
		}
	}
	if !changed {
		return m
	}
	masked := *m
	masked.Content = content
	return &masked
}
