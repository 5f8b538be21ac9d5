package roster

import (
	"fmt"

	"github.com/pi-dsh/pi-dsh/internal/api"
)

// Switches gives each switch as a client has set it or, failing that, as the settings have it.
func (s *Session) Switches() map[api.Switch]bool {
	settings := s.Project().Settings
	switches := map[api.Switch]bool{
		api.SteerAll: settings.SteeringMode == "all", api.FollowUpAll: settings.FollowUpMode == "all",
		api.AutoCompaction: settings.Compaction.Enabled, api.AutoRetry: settings.Retry.Enabled,
	}
	for name, on := range s.App.switches.Range {
		switches[name.(api.Switch)] = on.(bool)
	}
	return switches
}

// SetSwitch holds for this session and those that follow it. It is not saved.
func (s *Session) SetSwitch(name api.Switch, on bool) error {
	if _, known := s.Switches()[name]; !known {
		return api.UsageError{Err: fmt.Errorf("there is no switch %q", name)}
	}
	s.App.switches.Store(name, on)
	s.applySwitches()
	s.Changed()
	return nil
}

func (s *Session) applySwitches() {
	now := s.Switches()
	s.SetDelivery(now[api.SteerAll], now[api.FollowUpAll])
	retry := s.Project().Settings.Retry
	retry.Enabled = now[api.AutoRetry]
	s.SetRetry(retryPolicy(retry))
}
