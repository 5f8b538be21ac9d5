package shell

import (
	"encoding/json"
	"regexp"
	"sync"

	"github.com/tidwall/gjson"
)

var removal = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)\b(?:rm|rmdir|mv|unlink|shred|truncate|(?:Remove|Move)-Item)\s|\s--?delete\b|\bgit\s.*\b(?:checkout|clean|reset|restore|stash|switch)\b`)
})

// mayRemoveFiles keeps "copy, then delete" in one reply in its order. A wrong yes costs only the overlap.
func mayRemoveFiles(args json.RawMessage) bool {
	return removal().MatchString(gjson.GetBytes(args, "command").Str)
}
