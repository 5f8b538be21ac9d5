package secret

import (
	"slices"
	"strings"
)

const (
	// minPrinted is how long a random word must be to count as a key when only output speaks for it.
	minPrinted = 12
	// MaxSetting is the longest name and key that are kept whole where output is cut.
	MaxSetting = 4 << 10
	spaces     = " \t\r\n\x00"
	quotes     = "\"'`"
)

// sighting is a key in a text. It is recognised by text[start:end], which ends with the key.
type sighting struct {
	name, key  string
	start, end int
}

// sight returns the sighting of the first key at text[from] or later.
func sight(text string, start, from int, name, key string) sighting {
	return sighting{name, key, start, from + strings.Index(text[from:], key) + len(key)}
}

// Printed returns the keys that text shows: under a name, in a URL, or in a form that [Issued] knows.
func Printed(text string) []Value { return values(append(quotedKeys(text), sightings(text)...)) }

// quotedKeys finds the named keys in a text that is shown as a string on one line, as a file is in a program's result or in JSON.
func quotedKeys(text string) []sighting {
	const lineEnd = `\n`
	if !strings.Contains(text, lineEnd) {
		return nil
	}
	var unquoted strings.Builder
	for line := range strings.Lines(text) {
		if at := strings.IndexAny(line, `"'`); at >= 0 && strings.Contains(line, lineEnd) {
			_, _ = unquoters[line[at]].WriteString(&unquoted, line) // a builder takes anything
		}
	}
	return namedKeys(unquoted.String())
}

// unquoters put what stands between a kind of quotes on lines of its own, without its escapes.
var unquoters = map[byte]*strings.Replacer{'"': unquoter(`"`), '\'': unquoter(`'`)}

func unquoter(quote string) *strings.Replacer {
	return strings.NewReplacer(quote, "\n", `\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\'`, `'`, `\\`, `\`)
}

// PrintedInJSON is [Printed] for the strings in JSON.
func PrintedInJSON(data []byte) (keys []Value) {
	changeStrings(data, func(text string) string {
		keys = append(keys, Printed(text)...)
		return text
	})
	return keys
}

// Issued returns the keys in text whose form alone gives them away: private keys, and tokens with their issuer's prefix.
func Issued(text string) []Value { return values(append(prefixedKeys(text), privateKeys(text)...)) }

func sightings(text string) []sighting {
	return slices.Concat(namedKeys(text), prefixedKeys(text), privateKeys(text))
}

// values lists each key once, under the first of its names.
func values(found []sighting) (keys []Value) {
	listed := map[string]bool{}
	for _, s := range found {
		if !listed[s.key] {
			listed[s.key] = true
			keys = append(keys, Value{Name: strings.Clone(s.name), Text: strings.Clone(s.key), Printed: true})
		}
	}
	return keys
}

// MaskPassing is [Mask] that also hides the keys that are [Printed] in text, without adding them, so nothing can restore those.
func MaskPassing(text string) string {
	text = Mask(text)
	var pairs []string
	for _, key := range Printed(text) {
		pairs = append(pairs, key.Text, string(blot(len(key.Text))))
	}
	if pairs == nil {
		return text
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// MaskPassingJSON is [MaskPassing] for the strings in JSON.
func MaskPassingJSON(data []byte) []byte { return changeStrings(data, MaskPassing) }

// SettingAround returns the bounds of the key, with its name, that a cut at data[at] would split.
// Neither half would be recognised. For any other cut it returns at twice.
func SettingAround(data []byte, at int) (start, end int) {
	from := max(at-MaxSetting, 0)
	from += strings.LastIndexByte(view(data[from:at]), '\n') + 1
	rest, _, _ := strings.Cut(view(data[at:min(at+MaxSetting, len(data))]), "\n")
	line, cut, growing := view(data[from:at+len(rest)]), at-from, at == len(data)
	if growing {
		// The last word may yet go on, as a key or as the password of a variable's URL.
		isVariable := strings.Contains(line[strings.LastIndexAny(line, spaces)+1:], "=")
		line += strings.Repeat("q7Zx2Kv9Wb4J", 9)
		if isVariable {
			line += "@host"
		}
	}
	start, end = at, at
	for _, s := range sightings(line) {
		if s.start < cut && cut < s.end && (!growing || s.end-len(s.key) < cut) {
			start, end = min(start, from+s.start), max(end, min(from+s.end, len(data)))
		}
	}
	return start, end
}
