// Package secret keeps known secret values out of text. Each occurrence becomes
// a mask such as [secret:GH_TOKEN:1a2b3c], and [Restore] turns a mask back into
// the value. The values belong to the whole process, as its environment does,
// and none is ever forgotten: a token that was replaced may still be valid.
package secret

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Value is a secret and the name that its mask shows.
type Value struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

var registry struct {
	sync.Mutex
	added  []Value
	seen   map[Value]bool
	finder atomic.Pointer[finder] // nil after a change, until it is next needed
	// last is the newest finder, which covers added[:indexed].
	last    *finder
	indexed int
}

// Add makes text a secret from now on, unless it is too short or too ordinary
// to be one, such as "ollama" or a path. Adding a value again costs little.
func Add(name, text string) {
	v := Value{name, strings.TrimSpace(text)}
	registry.Lock()
	defer registry.Unlock()
	if registry.seen[v] || len(v.Text) < minLength {
		return
	}
	if registry.seen == nil {
		registry.seen = map[Value]bool{}
	}
	registry.seen[v] = true
	registry.added = append(registry.added, v)
	registry.finder.Store(nil)
}

// All returns what has been added, for a helper process that must mask as this one does.
func All() []Value {
	registry.Lock()
	defer registry.Unlock()
	return slices.Clone(registry.added)
}

// Count is how many values have been added. While it stays the same, so do the masks.
func Count() int {
	registry.Lock()
	defer registry.Unlock()
	return len(registry.added)
}

// Knows reports whether text as a whole is a secret.
func Knows(text string) bool {
	m, found := current().first(text, 0)
	return found && m.whole() && m.end-m.start == len(text)
}

// known is one exact string to mask.
type known struct {
	label string // NAME:tag
	text  string
	// random is set for a key or token, of which a long piece is masked too.
	random bool
}

func current() *finder {
	if f := registry.finder.Load(); f != nil {
		return f
	}
	registry.Lock()
	defer registry.Unlock()
	if f := registry.finder.Load(); f != nil { // another caller has just made it
		return f
	}
	// Only what is new is worked on, since each of a program's many calls may bring a key.
	f := registry.last.clone()
	for _, v := range registry.added[registry.indexed:] {
		for _, text := range spellings(v.Text) {
			label := labelFor(v.Name, text)
			// Among hundreds of values of one name, some share a tag. Each mask must restore its own.
			for n := 2; f.byLabel[label] != "" && f.byLabel[label] != text; n++ {
				label = labelFor(fmt.Sprint(v.Name, "-", n), text)
			}
			f.byLabel[label] = text
			if !slices.ContainsFunc(f.secrets, func(s *known) bool { return s.text == text }) {
				f.add(&known{label, text, IsToken(text)})
			}
		}
	}
	registry.last, registry.indexed = f, len(registry.added)
	registry.finder.Store(f)
	return f
}

// spellings returns the strings that would give a value away: its secret parts, also as JSON writes them.
func spellings(value string) []string {
	var all []string
	for _, part := range secretParts(value) {
		var plain strings.Builder
		encoder := json.NewEncoder(&plain)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(part) // a string always encodes
		forHTML, _ := json.Marshal(part)
		all = append(all, part, plain.String()[1:plain.Len()-2], string(forHTML[1:len(forHTML)-1]))
	}
	return all
}

// labelFor names a value. The tag's first four digits tell apart values of one
// name, and are too few to test guesses against. The last two are a checksum.
func labelFor(name, text string) string {
	name = strings.Map(func(r rune) rune {
		if r < 0x80 && (isLetter(byte(r)) || isDigit(byte(r)) || r == '-' || r == '.') {
			return r
		}
		return '_'
	}, name)
	sum := sha256.Sum256([]byte(text))
	return withChecksum(fmt.Sprintf("%s:%x", name, sum[:2]))
}

func withChecksum(label string) string {
	sum := sha256.Sum256([]byte(label))
	return fmt.Sprintf("%s%x", label, sum[:1])
}
