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
	// Printed marks a key that is known only from a text that showed it.
	Printed bool `json:"printed,omitempty"`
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
func Add(name, text string) { AddValue(Value{Name: name, Text: strings.TrimSpace(text)}) }

// AddValue is [Add], and reports whether the value was new.
func AddValue(v Value) bool {
	registry.Lock()
	defer registry.Unlock()
	if registry.seen[v] || len(v.Text) < minLength {
		return false
	}
	if registry.seen == nil {
		registry.seen = map[Value]bool{}
	}
	registry.seen[v] = true
	registry.added = append(registry.added, v)
	registry.finder.Store(nil)
	return true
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
			label := f.label(v, text)
			if !slices.ContainsFunc(f.secrets, func(s *known) bool { return s.text == text }) {
				f.add(&known{label, text, IsToken(text)})
			}
		}
	}
	registry.last, registry.indexed = f, len(registry.added)
	registry.finder.Store(f)
	return f
}

// label has the masks of text, which spells v, restored, and returns the label that they get.
// Printed keys come in hundreds under one name, and are forgotten while their masks stay in a session.
// So they get a long tag, which no other value has, and which finds the value again under any name.
func (f *finder) label(v Value, text string) string {
	name, long := nameInMask(v.Name), tagFor(text, longTag)
	f.byLabel[long] = text
	short := withChecksum(name + ":" + tagFor(text, shortTag))
	if other := f.byLabel[short]; v.Printed || other != "" && other != text {
		return name + ":" + long
	}
	f.byLabel[short] = text
	return short
}

// valueOf returns the value behind a label, if it is known. A short tag with a wrong checksum is an example's, and no mask.
// A long one always is a mask, so that one which a model has miscopied is not written in place of its value.
func (f *finder) valueOf(label string) (value string, isMask bool) {
	if _, tag, _ := strings.Cut(label, ":"); len(tag) > shortTag+checksumDigits {
		return f.byLabel[tag], true
	}
	return f.byLabel[label], label == withChecksum(label[:len(label)-checksumDigits])
}

// spellings returns the strings that would give a value away: its secret parts, also as a string in JSON, Python or a shell has them.
// A JSON file that is itself shown as a string has them escaped twice.
func spellings(value string) []string {
	all := secretParts(value)
	for range 2 {
		for _, text := range all {
			all = append(all, escaped(text)...)
		}
		slices.Sort(all)
		all = slices.Compact(all)
	}
	return all
}

func escaped(text string) []string {
	var plain strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	inJSON := plain.String()[1 : plain.Len()-2]
	forHTML, _ := json.Marshal(text)
	inPython := strings.ReplaceAll(strings.ReplaceAll(inJSON, `\"`, `"`), `'`, `\'`)
	return []string{inJSON, string(forHTML[1 : len(forHTML)-1]), inPython, inDoubleQuotes.Replace(text), strings.ReplaceAll(text, `'`, `'\''`)}
}

var inDoubleQuotes = strings.NewReplacer(`$`, `\$`, `"`, `\"`, `\`, `\\`, "`", "\\`")

const (
	// shortTag is enough digits to tell apart the stored values of one name, and too few to test guesses against.
	shortTag       = 4
	longTag        = 12
	checksumDigits = 2
)

func tagFor(text string, digits int) string {
	sum := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%x", sum[:digits/2])
}

func nameInMask(name string) string {
	return strings.Map(func(r rune) rune {
		if r < 0x80 && (isLetter(byte(r)) || isDigit(byte(r)) || r == '-' || r == '.') {
			return r
		}
		return '_'
	}, name)
}

func withChecksum(label string) string { return label + tagFor(label, checksumDigits) }
