package extension

import (
	"slices"
	"strings"
)

// promptChange is what before_agent_start last made of the root's system prompt.
type promptChange struct{ before, after string }

// ChildPrompt makes to a child's system prompt the changes that extensions made to the root's.
func (b *Binding) ChildPrompt(own string) string {
	change := b.promptChange.Load()
	switch {
	case change == nil || change.after == "":
		return own
	case change.before != "" && strings.Contains(change.after, change.before):
		return strings.Replace(change.after, change.before, own, 1)
	}
	// The prompt was edited or replaced. Of the result, the child gets all but the lines
	// that are only for the root, and then the lines that are only for itself.
	roots, childs := strings.Split(change.before, "\n"), strings.Split(own, "\n")
	lines := slices.DeleteFunc(strings.Split(change.after, "\n"), func(line string) bool {
		return slices.Contains(roots, line) && !slices.Contains(childs, line)
	})
	return strings.Join(append(lines, slices.DeleteFunc(childs, func(line string) bool { return slices.Contains(roots, line) })...), "\n")
}
