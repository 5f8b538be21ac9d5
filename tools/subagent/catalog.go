package subagent

import (
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/subagents"
)

// Catalog returns the newest record of each child that a session has started. It needs no open session.
func Catalog(log *session.Log) []subagents.Record {
	var newest []subagents.Record
	seen := map[string]bool{}
	for _, r := range slices.Backward(catalog.Get(log)) {
		if !seen[r.ID] {
			newest, seen[r.ID] = append(newest, r), true
		}
	}
	return newest
}
