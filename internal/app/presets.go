package app

// chooseRows picks the session's packs from the roster.
func (s *Session) chooseRows(all []row) ([]row, error) { return all, nil }
