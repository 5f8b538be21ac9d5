package dotenv

import (
	"os"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// maxKeyFile is the size of the largest file that is read for its private keys.
const maxKeyFile = 1 << 20

// LearnKeyLines adds the lines from the middle of a private key that a call's output shows. Only their file tells
// them from a certificate's. That is the one at path, if any, or one that the request or a line of a search's results names.
func LearnKeyLines(workspace, path, request, output string) {
	if !secret.MayHoldKeyLine(output) {
		return
	}
	paths := []string{path}
	folders := append(foldersIn(request, workspace, true), workspace)
	for _, name := range fileNames(request, output) {
		for _, folder := range folders {
			paths = append(paths, config.ResolvePath(name, folder))
		}
	}
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxKeyFile {
			continue
		}
		content, _ := config.ReadText(path) // what cannot be read cannot leak
		learn(string(content), func(text string) []secret.Value {
			return slices.DeleteFunc(secret.Issued(text), func(key secret.Value) bool { return !strings.Contains(output, key.Text) })
		}, maxPrinted)
	}
}

// fileNames returns the words of a request, and what stands before a colon at the start of the output's lines.
func fileNames(request, output string) (names []string) {
	for word := range wordsIn(request) {
		names = append(names, asPath(word))
	}
	limit := len(names) + maxMentions
	for line := range strings.Lines(output) {
		if name, _, found := strings.Cut(line, ":"); found && len(names) < limit && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
