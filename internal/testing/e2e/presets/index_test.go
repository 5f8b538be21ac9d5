package presets_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func readDoc(t *testing.T, page string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("..", "..", "..", "..", "docs", page))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func anchors(page string) (found []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		found = append(found, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return found
}

func TestTheIndexListsEveryToolAndCommand(t *testing.T) {
	t.Parallel()
	registered := map[string]bool{}
	for _, preset := range roster.Presets() {
		s := harness.New(t, nil).Open(roster.Options{Preset: preset.Name}).Session()
		for _, tool := range s.Tools() {
			registered[tool.Name] = true
		}
		for _, command := range s.Commands() {
			registered["/"+command.Name] = command.Run != nil // skills and templates are the user's
		}
	}
	index := readDoc(t, "tools.md")
	always, _, _ := strings.Cut(index, "## Only in some sessions")
	for name, wanted := range registered {
		if wanted && !strings.Contains(index, "\n| [`"+name+"`](") {
			t.Errorf("docs/tools.md needs a row for %s", name)
		}
	}
	for _, row := range regexp.MustCompile("(?m)^\\| \\[`(.+?)`\\]").FindAllStringSubmatch(always, -1) {
		if !registered[row[1]] {
			t.Errorf("docs/tools.md lists %s, which no preset has", row[1])
		}
	}
	for _, link := range regexp.MustCompile(`\]\((.+?)\)`).FindAllStringSubmatch(index, -1) {
		page, anchor, _ := strings.Cut(link[1], "#")
		if content := readDoc(t, page); anchor != "" && !slices.Contains(anchors(content), anchor) {
			t.Errorf("docs/tools.md links to %s, and there is no such heading", link[1])
		}
	}
}
