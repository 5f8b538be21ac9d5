package secret

import (
	"iter"
	"slices"
	"strings"
)

const (
	// minPrinted is how long a random word must be to count as a key when only output speaks for it.
	minPrinted = 12
	// MaxSetting is the longest NAME=value that is kept whole where output is cut.
	MaxSetting = 4 << 10
	spaces     = " \t\r\n\x00"
	quotes     = "\"'`"
)

// Printed returns the keys that text shows as an environment or a .env file does: NAME=value, with a name in capitals.
// Any text may be code or a manual, so this is stricter than [AddSetting].
func Printed(text string) (keys []Value) {
	for name, at := range settings(text) {
		value := valueAt(text[at:])
		password, isURL := urlPassword(value)
		if isURL {
			value = password
		}
		if !isKey(value) || !isURL && (!IsName(name) || onlyHints(name) && (holdsGitID(value) || isJoinedWords(value))) {
			continue
		}
		if start := at - len(name) - len("="); !isPath(value) && !endsInString(text[max(start-MaxSetting, 0):start]) {
			keys = append(keys, Value{strings.Clone(name), strings.Clone(value)})
		}
	}
	return keys
}

// MaskPassing is [Mask] for text that is shown for a moment, and neither stored nor sent to a model.
// It also hides the keys that are [Printed] there, without adding them.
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

// SettingAround returns the bounds of the word that a cut at data[at] would split, if it may give a key to a name.
// Neither half would be recognised. For any other cut it returns at twice.
func SettingAround(data []byte, at int) (start, end int) {
	text := view(data)
	start, end = max(at-MaxSetting, 0), min(at+MaxSetting, len(text))
	start += strings.LastIndexAny(text[start:at], spaces) + 1
	if length := strings.IndexAny(text[at:end], spaces); length >= 0 {
		end = at + length
	}
	// At the end of the data, the word may yet go on.
	if word := text[start:end]; start < at && (at < end || at == len(text)) {
		for name, value := range settings(word) {
			if IsName(name) || strings.Contains(word[value:], ":") {
				return start, end
			}
		}
	}
	return at, at
}

// settings yields each name in capitals that comes before "=", and where its value starts.
func settings(text string) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for at := 0; ; at++ {
			skip := strings.IndexByte(text[at:], '=')
			if skip < 0 {
				return
			}
			at += skip
			if name := nameAtEnd(text[:at]); name != "" && !yield(name, at+1) {
				return
			}
		}
	}
}

// nameAtEnd returns the name in capitals that text ends with, if it is long enough to be a secret's.
func nameAtEnd(text string) string {
	start := len(text)
	for start > 0 && (isUpper(text[start-1]) || isDigit(text[start-1]) || text[start-1] == '_') {
		start--
	}
	if name := strings.TrimLeft(text[start:], "0123456789_"); len(name) >= len("KEY") {
		return name
	}
	return ""
}

// valueAt returns the word that text starts with, without quotes or a sentence's punctuation.
func valueAt(text string) string {
	text = text[:min(len(text), MaxSetting)]
	if text != "" && strings.Contains(quotes, text[:1]) {
		text = text[1:]
	}
	text = strings.TrimPrefix(text, "Bearer ")
	if end := strings.IndexAny(text, spaces+quotes+";&"); end >= 0 {
		text = text[:end]
	}
	return strings.TrimRight(text, ".,…")
}

// isKey tells a key from an expression, a placeholder and a name such as settings.OAuth2Secret.
func isKey(value string) bool {
	if len(value) < minPrinted || strings.ContainsAny(value, `$(){}[]<>|\`) {
		return false
	}
	parts := strings.FieldsFunc(value, func(r rune) bool { return r == '.' || r == ':' })
	least := minPrinted
	if len(parts) > 1 {
		least = minToken
	}
	return slices.ContainsFunc(parts, func(part string) bool {
		return len(part) >= least && strings.ContainsAny(part, "0123456789") && looksRandom(part)
	})
}

// onlyHints is true of names such as S3_KEY and AUTH_IMAGE, whose values are more often names than secrets.
func onlyHints(name string) bool {
	lastWord := name[strings.LastIndexByte(strings.TrimRight(name, "0123456789_"), '_')+1:]
	return mayBeIdentifier(name) || !IsName(lastWord)
}

// isJoinedWords is true of a value such as linux-x64-node18, which looks random only as a whole.
func isJoinedWords(value string) bool {
	words := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune("-_/.,:+", r) })
	return !slices.ContainsFunc(words, func(word string) bool {
		return looksRandom(word) || len(word) >= minPrinted && strings.ContainsAny(word, "0123456789")
	})
}

// holdsGitID is true of a value such as a CACHE_KEY, whose mask would hide a commit's id everywhere.
func holdsGitID(value string) bool {
	const idLength = 40
	numbers := strings.FieldsFunc(value, func(r rune) bool { return !strings.ContainsRune("0123456789abcdef", r) })
	return slices.ContainsFunc(numbers, func(number string) bool { return len(number) == idLength })
}

// endsInString reports whether the last line has opened a string, as code does. A string
// that begins its line does not count: that is how JSON lists a container's environment.
func endsInString(text string) bool {
	line := strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
	return len(line) > 1 && slices.ContainsFunc([]byte(quotes), func(quote byte) bool { return strings.Count(line, string(quote))%2 == 1 })
}
