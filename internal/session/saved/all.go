package saved

import "github.com/pi-dsh/pi-dsh/internal/session"

// Everywhere lists the sessions of all folders, last changed first.
func (s Store) Everywhere() []session.File { return s.everywhere() }
