package secret

import (
	"slices"
	"strings"
)

// variable returns the key in NAME=value as an environment or a .env file shows it, where text[equals] is the sign.
// Any text may be code or a manual, so this is stricter than [AddSetting].
func variable(text string, equals int) (sighting, bool) {
	name := nameAtEnd(text[:equals])
	if name == "" {
		return sighting{}, false
	}
	value := valueAt(text[equals+1:])
	password, isURL := urlPassword(value)
	if isURL {
		value = password
	}
	isMinified := strings.Contains(value, ",") && strings.Contains(value, "=") // as in MAX_TOKENS=4096,RETRIES=3
	if isMinified || !isKey(value) || !isURL && (!IsName(name) || onlyHints(name) && (holdsGitID(value) || isJoinedWords(value))) {
		return sighting{}, false
	}
	start := equals - len(name)
	return sight(text, start, equals, name, value), !isPath(value) && !endsInString(text[max(start-MaxSetting, 0):start])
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
