package text

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Query is what a user searches for: words and "quoted phrases", all of which must occur, in any letter case.
type Query []string

// Searchable is s in the form that a [Query] is matched against: in lower case, with single spaces.
// It takes one pass, since it is given whole conversations.
func Searchable(s string) string {
	out := make([]byte, 0, len(s))
	for _, r := range s {
		switch {
		case r >= 'A' && r <= 'Z':
			out = append(out, byte(r)+'a'-'A')
		case r > ' ' && r < utf8.RuneSelf:
			out = append(out, byte(r))
		case !unicode.IsSpace(r):
			out = utf8.AppendRune(out, unicode.ToLower(r))
		case len(out) > 0 && out[len(out)-1] != ' ':
			out = append(out, ' ')
		}
	}
	return strings.TrimSuffix(string(out), " ")
}

// ParseQuery reads a query. A phrase that is still being typed needs no closing quote.
func ParseQuery(typed string) (q Query) {
	for i, part := range strings.Split(typed, `"`) {
		if part = Searchable(part); i%2 == 0 {
			q = append(q, strings.Fields(part)...)
		} else if part != "" {
			q = append(q, part)
		}
	}
	return q
}

// Matches reports whether each term occurs in one of some [Searchable] texts.
func (q Query) Matches(texts ...string) bool {
	for _, term := range q {
		if !slices.ContainsFunc(texts, func(s string) bool { return strings.Contains(s, term) }) {
			return false
		}
	}
	return true
}

// Excerpt is a short piece of a [Searchable] text around the first term that it has, or "".
func (q Query) Excerpt(searchable string) string {
	const before, after = 12, 48 // bytes
	for _, term := range q {
		at := strings.Index(searchable, term)
		if at < 0 {
			continue
		}
		start, end := max(at-before, 0), min(at+len(term)+after, len(searchable))
		for start > 0 && !utf8.RuneStart(searchable[start]) {
			start--
		}
		for end < len(searchable) && !utf8.RuneStart(searchable[end]) {
			end++
		}
		excerpt := strings.Clone(searchable[start:end])
		if start > 0 {
			excerpt = "…" + excerpt
		}
		if end < len(searchable) {
			excerpt += "…"
		}
		return excerpt
	}
	return ""
}
