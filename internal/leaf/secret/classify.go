package secret

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	minLength = 8
	// minPhrase is how long plain words must be to count as a secret. Masking
	// a password such as "postgres" would garble every mention of the word.
	minPhrase = 16
	// minToken is how long a random word must be to count as a secret by itself.
	minToken = 20
)

var (
	// A name is secret if one of its words is in secretWords or ends with one of secretEndings,
	secretWords   = []string{"PASS", "PAT", "AUTH", "AUTHORIZATION", "COOKIE", "MNEMONIC", "KEYS", "SECRETS", "TOKENS"}
	secretEndings = []string{"KEY", "SECRET", "TOKEN", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS"}
	// unless its last word says that the value only describes a secret.
	describingWords = []string{"PATH", "FILE", "DIR", "SOCK", "NAME", "HOST", "ENDPOINT", "DOMAIN", "USER", "USERNAME", "EMAIL", "TYPE", "METHOD", "MODE", "ALGORITHM", "REGION", "TTL", "EXPIRY", "EXPIRATION", "COMMAND", "CMD", "PREFIX",
		"PROVIDER", "BACKEND", "DRIVER", "STRATEGY", "CLASS", "MODEL", "TABLE", "ROUTE", "REDIRECT", "REALM", "ISSUER", "AUDIENCE", "SCOPE", "SCOPES"}
)

// AddEnvironment adds the secrets among NAME=value pairs; see [AddSetting].
func AddEnvironment(env []string) {
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		AddSetting(name, value)
	}
}

// AddSetting adds the value of a variable or header if its name says that it is secret. Otherwise it is [AddWithin].
func AddSetting(name, value string) {
	if IsName(name) && (!mayBeIdentifier(name) || looksRandom(value)) {
		Add(name, value)
	} else {
		AddWithin(name, value)
	}
}

// AddWithin adds the secrets inside a value, as it spells them: the password of a URL,
// and those parameters of a URL or a connection string whose names say that they are secret.
func AddWithin(name, value string) {
	if password, isURL := urlPassword(value); isURL {
		Add(name, password)
		value, _, _ = strings.Cut(value, "#")
	}
	for parameter := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune("?&; ", r) }) {
		name, value, _ := strings.Cut(parameter, "=")
		if value = strings.Trim(value, `"'`); len(value) >= minLength && value[0] != '$' { // that only names a variable
			AddSetting(name, value)
		}
	}
}

// mayBeIdentifier is true of names such as SONAR_PROJECT_KEY and CACHE_KEY, where
// only the word KEY hints at a secret. Their values are often a project's own name.
func mayBeIdentifier(name string) bool {
	name = strings.ToUpper(name)
	return !IsName(strings.ReplaceAll(name, "KEY", "X")) && !strings.Contains(name, "API") && !strings.Contains(name, "ACCESS")
}

// IsName reports whether the name of a variable, header or setting says that its value is secret.
func IsName(name string) bool {
	name = strings.ToUpper(name)
	words := strings.FieldsFunc(name, func(r rune) bool { return r == '_' || r == '-' || r == '.' })
	if len(words) == 0 || slices.Contains(describingWords, words[len(words)-1]) || slices.Contains(words, "PUBLIC") ||
		strings.HasPrefix(name, "GIT_CONFIG_KEY_") { // these hold the names of git settings
		return false
	}
	return strings.HasSuffix(name, "_PWD") || slices.ContainsFunc(words, func(word string) bool {
		word = strings.TrimRight(word, "0123456789")
		return slices.Contains(secretWords, word) ||
			slices.ContainsFunc(secretEndings, func(ending string) bool { return strings.HasSuffix(word, ending) })
	})
}

// secretParts returns the value, unless it is ordinary, and the tokens in it:
// the lines of a private key, or what follows "Bearer".
func secretParts(value string) []string {
	if isPath(value) {
		return nil
	}
	separators := " \t\r\n\"',;:\\"
	var parts []string
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		separators += "/?&=@."
		if password, _ := urlPassword(value); !isOrdinary(password) {
			parts = append(parts, password)
		}
	} else if !isOrdinary(value) {
		parts = append(parts, value)
	}
	for word := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if IsToken(word) && !strings.HasPrefix(word, "//") {
			parts = append(parts, word)
		}
	}
	return parts
}

// mySQLAddress matches user:password@tcp(host)/db and user:password@/db, which have no scheme.
var mySQLAddress = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^\s:/@]*:([^\s$]\S*)@(\w+\(|/)`) })

// urlPassword returns the password as the URL spells it, a token that stands in place of the user, or "".
func urlPassword(value string) (password string, isURL bool) {
	_, rest, found := strings.Cut(value, "://")
	if !found {
		if strings.Contains(value, "@") { // which spares most starts the pattern's compilation
			if parts := mySQLAddress().FindStringSubmatch(value); parts != nil {
				return parts[1], true
			}
		}
		return "", false
	}
	// A URL that does not parse may have a variable for its host, or a password that nobody has escaped.
	ends := " \t\r\n\""
	if _, err := url.Parse(value); err == nil {
		ends += "/?#"
	}
	rest = rest[:strings.IndexAny(rest+" ", ends)]
	user, password, _ := strings.Cut(rest[:max(strings.LastIndex(rest, "@"), 0)], ":")
	switch {
	case IsToken(user) && isOrdinary(password):
		return user, true
	case strings.HasPrefix(password, "${"):
		return "", true
	}
	return password, true
}

// isPath asks the disk, because a key in base64 has slashes too. Of an absolute path only the first folder must exist.
func isPath(value string) bool {
	if strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "./") || strings.HasPrefix(value, "../") {
		return true
	}
	if !strings.Contains(value, "/") && IsToken(value) {
		return false // a file that is named after a key does not make the key public
	}
	if filepath.IsAbs(value) {
		top, _, _ := strings.Cut(value[1:], "/")
		value = "/" + top
	}
	_, err := os.Stat(value)
	return value != "/" && err == nil
}

// isOrdinary reports whether a value is short, a filler such as ********, or a number or plain words of modest length.
func isOrdinary(value string) bool {
	if len(value) < minLength || strings.Trim(value, value[:1]) == "" {
		return true
	}
	const number, words = "0123456789.", "abcdefghijklmnopqrstuvwxyz-_. /"
	capitalOnlyFirst := strings.ToLower(value[:1]) + value[1:]
	return len(value) < minPhrase && (strings.Trim(value, number) == "" ||
		strings.Trim(capitalOnlyFirst, words) == "" || strings.Trim(value, strings.ToUpper(words)) == "")
}

// IsToken reports whether a value is one long word in an alphabet that keys are written in.
func IsToken(value string) bool {
	for _, c := range []byte(value) {
		if !isLetter(c) && !isDigit(c) && !strings.ContainsRune("-_./+=~", rune(c)) {
			return false
		}
	}
	return len(value) >= minToken && looksRandom(value)
}

// looksRandom tells a piece of a key from words, from names such as YOUR_API_KEY and from padding such as AAAA.
func looksRandom(piece string) bool {
	piece = strings.ReplaceAll(piece, "_", "")
	var seen [256]bool
	distinct, changes := 0, 0
	for i, c := range []byte(piece) {
		if !seen[c] {
			seen[c] = true
			distinct++
		}
		if i > 0 && (isDigit(c) != isDigit(piece[i-1]) || isUpper(c) != isUpper(piece[i-1])) {
			changes++
		}
	}
	return distinct >= 7 && changes >= 3
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isUpper(c byte) bool  { return 'A' <= c && c <= 'Z' }
func isLetter(c byte) bool { return isUpper(c) || 'a' <= c && c <= 'z' }

// isRandom tells a generated key from a name in code, such as oauth2AccessToken, which [looksRandom] does not.
func isRandom(word string) bool {
	numbers, capitals, inWords := 0, 0, 0
	for start, end := 0, 1; start < len(word); start, end = end, end+1 {
		first := word[start]
		for end < len(word) && (isDigit(first) && isDigit(word[end]) || isLetter(first) && isLetter(word[end]) && !isUpper(word[end])) {
			end++
		}
		switch {
		case isDigit(first):
			numbers++
		case isSpoken(word[start:end]):
			inWords += end - start
		case isUpper(first) && end-start > 1:
			capitals++
		}
	}
	return (numbers > 0 || capitals > 2) && (numbers > 2 || inWords*10 < len(word)*6) && looksRandom(word) && !isJoinedWords(word)
}

// isSpoken reports whether letters could be a word.
func isSpoken(letters string) bool {
	const vowels = "aeiouyAEIOUY"
	for consonants := range strings.FieldsFuncSeq(letters, func(r rune) bool { return strings.ContainsRune(vowels, r) }) {
		if len(consonants) > 4 {
			return false
		}
	}
	return len(letters) >= 3 && strings.ContainsAny(letters, vowels)
}
