package roster

import (
	"path/filepath"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/project/resources"
	"github.com/pi-dsh/pi-dsh/internal/workspace/runner"
	"github.com/pi-dsh/pi-dsh/subagents"
)

// Runner returns a new client of a runner that pi-dsh.json names.
func (s *Session) Runner(name string) *runner.Runner {
	return runner.New(name, s.Config().Runners[name], runner.Options{
		Mode: s.Sandbox.Mode, Offline: s.Sandbox.Policy(s.Sandbox.Mode()).Offline,
		MaxResult: s.shellOptions().MaxResult, KillGrace: s.Config().JobKillGrace.Duration(), Warn: s.Warn,
	})
}

func (s *Session) runners() map[string]subagents.Runner {
	runners := map[string]subagents.Runner{}
	for name, entry := range s.Config().Runners {
		runners[name] = subagents.Runner{MaxParallel: entry.MaxParallel, Open: s.Runner(name).Open}
	}
	return runners
}

// equipRunner connects a child whose place is on a runner.
func (s *Session) equipRunner() {
	if place, remote := s.place.(*runner.Place); remote {
		s.remote = place.Forwarder(s.ID(), s.Workspace(), s.staysHome)
		s.Sandbox = s.Sandbox.Child(place.Dir(".")) // so that the model is told the right folder
	}
}

// whereFilesAre moves a pack's tools to the session's runner, if it has one.
func (s *Session) whereFilesAre(pack *agent.Pack) *agent.Pack {
	if s.remote == nil {
		return pack
	}
	return s.remote.Move(pack)
}

// workingFolder is the workspace as the session's own commands see it.
func (s *Session) workingFolder() string {
	if s.remote == nil {
		return s.Workspace()
	}
	return s.remote.Dir()
}

// staysHome picks the files of this machine that a child is told to read: skills, and results too long to show.
func (s *Session) staysHome(path string) bool {
	within := func(dir string) bool {
		relative, err := filepath.Rel(dir, path)
		return err == nil && filepath.IsLocal(relative)
	}
	return within(filepath.Join(s.App.StateDir(), "spill")) ||
		slices.ContainsFunc(s.Project().Resources().Skills, func(skill resources.Skill) bool { return within(filepath.Dir(skill.Path)) })
}
