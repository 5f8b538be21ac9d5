package subagents

import (
	"context"
	"io"

	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// Command is a bash script that is run for a child.
type Command struct {
	Kind        CommandKind
	Dir, Script string
}

// CommandKind says what a command is for. The zero value is one like the child's own.
type CommandKind string

// The commands that a child does not choose itself.
const (
	Setup CommandKind = "setup"
	Check CommandKind = "check"
)

// Owner names all that a child's commands of this kind start.
func (k CommandKind) Owner(childID string) string { return childID + string(k) }

// Place holds an isolated child's files for one activation: a worktree on this
// machine, or a workspace on a runner. It is safe for concurrent use.
type Place interface {
	// Run runs a command whose Dir is relative to the top of the place.
	Run(ctx context.Context, command Command, out io.Writer) (exitCode int, err error)
	// Tree records the files as they are now, in this machine's checkpoint store.
	Tree(ctx context.Context) (checkpoint.Tree, error)
	// Close returns once nothing of the place runs. The last tree has been taken by then.
	Close() error
}

// remotePlace is a [Place] that can name and save the work which no tree shows, and which would end with its machine.
type remotePlace interface {
	// BesideTree lists the ignored folders in which the child has written, and what only git has.
	BesideTree(context.Context) ([]string, error)
	// SetAside lists the refs, such as the stash, that hold commits which its files do not show.
	SetAside(context.Context) []string
	// Keep copies both into a folder of this machine, which it makes if need be, and names what is too large for that.
	Keep(ctx context.Context, dir string) (tooLarge []string, err error)
	// LostMachine reports whether such work may have ended with a machine already. TakeLossNote says so to a child that has not heard.
	LostMachine() bool
	TakeLossNote() string
}

// Runner opens places on other machines.
type Runner struct {
	// MaxParallel bounds its live children, which take no slot of [Options.MaxActive].
	MaxParallel int
	// Open fills a new place. ctx bounds only that, and a failure leaves nothing behind.
	Open func(context.Context, Opening) (Place, error)
}

// Opening is what a place starts from.
type Opening struct {
	Child Record
	// Store holds Tree, and takes the trees that come home.
	Store *checkpoint.Store
	// Tree is the parent's files or, for a child that is resumed, its own last ones.
	Tree checkpoint.Tree
	// Root is the folder on this machine that Tree records. Child.Cwd is in it.
	Root string
	// Unrecorded are the files that belong in the place though no tree holds them: those
	// that .worktreeinclude names, and very large ones. They are relative to Root.
	Unrecorded []string
	// Setup is run by the caller once the place is open. A runner repeats it on each later machine,
	// also the first of a child that is resumed with unmerged work, and undoes what it then does to Tree.
	Setup string
	// Reached notes a tree that has come home, so that a kill of this program does not lose it.
	Reached func(checkpoint.Tree)
}

// Place returns the place of a live child, which may be an ancestor's, or nil if it is not isolated.
func (t *Tree) Place(id string) Place {
	t.mu.Lock()
	defer t.mu.Unlock()
	for a := t.active[id]; a != nil; a = a.above {
		if a.place != nil {
			return a.place
		}
	}
	return nil
}
