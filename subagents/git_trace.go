package subagents

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
)

// The files alone do not tell an edit or an rm from git checkout -p or git clean. So git itself notes
// each command that it runs for a child, also through an alias or a script, in a file of its own.

// mostTraces bounds the notes, since a test suite may run git without end.
const mostTraces = 1000

// harmlessCommands neither restore nor print a file, and remove only one that they are given.
var harmlessCommands = strings.Fields(`add blame branch check-ignore commit config describe diff diff-files diff-index diff-tree for-each-ref
	grep log ls-files ls-tree maintenance merge-base mv remote rev-list rev-parse rm shortlog show-ref status symbolic-ref tag _run_git_alias_ _run_dashed_`)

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

// startTrace forgets what git did for the setup.
func (w *Worktree) startTrace() error {
	if w.Branch == "" {
		return nil
	}
	if err := os.RemoveAll(w.traceDir()); err != nil {
		return err
	}
	return os.Mkdir(w.traceDir(), 0o700)
}

// gitWasHarmless reports whether git cannot have discarded anything here. It is false in any doubt.
func (w *Worktree) gitWasHarmless() bool {
	traces, err := os.ReadDir(w.traceDir())
	if err != nil || len(traces) >= mostTraces {
		return false
	}
	top := disk.RealPath(w.Path)
	return !slices.ContainsFunc(traces, func(trace os.DirEntry) bool {
		if !trace.Type().IsRegular() {
			return true
		}
		events, err := os.ReadFile(filepath.Join(w.traceDir(), trace.Name()))
		return err != nil || !isHarmlessIn(top, events)
	})
}

// isHarmlessIn reads the events of one run of git.
func isHarmlessIn(top string, events []byte) bool {
	harmless, inside := true, false
	var argv []string
	for line := range bytes.Lines(events) {
		var e struct {
			Event, Name, Worktree string
			Argv                  []string
		}
		if json.Unmarshal(line, &e) != nil {
			return false
		}
		switch e.Event {
		case "start", "alias":
			argv = append(argv, e.Argv...)
		case "def_repo":
			_, isBelow := below(top, e.Worktree)
			inside = inside || isBelow
		case "cmd_name":
			// git show HEAD:file > file restores it.
			showsNoFile := e.Name == "show" && !slices.ContainsFunc(argv, func(arg string) bool { return !strings.HasPrefix(arg, "-") && strings.Contains(arg, ":") })
			harmless = harmless && (showsNoFile || slices.Contains(harmlessCommands, e.Name))
		}
	}
	return harmless || !inside
}
