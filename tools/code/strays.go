package code

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// stray is what JavaScript makes of a field that read's text does not have, as in text.content + "more".
const stray = "undefined"

// strayGuard stops a program from writing that word in place of a file's text.
type strayGuard struct {
	// hasWord holds, by path, whether a line that the program has read starts with the word.
	hasWord sync.Map
}

func pathIn(args json.RawMessage) string { return filepath.Clean(gjson.GetBytes(args, "path").Str) }

func (g *strayGuard) note(tool string, args json.RawMessage, result agent.Result) {
	if tool == "read" && !result.IsError {
		g.hasWord.Store(pathIn(args), strings.Contains("\n"+result.Content.Text(), "\n"+stray))
	}
}

func (g *strayGuard) check(tool string, args json.RawMessage) error {
	if tool != "write" {
		return nil
	}
	hasWord, wasRead := g.hasWord.Load(pathIn(args))
	content := gjson.GetBytes(args, "content").Str
	if wasRead && !hasWord.(bool) && (strings.HasPrefix(content, stray) || strings.HasSuffix(content, "\n"+stray)) {
		return fmt.Errorf("%s is unchanged, because the content has %q in place of its text; tools.read gives a plain string, with no fields", pathIn(args), stray)
	}
	return nil
}
