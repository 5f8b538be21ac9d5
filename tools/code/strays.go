package code

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// strays are what JavaScript makes of a field that a result does not have, as in text.content + "more", and of a result that is no text.
var strays = []string{"undefined", "[object Object]"}

// strayGuard stops a program from writing one of those in place of a file's text.
type strayGuard struct {
	// absent holds, by path, the strays that start no line of what the program has read.
	absent sync.Map
}

func pathIn(args json.RawMessage) string { return filepath.Clean(gjson.GetBytes(args, "path").Str) }

func (g *strayGuard) note(tool string, args json.RawMessage, result agent.Result) {
	if tool == "read" && !result.IsError {
		text := "\n" + result.Content.Text()
		g.absent.Store(pathIn(args), slices.DeleteFunc(slices.Clone(strays), func(stray string) bool { return strings.Contains(text, "\n"+stray) }))
	}
}

func (g *strayGuard) check(tool string, args json.RawMessage) error {
	if tool != "write" {
		return nil
	}
	stored, _ := g.absent.Load(pathIn(args))
	absent, _ := stored.([]string)
	content := gjson.GetBytes(args, "content").Str
	for _, stray := range absent {
		if strings.HasPrefix(content, stray) || strings.HasSuffix(content, "\n"+stray) {
			return fmt.Errorf("%s is unchanged, because the content has %q in place of its text; tools.read gives a plain string, and tools.bash has its text in output", pathIn(args), stray)
		}
	}
	return nil
}
