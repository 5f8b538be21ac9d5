package resources

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
)

// InstructionFileIn returns the path of a folder's instruction file, or "".
func InstructionFileIn(dir string) string {
	for _, name := range []string{"AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD"} {
		if path := filepath.Join(dir, name); isFile(path) {
			return path
		}
	}
	return ""
}

// checkLink refuses an instruction file that leads to some other kind of file. Instructions need no trust
// and no tool call, so a cloned project could otherwise have a key or a history sent to the model.
func checkLink(path string) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil // reading it says why
	}
	name := strings.ToLower(filepath.Base(target))
	if slices.Contains([]string{".md", ".mdc", ".markdown"}, filepath.Ext(name)) || strings.HasSuffix(name, "rules") { // such as .cursorrules
		return nil
	}
	return fmt.Errorf("%s is a link to %s, which is not a Markdown file; if it holds instructions, end its name with .md", path, target)
}

// ReadInstructions returns the text of an instruction file, or of a skill without its front matter.
func ReadInstructions(path string, skill bool) (string, error) {
	if skill {
		doc, err := readDocument(path)
		return doc.body, err
	}
	if err := checkLink(path); err != nil {
		return "", err
	}
	text, err := config.ReadText(path)
	return strings.TrimSpace(string(text)), err
}
