package dotenv

import (
	"slices"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

const (
	// maxPrinted bounds the keys that are known only from output, since each slows all masking a little.
	maxPrinted = 1000
	// maxIssued leaves room for the keys that a user types after output has used up its share.
	maxIssued = 2 * maxPrinted
)

var (
	// samples holds the path of each sample in a folder that has been searched.
	samples sync.Map
	// written holds each key that a model has spelled out in a file.
	written sync.Map
	printed struct {
		sync.Mutex
		count int
	}
)

// LearnPrinted adds the keys that output on its way to a model shows; see [secret.Printed].
// Only the process that talks to the model may call it: no other could put the value back for the mask.
func LearnPrinted(output string) { learn(output, secret.Printed, maxPrinted) }

// LearnIssued is [LearnPrinted] for what the user wrote, where a password may be meant for a tool
// that is given no secrets. It adds only what [secret.Issued] finds.
func LearnIssued(text string) { learn(text, secret.Issued, maxIssued) }

// NoteWritten keeps the keys that a model spells out in a call's arguments from being learned from output. It has
// made them up, as for a test, or has been given them. A mask would hide nothing, and would stop their use in other tools.
func NoteWritten(args []byte) {
	for _, key := range secret.PrintedInJSON(args) {
		written.Store(key.Text, true)
	}
}

// IsFull reports whether no more keys can be learned from output.
func IsFull() bool { return hasReached(maxPrinted) }

func hasReached(limit int) bool {
	printed.Lock()
	defer printed.Unlock()
	return printed.count >= limit
}

func learn(text string, find func(string) []secret.Value, limit int) {
	if hasReached(limit) {
		return
	}
	if strings.Contains(text, "\x1b") {
		text = ansi.Strip(text)
	}
	// A new key may begin as a known one does, and so be masked in part already.
	text, _ = secret.Restore(text)
	keys := slices.DeleteFunc(find(text), func(key secret.Value) bool {
		_, isWritten := written.Load(key.Text)
		return isWritten || secret.Knows(key.Text)
	})
	if len(keys) == 0 {
		return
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
		if !placeholders[key.Text] && printed.count < limit && secret.AddValue(key) {
			printed.count++
		}
	}
}
