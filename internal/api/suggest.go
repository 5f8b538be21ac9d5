package api

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// SuggestCommand says what to do in place of a command that does not exist, or nothing
// if none is close. It answers a habit from Pi or another agent, and otherwise assumes a slip.
func SuggestCommand(name string, commands []Command) string {
	name = strings.ToLower(name)
	switch name {
	case "config", "theme":
		return "/settings changes the settings"
	case "scoped-models":
		return "list them as enabledModels in settings.json, or start with --models"
	case "share":
		return "/export saves a page that you can pass on"
	case "llama":
		return "/model llama.cpp/<name> uses a model of a running llama.cpp"
	case "bug", "debug", "doctor":
		return "pi-dsh doctor checks the set-up, and /session names this session's file"
	case "changelog":
		return "pi-dsh --version names this release"
	case "clear":
		return "/new starts an empty session"
	case "exit":
		return "/quit ends the program"
	case "usage", "stats":
		return "/cost shows what has been spent"
	case "rewind":
		return "/undo takes back a turn, and /tree goes to any point"
	}
	// Two edits turn one short word into an unrelated one.
	nearest, tooFar := "", 2
	if len(name) > 6 {
		tooFar = 3
	}
	for _, c := range commands {
		if edits := slips(name, strings.ToLower(c.Name)); edits < tooFar {
			nearest, tooFar = c.Name, edits
		}
	}
	if nearest == "" {
		return ""
	}
	return "the nearest is /" + nearest
}

// slips counts the edits between two names. Swapped letters count as one, as does stopping early or leaving out "skill:".
func slips(typed, name string) int {
	typed = typed[:min(len(typed), 100)]
	edits := levenshtein.ComputeDistance(typed, name)
	swapped := edits == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(typed))), slices.Sorted(slices.Values([]byte(name))))
	if swapped || len(typed) > 2 && strings.HasPrefix(name, typed) || name == "skill:"+typed {
		return min(edits, 1)
	}
	return edits
}
