package roster

import (
	"path/filepath"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/tools/outputschema"
	"github.com/pi-dsh/pi-dsh/tools/permissions"
	"github.com/pi-dsh/pi-dsh/tools/question"
)

func (s *Session) permissionsPack() *agent.Pack {
	if s.isChild() {
		return s.root.permissions.ChildPack(s.Agent, s.Sandbox.Policy(s.Sandbox.Mode()).Workspace)
	}
	return s.permissions.Pack(s.Agent, permissions.Options{
		AgentDir: s.App.AgentDir, Project: s.Project().Workspace, User: s.Project().permissions, Trusted: s.Project().Trusted,
		AskAll: s.asksFirst(), Folders: s.App.Options.AddDirs,
	})
}

// withheld reports whether the user's rules keep a file from models. A relative path starts at the workspace.
func (s *Session) withheld(path string) bool {
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Workspace(), path)
	}
	return s.permissions.Withholds(s.Agent, path)
}

// asksFirst is true under --ask, also in a run for a reminder that was set under it.
func (s *Session) asksFirst() bool {
	return s.App.Options.Ask || slices.ContainsFunc(s.App.Options.grants, func(g grant) bool { return g.Ask })
}

// questionPack stays in a detached session, where a question waits until somebody attaches.
func (s *Session) questionPack() *agent.Pack {
	if mode := s.App.Options.Mode; mode == ModePrint || mode == ModeJSON {
		return nil
	}
	return question.Pack()
}

func (s *Session) outputSchemaPack() *agent.Pack {
	if s.App.Options.OutputSchema == nil {
		return nil
	}
	return outputschema.Pack(s.App.Options.OutputSchema)
}
