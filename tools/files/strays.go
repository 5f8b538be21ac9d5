package files

import (
	"fmt"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// strays are what JavaScript makes of a field that a result does not have, as in result.stdout + "\n", and of a result that is no text.
var strays = []string{"undefined", "[object Object]"}

// refuseStrays stops a program from writing one of those in place of a file's text.
func refuseStrays(call *agent.Call, in writeArgs, old original) error {
	if call.Parent == nil || old.text == "" {
		return nil
	}
	for _, stray := range strays {
		atEdge := strings.HasPrefix(in.Content, stray) || strings.HasSuffix(strings.TrimRight(in.Content, "\r\n"), "\n"+stray)
		if atEdge && !strings.Contains("\n"+old.text, "\n"+stray) {
			return fmt.Errorf("%s is unchanged, because the content has %q in place of its text; tools.read gives a plain string, and tools.bash has its text in output. If you mean that word, use edit", in.Path, stray)
		}
	}
	return nil
}
