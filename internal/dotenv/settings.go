package dotenv

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

type setting struct {
	name, value string
	// remark marks a value without quotes in a comment, which may be a sentence about the setting.
	remark bool
}

// proseWords are in the names of settings that hold a sentence about a secret.
var proseWords = []string{"HINT", "HELP", "LABEL", "TITLE", "BANNER", "PROMPT", "PLACEHOLDER", "DESCRIPTION", "MESSAGE", "MSG", "ERROR", "SUBJECT", "POLICY"}

// assignment matches NAME=value as a shell or a library spells it, and NAME: value. A key that is commented out may still be valid.
var assignment = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[#\s]*(?:(?:export|declare|readonly|set)\s+(?:-\w+\s+)*)?([^\s=]+?)\s*(?:=|:\s)(.*)`)
})

// withDefault matches ${NAME:-value}.
var withDefault = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\$\{\w+:?[-=](.*)\}$`) })

// reference matches a variable that stands for a value, or for the password of a URL.
var reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\$[{(]|^\$\w+$|:\$\{?\w+\}?@`) })

// grouped matches a password in groups of four, as mail providers print an app's.
var grouped = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\w{4} ){3,}\w{4}$`) })

// read takes each line alone, so that one in another dialect costs no other its mask.
func read(path string) (settings []setting) {
	// A password manager may serve the file through a pipe, where a read would wait or ask.
	if !isRegular(path) {
		return nil
	}
	data, _ := config.ReadText(path) // what cannot be read cannot leak
	open, closing := "", ""          // the name of a value that goes on past its line, and the quote that will end it
	for line := range strings.Lines(strings.ReplaceAll(string(data), "\r", "\n")) {
		if open != "" {
			part, _, closed := strings.Cut(line, closing)
			// A quote may have been left open by mistake, so a line such as NAME=value is no part of it.
			if part = strings.TrimSpace(part); !strings.Contains(strings.TrimRight(part, "="), "=") && secret.IsToken(part) {
				settings = append(settings, setting{name: open, value: part})
			}
			if closed {
				open = ""
			}
		}
		parts := assignment().FindStringSubmatch(line)
		if parts == nil || strings.TrimSpace(parts[2]) == "" {
			continue
		}
		name, value := parts[1], strings.TrimSpace(parts[2])
		remark := false
		if quote := value[:1]; strings.Contains("\"'`", quote) {
			var closed bool
			if value, closed = cutAtQuote(value[1:], quote); !closed {
				open, closing = name, quote
			}
		} else {
			value, _, _ = strings.Cut(strings.ReplaceAll(value, "\t#", " #"), " #")
			remark = strings.HasPrefix(strings.TrimSpace(line), "#")
		}
		settings = append(settings, setting{name, withDefault().ReplaceAllString(strings.TrimSpace(value), "$1"), remark})
	}
	return settings
}

// cutAtQuote returns what comes before the closing quote. One after a backslash closes only if it is the last.
func cutAtQuote(text, quote string) (value string, closed bool) {
	end := strings.Index(strings.ReplaceAll(text, `\`+quote, "  "), quote)
	if end < 0 {
		end = strings.LastIndex(text, quote)
	}
	if end < 0 {
		return text, false
	}
	return text[:end], true
}

// protect masks a word or a passphrase. Of a value that holds keys, such as a private key or "Bearer ...", it masks only those.
func (s setting) protect() {
	if reference().MatchString(s.value) {
		return
	}
	if !strings.ContainsAny(s.value, " \t") || grouped().MatchString(s.value) {
		secret.AddSetting(s.name, s.value)
		return
	}
	words := strings.Fields(strings.NewReplacer(`\n`, " ", `\r`, " ", `\"`, " ", `"`, " ").Replace(s.value))
	for _, word := range words {
		if secret.IsToken(word) {
			secret.AddSetting(s.name, word)
		} else {
			secret.AddWithin(s.name, word)
		}
	}
	if s.mayBePassphrase() && !slices.ContainsFunc(words, secret.IsToken) {
		secret.AddSetting(s.name, s.value)
	}
}

func (s setting) mayBePassphrase() bool {
	isProse := slices.ContainsFunc(strings.Split(strings.ToUpper(s.name), "_"), func(word string) bool { return slices.Contains(proseWords, word) })
	return !isProse && !s.remark && !strings.HasPrefix(s.value, "-----BEGIN") && !strings.Contains(s.value, "${")
}
