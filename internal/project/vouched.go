package project

import "github.com/pi-dsh/pi-dsh/config"

// Vouched reports whether the user chose to trust the project. Trusted alone is also
// true of a folder that has no set-up to protect, whose code nobody has agreed to run.
func (l *Loader) Vouched(p *Project) bool {
	if !p.Trusted {
		return false
	}
	if p.trustAsked || l.opts.Trust == config.Trusted && p.Workspace == l.startedIn {
		return true
	}
	saved, err := config.SavedTrust(l.opts.AgentDir, p.Workspace)
	return err == nil && (saved == config.Trusted || saved == config.Undecided && p.Settings.DefaultProjectTrust == "always")
}
