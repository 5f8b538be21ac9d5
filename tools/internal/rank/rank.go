// Package rank orders the built-in packs' widgets, which all come before [agent.RankOther].
package rank

import "github.com/pi-dsh/pi-dsh/internal/agent"

// The places, first to last.
const (
	Plan agent.Rank = 10 * (iota + 1)
	Goal
	Todos
	Jobs
	Agents
	Terminals
	Team
	Notices
	Reminders
)
