package saved

import (
	"errors"
	"fmt"
	"os"

	"github.com/google/uuid"

	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/session/claudelog"
)

// Imported is a session that was made from a file.
type Imported struct {
	ID       string   `json:"id"`
	Path     string   `json:"path"`
	Messages int      `json:"messages"`
	Warnings []string `json:"warnings,omitempty"`
}

// Import copies a record of Claude Code's, or a session file, into the workspace's sessions.
// Without an id, a record keeps its own if that is free.
func (s Store) Import(path, id string) (Imported, error) {
	convert := s.importClaude
	if _, err := (session.File{Path: path}).Header(); err == nil {
		convert = s.importOwn
	}
	log, warnings, err := convert(path, id)
	if err != nil {
		return Imported{}, fmt.Errorf("cannot import %s: %w", path, err)
	}
	const mostShown = 5
	if more := len(warnings) - mostShown; more > 0 {
		warnings = append(warnings[:mostShown], fmt.Sprintf("%d more lines are damaged", more))
	}
	imported := Imported{ID: log.ID(), Path: log.Path(), Messages: len(log.Context()), Warnings: warnings}
	return imported, errors.Join(log.Persist(), log.Close())
}

func (s Store) importOwn(path, id string) (*session.Log, []string, error) {
	source, err := session.ReadAnyVersion(path)
	if err != nil {
		return nil, nil, err
	}
	defer source.Close()
	log, err := source.ForkEntries(source.Entries(), session.Options{Cwd: s.Workspace, Dir: s.Dir(), ID: id})
	return log, source.TakeDamage(), err
}

func (s Store) importClaude(path, id string) (*session.Log, []string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	conversation, err := claudelog.Read(file)
	if err != nil {
		return nil, nil, err
	}
	// The id becomes part of a file's name.
	if own, err := uuid.Parse(conversation.ID); id == "" && err == nil {
		if _, taken := s.Exact(own.String()); !taken {
			id = own.String()
		}
	}
	var records []session.Record
	for _, m := range conversation.Messages {
		records = append(records, session.MessageRecord(m))
	}
	if conversation.Title != "" {
		records = append(records, session.Record{Type: session.TypeSessionInfo, Name: conversation.Title})
	}
	log := s.NewLog(id, false)
	if _, err := log.Append(records...); err != nil {
		return nil, nil, errors.Join(err, log.Close())
	}
	return log, conversation.Damage, nil
}
