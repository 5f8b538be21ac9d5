package subagents

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// The files alone do not tell an edit or an rm from git checkout -p or git clean. So git itself notes
// each command that it runs for a child, also through an alias or a script, in a file of its own.

// mostTraces bounds the notes, since a test suite may run git without end.
const mostTraces = 1000

// harmlessCommands neither restore nor print a file, and remove only one that they are given.
var harmlessCommands = strings.Fields(`add blame branch check-ignore commit config describe diff-tree for-each-ref
	grep log ls-tree maintenance merge-base mv remote rev-list rev-parse rm shortlog show-ref status symbolic-ref tag _run_git_alias_ _run_dashed_`)

// diffCommands can print the uncommitted changes.
var diffCommands = []string{"diff", "diff-files", "diff-index"}

func (w *Worktree) traceDir() string { return filepath.Join(w.Path, ".git", "pi-dsh-trace") }

// TraceEnv is what every command in the worktree needs in its environment.
func (w *Worktree) TraceEnv() []string {
	if w.Branch == "" {
		return nil
	}
	return []string{"GIT_TRACE2_EVENT=" + w.traceDir(), "GIT_TRACE2_MAX_FILES=" + strconv.Itoa(mostTraces)}
}

// isTraced is false where commands escape TraceEnv: those of another vendor's agent, and the user's in a session's own worktree, whose record has no id.
func (r Record) isTraced() bool { return r.Worktree != nil && r.ID != "" && !r.External() }

// startTrace forgets what git did before, as for the setup. It has git run once as the child's would,
// so that one which leaves no note, being old or told otherwise by the user's shell, is found out.
func (r Record) startTrace(ctx context.Context, place Place) {
	w := r.Worktree
	w.endTrace()
	// Whatever fails here leaves no note, which is not trusted.
	if w.Branch != "" && os.Mkdir(w.traceDir(), 0o700) == nil && r.Changes.Recorded() && r.Changes.Deliberate {
		_, _ = place.Run(ctx, Command{Dir: ".", Script: "git rev-parse"}, io.Discard)
	}
}

// endTrace removes the notes, which hold git's arguments and so perhaps a secret.
func (w *Worktree) endTrace() {
	_ = os.RemoveAll(w.traceDir()) // in an earlier release's worktree, .git is a file
}

// gitUse is the most that git may have done to uncommitted work.
type gitUse int

const (
	harmless gitUse = iota
	// printedDiff is harmless, unless another program, such as patch -R, has then undone the diff.
	printedDiff
	mayDiscard
)

// areDeliberate reports whether git cannot have made any of a child's changes. It is false in any doubt.
func (p *Places) areDeliberate(ctx context.Context, w *Worktree, c Changes) bool {
	if use := w.tracedUse(); use != printedDiff {
		return use == harmless
	}
	changes, err := p.Files.Changes(ctx, c.Start, c.Last)
	work := uncommittedWork{root: c.Root, commit: w.Base, listings: map[string]map[string]string{}}
	return err == nil && !slices.ContainsFunc(changes, func(change checkpoint.Change) bool {
		_, committed, err := work.findCommitted(ctx, change.Path)
		return err != nil || committed != "" && committed == change.After.Content && committed != change.Before.Content
	})
}

func (w *Worktree) tracedUse() (most gitUse) {
	traces, err := os.ReadDir(w.traceDir())
	if err != nil || len(traces) == 0 || len(traces) >= mostTraces {
		return mayDiscard
	}
	top := disk.RealPath(w.Path)
	for _, trace := range traces {
		if !trace.Type().IsRegular() {
			return mayDiscard
		}
		events, err := os.ReadFile(filepath.Join(w.traceDir(), trace.Name()))
		if err != nil {
			return mayDiscard
		}
		most = max(most, useIn(top, events))
	}
	return most
}

// useIn reads the events of one run of git.
func useIn(top string, events []byte) gitUse {
	most, inside := harmless, false
	var argv []string
	for line := range bytes.Lines(events) {
		var e struct {
			Event, Name, Worktree string
			Argv                  []string
		}
		if json.Unmarshal(line, &e) != nil {
			return mayDiscard
		}
		switch e.Event {
		case "start", "alias":
			argv = append(argv, e.Argv...)
		case "def_repo":
			_, isBelow := below(top, e.Worktree)
			inside = inside || isBelow
		case "cmd_name":
			most = max(most, useOf(e.Name, argv))
		}
	}
	if !inside {
		return harmless
	}
	return most
}

// namesFileOfCommit finds git show HEAD:file, which can be written over the file.
func namesFileOfCommit(arg string) bool {
	return !strings.HasPrefix(arg, "-") && strings.Contains(arg, ":")
}

// asksForUntracked finds git ls-files --others, which with xargs rm is git clean.
func asksForUntracked(arg string) bool {
	return arg == "--others" || strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "o")
}

func useOf(command string, argv []string) gitUse {
	switch {
	case slices.Contains(diffCommands, command):
		return printedDiff
	case slices.Contains(harmlessCommands, command),
		command == "show" && !slices.ContainsFunc(argv, namesFileOfCommit),
		command == "ls-files" && !slices.ContainsFunc(argv, asksForUntracked):
		return harmless
	}
	return mayDiscard
}
