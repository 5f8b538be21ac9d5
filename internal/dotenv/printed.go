package dotenv

import (
	"slices"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// maxPrinted bounds the keys that are known only from output, since each slows all masking a little.
const maxPrinted = 1000

var (
	// samples holds the path of each sample in a folder that has been searched.
	samples sync.Map
	printed struct {
		sync.Mutex
		count int
	}
)

// LearnPrinted adds the keys that output on its way to a model shows, and returns those that are new; see [secret.Printed].
// Only the process that talks to the model may call it: no other could put the value back for the mask.
func LearnPrinted(output string) []secret.Value { return learn(output, secret.Printed) }

// LearnIssued is [LearnPrinted] for what the user wrote, where a password may be meant for a tool
// that is given no secrets. It adds only what [secret.Issued] finds.
func LearnIssued(text string) { learn(text, secret.Issued) }

// IsFull reports whether no more keys can be learned from output.
func IsFull() bool {
	printed.Lock()
	defer printed.Unlock()
	return printed.count == maxPrinted
}

func learn(text string, find func(string) []secret.Value) (added []secret.Value) {
	if IsFull() {
		return nil
	}
	if strings.Contains(text, "\x1b") {
		text = ansi.Strip(text)
	}
	// A new key may begin as a known one does, and so be masked in part already.
	text, _ = secret.Restore(text)
	keys := slices.DeleteFunc(find(text), func(key secret.Value) bool { return secret.Knows(key.Text) })
	if len(keys) == 0 {
		return nil
	}
	placeholders := map[string]bool{}
	for path := range samples.Range {
		for _, s := range read(path.(string)) {
			for _, placeholder := range secret.Printed(s.name + "=" + s.value) {
				placeholders[placeholder.Text] = true
			}
		}
	}
	printed.Lock()
	defer printed.Unlock()
	for _, key := range keys {
		if !placeholders[key.Text] && printed.count < maxPrinted && secret.AddValue(key) {
			printed.count++
			added = append(added, key)
		}
	}
	return added
}
