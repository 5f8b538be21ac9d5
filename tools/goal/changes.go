package goal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

const (
	added   = "added"
	changed = "changed"
	deleted = "deleted"
	// hidden is a file that checkpoints no longer record, as when git is told to ignore it.
	hidden = "no longer recorded"
)

// Change is a file that differs between two moments.
type Change struct {
	Path string `json:"path"`
	// Verb is "added", "changed", "deleted" or "no longer recorded".
	Verb string          `json:"verb"`
	Role checkpoint.Role `json:"role,omitempty"`
}

func (c Change) String() string {
	if c.Role == checkpoint.NoRole {
		return fmt.Sprintf("%q (%s)", c.Path, c.Verb)
	}
	return fmt.Sprintf("%q (%s, %s)", c.Path, c.Role, c.Verb)
}

// recordStart notes the workspace that an unfinished goal begins with, once.
func (k *Keeper) recordStart(ctx context.Context) error {
	g := k.current()
	if g == nil || g.Status == complete || k.Proof().Start != nil {
		return nil
	}
	start := Start{Workspace: k.survey(ctx, g.Check), At: time.Now(), Rules: k.background().Rules, Late: g.RoundsStarted > 0}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return k.record(g, finding{Start: &start})
}

func (k *Keeper) snapshot(ctx context.Context) (checkpoint.Tree, error) {
	if k.opts.Checkpoints == nil {
		return "", errors.New("checkpoints are off")
	}
	return k.opts.Checkpoints.Snapshot(ctx)
}

// survey identifies the workspace as it is now. What bears on the check gets
// a digest wherever a checkpoint lacks it: outside the workspace, or ignored by git.
func (k *Keeper) survey(ctx context.Context, check string) Workspace {
	found := digester{root: k.agent.Workspace(), check: check, digests: map[string]string{}}
	found.addNamed()
	now := Workspace{Digests: found.digests, Helpers: found.helpers}
	var err error
	if now.Tree, err = k.snapshot(ctx); err != nil {
		now.NoTree = err.Error()
	}
	found.addByRole(ctx, err != nil)
	return now
}

var errNoStart = errors.New("tests and check scripts may have changed unseen, because the earlier checkpoint cannot be read")

// changesBetween lists what differs, in name order. Its error says why the list holds only
// tests and check scripts or, with errNoStart, not even all of those. It never stops an audit.
func (k *Keeper) changesBetween(ctx context.Context, from, to Workspace, check string) ([]Change, error) {
	byPath := map[string]Change{}
	helpers := slices.Concat(from.Helpers, to.Helpers)
	note := func(path, verb string) {
		role := k.roleOf(path, verb, check)
		if role == checkpoint.NoRole && slices.Contains(helpers, path) {
			role = checkpoint.CheckScript
		}
		byPath[path] = Change{path, verb, role}
	}
	for path, before := range from.Digests {
		// Read anew, since the later survey may have covered other files.
		switch digestOf(config.ResolvePath(path, k.agent.Workspace())) {
		case before:
		case "":
			note(path, deleted)
		default:
			note(path, changed)
		}
	}
	// A file that only the later survey digests may have been there all along, in the earlier checkpoint.
	undigested := slices.DeleteFunc(slices.Collect(maps.Keys(to.Digests)), func(path string) bool { return from.Digests[path] != "" })
	outgrown := from.NoTree == "" && to.NoTree != ""
	var recorded map[string]checkpoint.State
	if outgrown || from.NoTree == "" && len(undigested) > 0 {
		recorded = k.filesIn(ctx, from.Tree)
	}
	if outgrown { // there is no later checkpoint to compare those files with
		for path, before := range recorded {
			if checkpoint.RoleOf(path, check) == checkpoint.NoRole && !slices.Contains(helpers, path) {
				continue
			}
			if file := filepath.Join(k.agent.Workspace(), path); digestOf(file) == "" {
				note(path, deleted)
			} else if content, err := os.ReadFile(file); err != nil || !before.Holds(content) {
				note(path, changed)
			}
		}
	}
	startLost := outgrown && recorded == nil
	for _, path := range undigested {
		if _, known := recorded[path]; !known && !startLost {
			note(path, added)
		}
	}
	var partial error
	if noTree := cmp.Or(from.NoTree, to.NoTree); startLost {
		partial = errNoStart
	} else if noTree != "" {
		partial = fmt.Errorf("only tests and check scripts were compared, because %s", noTree)
	} else if err := k.compareTrees(ctx, from.Tree, to.Tree, note); err != nil {
		partial = fmt.Errorf("%w: %w", errNoStart, err)
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b Change) int { return strings.Compare(a.Path, b.Path) }), partial
}

// filesIn lists a checkpoint's regular files. It is nil if the checkpoint cannot be read.
func (k *Keeper) filesIn(ctx context.Context, tree checkpoint.Tree) map[string]checkpoint.State {
	if k.opts.Checkpoints == nil {
		return nil
	}
	all, err := k.opts.Checkpoints.Changes(ctx, checkpoint.Empty, tree)
	if err != nil {
		return nil
	}
	files := map[string]checkpoint.State{}
	for _, c := range all {
		if c.After.Kind == checkpoint.File {
			files[c.Path] = c.After
		}
	}
	return files
}

// changesSince compares from with the workspace as it is now.
func (k *Keeper) changesSince(ctx context.Context, from Workspace, check string) ([]Change, error) {
	changes, err := k.changesBetween(ctx, from, k.survey(ctx, check), check)
	return k.withoutOwnOutput(changes), err
}

// withoutOwnOutput leaves out a file that takes this process's own output, such as nohup.out, which is no part of the work.
func (k *Keeper) withoutOwnOutput(changes []Change) []Change {
	return slices.DeleteFunc(changes, func(c Change) bool { return isOwnOutput(config.ResolvePath(c.Path, k.agent.Workspace())) })
}

func isOwnOutput(path string) bool {
	file, err := os.Lstat(path)
	return err == nil && slices.ContainsFunc([]*os.File{os.Stdout, os.Stderr}, func(stream *os.File) bool {
		output, err := stream.Stat()
		return err == nil && os.SameFile(file, output)
	})
}

func (k *Keeper) compareTrees(ctx context.Context, from, to checkpoint.Tree, note func(path, verb string)) error {
	differences, err := k.opts.Checkpoints.Differences(ctx, from, to)
	if err != nil {
		return err
	}
	for _, c := range differences {
		if c.Before.Kind == checkpoint.File && !c.After.Kind.Recorded() {
			note(c.Path, hidden)
		}
	}
	changes, err := k.opts.Checkpoints.Changes(ctx, from, to)
	for _, c := range changes {
		note(c.Path, c.Verb())
	}
	return err
}

// checkInput is a file that the check names and does not run, such as the expected output of a comparison.
const checkInput checkpoint.Role = "named in the check"

// roleOf takes a new file that the check names and does not run for the work's output.
func (k *Keeper) roleOf(path, verb, check string) checkpoint.Role {
	role, roleByName := checkpoint.RoleOf(path, check), checkpoint.RoleOf(path, "")
	if role == checkpoint.NoRole && filepath.IsAbs(path) { // outside the workspace, only what the check uses is watched
		role = checkpoint.CheckScript
	}
	switch {
	case filepath.Ext(path) == ".pyc": // running Python's tests leaves these beside them
		return checkpoint.NoRole
	case role == roleByName || k.mayRun(check, path):
		return role
	case verb == added || roleByName != checkpoint.NoRole:
		return roleByName
	}
	return checkInput
}

var (
	scriptSuffixes = []string{".sh", ".bash", ".ps1", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php"}
	interpreters   = []string{"sh", "bash", "source", ".", "python", "python3", "node"}
)

// mayRun reports whether a file that the check names is a script.
func (k *Keeper) mayRun(check, path string) bool {
	words := checkpoint.CommandWords(check)
	for i := 1; i < len(words); i++ {
		if filepath.Base(words[i]) == filepath.Base(path) && slices.Contains(interpreters, words[i-1]) {
			return true
		}
	}
	info, err := os.Stat(config.ResolvePath(path, k.agent.Workspace()))
	return err == nil && info.Mode()&0o111 != 0 || slices.Contains(scriptSuffixes, filepath.Ext(path))
}

// flagged picks the tests and check scripts, with those that were there before ahead of new ones.
func flagged(changes []Change) []Change {
	var altered, fresh []Change
	for _, c := range changes {
		switch {
		case c.Role == checkpoint.NoRole:
		case c.Verb == added && c.Role == checkpoint.Test:
			fresh = append(fresh, c)
		default:
			altered = append(altered, c)
		}
	}
	return append(altered, fresh...)
}

// listChanges names up to limit changes, and counts the rest.
func listChanges(changes []Change, limit int, separator string) string {
	var names []string
	for _, c := range changes[:min(len(changes), limit)] {
		names = append(names, c.String())
	}
	if more := len(changes) - limit; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, separator)
}
