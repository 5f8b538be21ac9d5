package roster

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/schedule"
	"github.com/pi-dsh/pi-dsh/tools/goal"
	schedulepack "github.com/pi-dsh/pi-dsh/tools/schedule"
)

// ScheduleDir returns the folder that holds every session's reminders.
func ScheduleDir(agentDir string) string { return filepath.Join(config.StateDir(agentDir), "schedule") }

func (s *Session) schedulePack() *agent.Pack {
	cfg := s.Config()
	if !cfg.Schedule {
		return nil
	}
	pack, keeper := schedulepack.Pack(s.Agent, schedulepack.Options{
		Store: schedule.Store{Path: s.Log().Header().StatePath(ScheduleDir(s.App.AgentDir), ".json")}, Notices: s.Inbox, Grant: s.grant,
		Project: s.Project().Workspace, HistoryDays: cfg.ScheduleHistoryDays, HistoryRecords: cfg.ScheduleHistoryRecords,
		Unproved: func() bool { return goal.Unproved(s.Log()) },
		Unmet: func() error {
			if s.Goal == nil {
				return goal.UnmetWithoutPack(s.Log())
			}
			return s.Goal.Unmet()
		},
	})
	s.reminders = keeper
	// Before each run rather than at the start, where the session's own mode is restored.
	pack.Hooks.BeforeRun = func(context.Context, *agent.Run) error {
		for _, g := range s.App.Options.grants {
			if s.Sandbox.Mode().Wider(g.Sandbox) {
				s.Sandbox.SetMode(g.Sandbox)
			}
		}
		return nil
	}
	return pack
}

// grant is what a session was allowed to do when it made a reminder. Its extensions
// count, since they may hold gates. The model, preset and budget are in the log.
type grant struct {
	Sandbox        sandbox.Mode       `json:"sandbox"`
	WritablePaths  []string           `json:"writablePaths,omitempty"`
	Tools          ToolOptions        `json:"tools,omitzero"`
	Ask            bool               `json:"ask,omitempty"`
	Offline        bool               `json:"noNetwork,omitempty"`
	Trusted        bool               `json:"trusted,omitempty"`
	NoMCP          bool               `json:"noMcp,omitempty"`
	NoExtensions   bool               `json:"noExtensions,omitempty"`
	Extensions     []string           `json:"extensions,omitempty"`
	ExtensionFlags map[string]*string `json:"extensionFlags,omitempty"`
}

func (s *Session) grant() json.RawMessage {
	opts := s.App.Options
	g := grant{
		Sandbox: s.Sandbox.Mode(), WritablePaths: s.Config().SandboxWritablePaths, Tools: opts.Tools,
		Ask: s.asksFirst(), Offline: !s.Config().SandboxNetwork,
		// A folder with nothing to protect counts as trusted, but nobody has vouched for what it may gain.
		Trusted: s.App.projects.Vouched(&s.Project().Project) && len(config.ProtectedResources(s.Project().Workspace)) > 0,
		NoMCP:   opts.NoMCP, NoExtensions: opts.NoExtensions, ExtensionFlags: opts.ExtensionFlags,
	}
	for _, source := range opts.Extensions {
		if path := config.ResolvePath(source, opts.Workspace); disk.Exists(path) {
			source = path
		}
		g.Extensions = append(g.Extensions, source)
	}
	for _, outer := range opts.grants {
		g.Tools.Exclude = slices.Concat(g.Tools.Exclude, s.toolsRefusedBy(outer))
	}
	encoded, _ := json.Marshal(g) // it holds only strings and booleans
	return encoded
}

func (s *Session) toolsRefusedBy(g grant) []string {
	allowed := g.Tools.rule(s.Project().Settings.DefaultTools)
	var names []string
	for _, t := range s.AllTools() {
		if !allowed(t) {
			names = append(names, t.Name)
		}
	}
	return names
}

func (g grant) bound(cfg *config.Config) {
	cfg.SandboxNetwork = cfg.SandboxNetwork && !g.Offline
	cfg.SandboxWritablePaths = slices.DeleteFunc(cfg.SandboxWritablePaths, func(path string) bool { return !slices.Contains(g.WritablePaths, path) })
}

// Within gives the options of a run that stays within every one of a book's grants.
func (o Options) Within(book *schedule.Book) (Options, error) {
	o.Trust, o.ExtensionFlags = config.Trusted, map[string]*string{}
	if saved, err := config.SavedTrust(o.AgentDir, o.Workspace); err != nil || saved == config.Untrusted {
		o.Trust = config.Untrusted
	}
	for _, raw := range book.Grants() {
		var g grant
		if err := json.Unmarshal(raw, &g); err != nil || !slices.Contains(sandbox.Modes(), g.Sandbox) {
			return o, errors.New("a reminder's rights cannot be read; open the session, or set the reminder again")
		}
		if !g.Trusted {
			o.Trust = config.Untrusted
		}
		o.grants = append(o.grants, g)
		o.NoMCP, o.NoExtensions = o.NoMCP || g.NoMCP, o.NoExtensions || g.NoExtensions
		maps.Copy(o.ExtensionFlags, g.ExtensionFlags)
		for _, source := range g.Extensions {
			if !slices.Contains(o.Extensions, source) {
				o.Extensions = append(o.Extensions, source)
			}
		}
	}
	return o, nil
}
