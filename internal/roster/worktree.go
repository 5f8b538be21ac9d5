package roster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/subagents"
	"github.com/pi-dsh/pi-dsh/terminals"
)

// storedWorktree is where a session that was started with --worktree works.
type storedWorktree struct {
	Worktree *subagents.Worktree `json:"worktree"`
	Changes  *subagents.Changes  `json:"changes"`
	Cwd      string              `json:"cwd"`
}

var worktreeEntry = session.NewSnapshot[storedWorktree]("pi-dsh/worktree", session.InFile)

// WorkspaceOf is the folder that has a stored session's work: its worktree, while that is kept, or else its project.
func WorkspaceOf(log *session.Log) string {
	if stored := worktreeEntry.Get(log); stored.Worktree != nil && disk.Exists(stored.Cwd) {
		return stored.Cwd
	}
	return log.Header().Cwd
}

// ownWorktree is the worktree of a whole session. The session still belongs to the
// project's folder, so its trust, its settings and -c work as they do without one.
type ownWorktree struct {
	places *subagents.Places
	// mark finds the commands of every session that has worked there.
	mark proc.Mark

	mu     sync.Mutex
	record subagents.Record
	place  subagents.Place
}

// planWorktree returns nil for a session that works in the project itself. Under --worktree,
// a session that replaces another goes on in the same worktree.
func (s *Session) planWorktree(b *blueprint) (*ownWorktree, error) {
	stored := worktreeEntry.Get(b.log)
	if stored.Worktree == nil && !s.App.Options.Worktree {
		return nil, nil
	}
	files := checkpoint.Open(s.App.StateDir(), b.log.Path()).Workspace(b.project.Workspace, s.App.AgentDir)
	w := &ownWorktree{places: &subagents.Places{Dir: s.worktreeDir(), Files: files, Setup: s.Config().WorktreeSetup}}
	w.places.Shell = func(ctx context.Context, r subagents.Record, command subagents.Command, out io.Writer) (int, error) {
		return s.runFor(ctx, r, s.Sandbox, command, out)
	}
	switch previous := s.App.Session(); {
	case stored.Worktree != nil:
		w.record = subagents.Record{Worktree: stored.Worktree, Changes: stored.Changes, Workspace: stored.Worktree.Path, Cwd: stored.Cwd}
	case previous != nil && previous.worktree != nil && previous.Project().Workspace == b.project.Workspace:
		w.record = previous.worktree.record
	default:
		w.record = subagents.Record{Label: "session", Cwd: b.project.Workspace}
		return w, w.places.Plan(context.Background(), &w.record, "")
	}
	if c := w.record.Changes; c.Recorded() {
		return w, files.Keep(context.Background(), []checkpoint.Tree{c.Start, c.Last})
	}
	return w, nil
}

// enterWorktree makes the worktree if it is missing, and fences the session off from the project's checkout.
func (s *Session) enterWorktree() (err error) {
	w := s.worktree
	s.Sandbox = s.Sandbox.Isolated(w.record.Workspace, w.record.Worktree.Repo)
	if w.place, err = w.places.Open(context.Background(), &w.record, nil, s.saveWorktree); err != nil {
		return errors.Join(fmt.Errorf("--worktree: %w", err), w.places.Close(&w.record, w.place))
	}
	s.Install(&agent.Pack{
		Name: "worktree", Guidance: w.record.StartNote(),
		Commands: []agent.Command{{
			Name: "worktree", Description: "Show this session's worktree, or merge it into the project", Usage: "[merge]",
			Complete: agent.CompleteFrom("merge"), Run: s.worktreeCommand,
		}},
		Start: func(context.Context) error {
			s.Inform("Working in the worktree %s. /worktree merge applies its changes to %s.", s.Workspace(), s.Project().Workspace)
			return nil
		},
		Close: func() error {
			w.mu.Lock()
			defer w.mu.Unlock()
			// Jobs and durable terminals outlive the session, and would lose their folder.
			if terminals.DurableIn(w.record.Workspace) || len(w.mark.Sessions()) > 0 {
				w.places.Collect(&w.record, w.place)
				return errors.Join(w.place.Close(), s.saveWorktree(w.record))
			}
			return errors.Join(w.places.Close(&w.record, w.place), s.saveWorktree(w.record))
		},
	})
	return s.saveWorktree(w.record)
}

func (s *Session) saveWorktree(r subagents.Record) error {
	return errors.Join(worktreeEntry.Append(s.Log(), storedWorktree{r.Worktree, r.Changes, r.Cwd}), s.Log().Sync())
}

func (s *Session) worktreeCommand(ctx context.Context, args string) (string, error) {
	w := s.worktree
	w.mu.Lock()
	defer w.mu.Unlock()
	if args != "" && args != "merge" {
		return "", errors.New("use /worktree or /worktree merge")
	}
	w.places.Collect(&w.record, w.place)
	c := w.record.Changes
	files := text.Count(c.Count, "file") + ": " + strings.Join(c.Files, ", ")
	// The note is read last, since a merge can add to it.
	say := func(line string) (string, error) {
		return strings.TrimSpace(line + "\n" + w.record.Changes.LeftOutNote()), nil
	}
	switch {
	case c.Problem != "":
		return "", fmt.Errorf("the changes in %s are not recorded, so merge them with git: %s", w.record.Workspace, c.Problem)
	case !c.Unmerged():
		return say("The worktree " + w.record.Workspace + " has nothing to merge.")
	case args == "":
		return say("The worktree " + w.record.Workspace + " has unmerged changes in " + files)
	case s.Busy():
		return "", errors.New("the agent is working; wait for it or stop it, then merge")
	}
	if err := w.places.Apply(ctx, &w.record, s.saveWorktree); err != nil {
		return "", err
	}
	return say("Merged into " + c.Root + ", " + files)
}
