package session

import (
	"fmt"
	"slices"
)

// damagedPart names a line that is no entry, or an entry that cannot be used.
type damagedPart struct {
	Line  int    `json:"line,omitempty"`
	Entry string `json:"entry,omitempty"`
}

type damage struct {
	Part    damagedPart
	Message string
}

// reportedDamage is what the user has been told of. Damaged lines stay in the
// file, so every later opening finds them again.
var reportedDamage = NewFold("pi-dsh/damage", InSession, func(old, more []damagedPart) []damagedPart {
	return slices.Concat(old, more)
})

func (l *Log) report(part damagedPart, format string, args ...any) {
	l.damage = append(l.damage, damage{part, fmt.Sprintf(format, args...)})
}

// TakeDamage returns what has happened to the file and has not been told yet,
// in this opening or an earlier one.
func (l *Log) TakeDamage() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	messages := append(l.takeDamagedParts(), l.store.notes...)
	l.store.notes = nil
	for i, message := range messages {
		messages[i] = l.store.path + ": " + message
	}
	return messages
}

func (l *Log) takeDamagedParts() (messages []string) {
	if len(l.damage) == 0 {
		return nil
	}
	told := map[damagedPart]bool{}
	for _, part := range reportedDamage.get(l) {
		told[part] = true
	}
	var fresh []damagedPart
	for _, d := range l.damage {
		if !told[d.Part] {
			told[d.Part], fresh, messages = true, append(fresh, d.Part), append(messages, d.Message)
		}
	}
	l.damage = nil
	if r, err := CustomRecord(reportedDamage.customType, fresh); err == nil && len(fresh) > 0 {
		_, _ = l.append(r) // a log that cannot be written tells of them again next time
	}
	return messages
}
