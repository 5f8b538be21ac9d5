package goal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm/images"
)

const (
	maxObjectiveBytes = 200_000
	inlinedChars      = 8000
)

// expandObjective appends each file that the objective names as @name.ext. A
// mention of no readable file is left alone: it may be an address or a handle.
func (k *Keeper) expandObjective(objective string) (string, error) {
	objective = strings.TrimSpace(objective)
	k.agent.SearchForSecrets(objective, "") // it is stored before it is any input
	dotenv.LearnIssued(objective)
	seen := map[string]bool{}
	for _, word := range strings.Fields(objective) {
		name, mentioned := strings.CutPrefix(strings.Trim(word, "\"'`()[],;:!?."), "@")
		if mentioned && filepath.Ext(name) != "" && !seen[name] {
			seen[name] = true
			objective += k.inline(name)
		}
	}
	switch {
	case objective == "":
		return "", errors.New("the objective is blank; say what must be true when the work is done")
	case len(objective) > maxObjectiveBytes:
		return "", fmt.Errorf("the objective is over %d bytes; put the detail in a file and name it", maxObjectiveBytes)
	}
	return objective, nil
}

func (k *Keeper) inline(name string) string {
	folder := k.agent.Workspace()
	here := config.ResolvePath(name, folder)
	if !disk.NameTaken(here) {
		folder = k.opts.Project
	}
	path := config.ResolvePath(name, folder)
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || k.opts.Withheld(here) || k.opts.Withheld(path) {
		return ""
	}
	dotenv.Notice(folder, name, "")
	if path != here {
		name = path // or the model could not read the rest
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	head, err := io.ReadAll(io.LimitReader(file, (inlinedChars+1)*utf8.UTFMax))
	switch {
	case err != nil:
		return ""
	case images.Type(head) != "":
		return fmt.Sprintf("\n\n%s is an image; look at it with read_image.", name)
	}
	content := strings.ToValidUTF8(strings.TrimPrefix(string(head), "\uFEFF"), "\uFFFD")
	dotenv.LearnPrinted(content)
	shown := fmt.Sprintf("\n\n<file name=%q>\n%s\n</file>", name, text.Clip(content, inlinedChars))
	if utf8.RuneCountInString(content) > inlinedChars {
		shown += fmt.Sprintf("\nThat is only the start of %s. Read the rest, which counts too.", name)
	}
	return shown
}
