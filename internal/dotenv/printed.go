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

// LearnPrinted adds the keys that output on its way to a model shows as settings; see [secret.Printed].
// Only the process that talks to the model may call it: no other could put the value back for the mask.
func LearnPrinted(output string) {
	if strings.Contains(output, "\x1b") {
		output = ansi.Strip(output)
	}
	// A new key may begin as a known one does, and so be masked in part already.
	output, _ = secret.Restore(output)
	printed.Lock()
	defer printed.Unlock()
	if printed.count == maxPrinted {
		return
	}
	keys := slices.DeleteFunc(secret.Printed(output), func(key secret.Value) bool { return secret.Knows(key.Text) })
	if len(keys) == 0 {
		return
	}
	passOver := map[string]bool{} // placeholders, and what has just been added
	for path := range samples.Range {
		for _, s := range read(path.(string)) {
			for _, placeholder := range secret.Printed(s.name + "=" + s.value) {
				passOver[placeholder.Text] = true
			}
		}
	}
	for _, key := range keys {
		if !passOver[key.Text] && printed.count < maxPrinted {
			passOver[key.Text] = true
			printed.count++
			secret.Add(key.Name, key.Text)
		}
	}
}
