package secret

import (
	"slices"
	"strings"
)

const (
	// minNamed is how long a key must be outside an environment, where code has many short values under such names.
	minNamed = 16
	maxName  = 100
)

// credential is what a name says that its value is.
type credential int

const (
	noCredential credential = iota
	generated
	// chosen is a password, which a person may have made of words.
	chosen
)

var (
	passwordEndings = []string{"password", "passwd", "passphrase", "pass", "pwd"}
	// A bare "key" is mostly a map's or a cache's.
	keyEndings = []string{"token", "secret", "auth", "authorization", "credentials", "secretkeybase", "clientkeydata", "secretstring",
		"apikey", "accesskey", "secretkey", "privatekey", "accountkey", "authkey", "appkey", "applicationkey", "adminkey", "masterkey",
		"servicekey", "rolekey", "signingkey", "encryptionkey", "licensekey", "subscriptionkey", "sharedkey"}
	// positionWords mark a token that is a place in a list or the id of a request, which the model must pass on to any tool.
	positionWords = []string{"page", "paging", "pagination", "next", "prev", "continu", "cursor", "sync", "resum", "skip", "delta", "start", "forward",
		"idempoten", "request", "change", "lock", "task", "progress", "cancel", "csrf", "xsrf", "public", "publishable"}
	// schemes come before the key in an Authorization header.
	schemes = []string{"Bearer ", "bearer ", "Basic ", "Token ", "token ", "Bot ", "ApiKey "}
	// leadIns have no sign before their keys, as in a .netrc file, a command or a webhook's address.
	leadIns = []string{"Bearer ", "password ", "-token ", "-api-key ", "hooks.slack.com/services/", "discord.com/api/webhooks/"}
)

// namedKeys finds the keys that text gives a name: in an environment, JSON, YAML, TOML, INI, XML, a header or a URL.
func namedKeys(text string) (found []sighting) {
	add := func(s sighting, isKey bool) bool {
		if isKey {
			found = append(found, s)
		}
		return isKey
	}
	for _, sign := range []string{"=", ":", ">"} {
		for at := range occurrences(text, sign) {
			switch {
			case sign == "=" && add(variable(text, at)):
			case strings.HasPrefix(text[at:], "://"):
				add(inURL(text, at))
			default:
				add(setting(text, at))
			}
		}
	}
	for _, name := range leadIns {
		for at := range occurrences(text, name) {
			key, _ := keyAt(text[at+len(name):], generated)
			add(sight(text, at, at+len(name), strings.Trim(name, "- /"), key), key != "")
		}
	}
	return found
}

// setting returns the key after the sign at text[at], if the name before the sign is a credential's.
func setting(text string, at int) (sighting, bool) {
	if !startsLongValue(text[at+1:]) {
		return sighting{}, false
	}
	end := at
	for end > 0 && (text[end-1] == ' ' || text[end-1] == '\t') {
		end--
	}
	for end > 0 && (text[end-1] == '"' || text[end-1] == '\'' || text[end-1] == '\\' || text[end-1] == ']') {
		end--
	}
	start := nameStart(text, end)
	name, before := strings.TrimLeft(text[start:end], "-."), text[max(start-1, 0):start]
	if strings.EqualFold(name, "value") { // whose name is in the field before, as in a container's environment
		earlier := strings.TrimRight(text[max(start-maxName, 0):start], spaces+quotes+`\,`)
		name = earlier[nameStart(earlier, len(earlier)):]
	}
	kind := credentialNamed(name)
	if kind == noCredential {
		return sighting{}, false
	}
	rest := text[at+1:]
	if strings.HasPrefix(rest, "=") && text[at] == ':' || strings.HasPrefix(rest, ">") && text[at] == '=' {
		rest = rest[1:]
	}
	value := strings.TrimLeft(rest, " \t")
	key, marked := keyAt(value, kind)
	switch {
	case text[at] == '>' && before != "<":
		return sighting{}, false
	case text[at] == ':' && end == at && len(value) == len(rest) && !marked: // as in an ARN, or a mask
		return sighting{}, false
	case !marked && credentialNamed(key) != noCredential: // a variable, such as testRSA2048PrivateKey
		return sighting{}, false
	case !marked && strings.EqualFold(name, "pass") && !isGenerated(key), name == "PASS" && text[at] == ':': // a test's result
		return sighting{}, false
	case (before == "?" || before == "&") && (name == "token" || strings.HasPrefix(name, "X-")): // a signed link, which is there to be fetched
		return sighting{}, false
	}
	return sight(text, start, at, name, key), key != ""
}

// nameStart returns where the name that ends at text[end] starts.
func nameStart(text string, end int) int {
	start := end
	for start > 0 && end-start < maxName && (inWord[text[start-1]] || text[start-1] == '.') {
		start--
	}
	return start
}

// startsLongValue is a quick test that most signs in code and data fail.
func startsLongValue(text string) bool {
	at := 0
	for at < len(text) && (text[at] == ' ' || text[at] == '\t' || text[at] == '=' || text[at] == '>') {
		at++
	}
	if len(text)-at < minPrinted {
		return false
	}
	// A scheme has a space after it, but none this late.
	return !slices.ContainsFunc([]byte(text[at+len(`\"Bearer `):at+minPrinted]), func(c byte) bool { return c <= ' ' })
}

// credentialNamed is stricter than [IsName], since data and code have far more names than an environment has.
func credentialNamed(name string) credential {
	if len(name) < len("pwd") {
		return noCredential
	}
	var buffer [maxName]byte
	letters := buffer[:0]
	for _, c := range []byte(name) {
		if isLetter(c) {
			letters = append(letters, c|' ') // in lower case
		}
	}
	plain := view(letters)
	endsWith := func(ending string) bool { return strings.HasSuffix(plain, ending) }
	switch {
	case slices.ContainsFunc(passwordEndings, endsWith) && plain != "pwd" && plain != "oldpwd":
		return chosen
	case strings.HasSuffix(name, "_KEY") && IsName(name) && !strings.Contains(plain, "cache"): // a variable, as in a compose file
		return generated
	case !slices.ContainsFunc(keyEndings, endsWith):
		return noCredential
	case endsWith("token") && slices.ContainsFunc(positionWords, func(word string) bool { return strings.Contains(plain, word) }):
		return noCredential
	}
	return generated
}

// keyAt returns the key that text starts with, or "". marked says that a quote or a scheme came before it.
func keyAt(text string, kind credential) (key string, marked bool) {
	text = text[:min(len(text), MaxSetting)]
	whole, ends := len(text), spaces+quotes+`\;&,<`
	if opened := strings.TrimLeft(text, `\`); opened != "" && strings.Contains(quotes, opened[:1]) {
		if text = opened[1:]; kind == chosen {
			ends = spaces + `\` + opened[:1]
		}
	}
	for _, scheme := range schemes {
		text = strings.TrimPrefix(text, scheme)
	}
	marked = len(text) < whole
	for i := range len(text) {
		if strings.IndexByte(ends, text[i]) >= 0 && !strings.HasPrefix(text[i:], `\/`) { // as some write a slash in JSON
			text = text[:i]
			break
		}
	}
	if !marked {
		text = strings.TrimRight(text, ".…)]}")
	}
	if isGenerated(text) || kind == chosen && isChosen(text, marked) {
		return text, marked
	}
	return "", marked
}

// isGenerated reports whether a value is a key that a machine made.
func isGenerated(value string) bool {
	if len(value) < minNamed || strings.ContainsAny(value, `$(){}[]<>*?`) || strings.Contains(value, "://") {
		return false
	}
	parts := strings.FieldsFunc(value, func(r rune) bool { return r == '.' || r == ':' })
	return slices.ContainsFunc(parts, func(part string) bool { return len(part) >= minNamed && isRandom(part) }) && !isPath(value)
}

// isChosen reports whether a value is a password. Without quotes it may be an expression, or a name such as base64Password.
func isChosen(value string, quoted bool) bool {
	switch {
	case len(value) < minPrinted || !strings.ContainsAny(value, "0123456789") || !looksRandom(value) || isPath(value):
		return false
	case strings.ContainsAny(value[:1], "$%<[{") || strings.Contains(value, "${") || strings.Contains(value, "{{") || strings.Contains(value, maskStart):
		return false
	case quoted:
		return true
	}
	return !strings.ContainsAny(value, "()[]{}>.:") && (isRandom(value) || !isLetter(value[len(value)-1]) || strings.ContainsAny(value, "!#%@"))
}

// inURL returns the password of the URL whose "://" is at text[at].
func inURL(text string, at int) (sighting, bool) {
	address := text[at:min(at+MaxSetting, len(text))]
	if end := strings.IndexAny(address, spaces+quotes+`\<`); end >= 0 {
		address = address[:end]
	}
	if !strings.Contains(address, "@") {
		return sighting{}, false
	}
	password, _ := urlPassword("scheme" + address)
	return sight(text, at, at, "password", password), isGenerated(password) || isChosen(password, true)
}
