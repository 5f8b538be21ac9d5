package roster

import (
	"errors"

	"github.com/pi-dsh/pi-dsh/config"
)

// EnsureModel is NeedsModel for a prompt. It first looks for a model again, since
// the user may have signed in from an editor or another terminal after the session began.
func (s *Session) EnsureModel() error {
	missing := s.NeedsModel()
	if !errors.Is(missing, config.ErrNoModel) {
		return missing
	}
	if _, err := s.App.Catalog.Reload(); err != nil {
		return err
	}
	choice, _, err := s.App.Catalog.Choose(s.App.Options.Model, s.Project().Settings)
	if err != nil {
		return err
	}
	return s.UseModel(choice)
}
