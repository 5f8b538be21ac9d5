package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/internal/workspace/worker"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/subagents"
)

// maxTries is how many machines in a row may be lost, or fail to start, before the child fails.
const maxTries = 6

// Place is a child's workspace on a runner. The checkpoint at home is the truth: a call
// counts only once its changes are in it, and any machine can be replaced from it.
type Place struct {
	runner *Runner
	from   subagents.Opening
	// origin is the workspace before the child's unmerged work.
	origin checkpoint.Tree

	// turn is held while a checkpoint comes home or the machine is replaced.
	turn *semaphore.Weighted
	// theirs is the worker's name for tree. turn guards it.
	theirs checkpoint.Tree

	mu   sync.Mutex
	link *link
	tree checkpoint.Tree
	// setUp is set once the setup has passed, perhaps before the child was resumed, so a later machine needs it too.
	setUp bool
	// losses counts the machines lost since a call last came through, and lastLoss says how the latest went.
	losses   int
	lastLoss string
	// firstUsed is the first machine on which a call may have changed something, and lastUsed the latest, until the child hears of its loss.
	firstUsed, lastUsed *link
	// behind says why the changes of a finished call are only on the machine, until they come home.
	behind error
	// failure is set once no more machines are tried.
	failure error
}

// Open is [subagents.Runner.Open].
func (r *Runner) Open(ctx context.Context, from subagents.Opening) (subagents.Place, error) {
	p := &Place{runner: r, from: from, origin: from.Tree, tree: from.Tree, turn: semaphore.NewWeighted(1)}
	if changes := from.Child.Changes; changes != nil && changes.Unmerged() {
		p.origin, p.setUp = changes.Start, from.Setup != ""
	}
	// A first start that fails is most likely a fault in the config, which the user should hear of at once.
	if err := p.start(ctx, func(err error) bool { return errors.Is(err, errLost) }); err != nil {
		return nil, fmt.Errorf("the runner %s: %w", r.name, err)
	}
	return p, nil
}

// start gets a machine that has the last checkpoint.
func (p *Place) start(ctx context.Context, worthRetrying func(error) bool) error {
	for try := 1; ; try++ {
		err := p.startOnce(ctx)
		if err == nil || try == maxTries || ctx.Err() != nil || !worthRetrying(err) {
			return err
		}
		if err := pause(ctx, time.Second<<(try-1)); err != nil {
			return err
		}
	}
}

func (p *Place) startOnce(ctx context.Context) error {
	l, err := p.runner.connect(ctx, p.from.Child.ID)
	if err != nil {
		return err
	}
	p.mu.Lock()
	tree, setUp := p.tree, p.setUp
	p.mu.Unlock()
	theirs, err := p.send(ctx, l, tree)
	if err == nil && setUp {
		err = p.repeatSetup(ctx, l, theirs)
	}
	if err != nil {
		l.close()
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.link, p.theirs = l, theirs
	return nil
}

// repeatSetup keeps only what the setup does outside the checkpoint, which holds the rest already.
func (p *Place) repeatSetup(ctx context.Context, l *link, tree checkpoint.Tree) error {
	const timeLimit = 30 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	var output tail
	exitCode, err := l.run(ctx, p.request(subagents.Command{Kind: subagents.Setup, Dir: ".", Script: p.from.Setup}), &output)
	if err == nil {
		err = l.call(ctx, worker.MethodReset, tree, nil)
	}
	if err == nil {
		err = l.call(ctx, worker.MethodReady, nil, nil)
	}
	if err == nil && exitCode != 0 {
		err = fmt.Errorf("worktreeSetup ended with exit code %d: %s", exitCode, output.String())
	}
	return err
}

func (p *Place) current() (*link, checkpoint.Tree) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.link, p.tree
}

// Failure is set once the place has given up on getting a machine.
func (p *Place) Failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failure
}

// working returns the link, after replacing a machine that was lost.
func (p *Place) working(ctx context.Context) (*link, error) {
	if l, _ := p.current(); !l.ended() {
		return l, nil
	}
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.turn.Release(1)
	l, _ := p.current()
	if err := p.Failure(); err != nil || !l.ended() {
		return l, err
	}
	why := l.whyLost()
	l.close()
	p.mu.Lock()
	p.losses, p.lastLoss = p.losses+1, why
	losses := p.losses
	p.mu.Unlock()
	if err := p.lostWork(); err != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.failure = err
		return l, err
	}
	err := fmt.Errorf("%d machines in a row were lost", losses)
	if losses < maxTries {
		err = p.start(ctx, func(error) bool { return true })
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && ctx.Err() == nil {
		p.failure = fmt.Errorf("the runner %s lost its machine (%s) and has no other: %w", p.runner.name, why, err)
		err = p.failure
	}
	return p.link, err
}

func (p *Place) setBehind(why error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.behind = why
}

// lostWork is an error if the machine, which has been lost, alone had the changes of a finished call.
func (p *Place) lostWork() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.behind == nil {
		return nil
	}
	return fmt.Errorf("the runner %s lost its machine, with work that could not be copied from it: %w", p.runner.name, p.behind)
}

// goneWithMachine is what no checkpoint holds.
const goneWithMachine = "Running processes, git commits, ignored files, changes to files over 32 MiB and whatever was outside the workspace are gone."

func (p *Place) noteUsed(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.firstUsed, p.lastUsed = cmp.Or(p.firstUsed, l), l
}

// LostMachine reports whether one has ended on which the child had worked.
func (p *Place) LostMachine() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.firstUsed != nil && p.firstUsed.ended()
}

// TakeLossNote tells, once, of a loss that no call's result has told the child of. Otherwise it is empty.
func (p *Place) TakeLossNote() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lastUsed == nil || !p.lastUsed.ended() {
		return ""
	}
	p.lastUsed = nil
	return "Your machine ended after your last call. The files of all your finished calls are safe. " + goneWithMachine
}

func (p *Place) cameThrough() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.losses = 0
}

func (p *Place) scope(dir string, readOnly bool) worker.Scope {
	if readOnly {
		return worker.Scope{Dir: dir, Mode: sandbox.ReadOnly}
	}
	return worker.Scope{Dir: dir, Mode: p.runner.opts.Mode()}
}

func (p *Place) request(command subagents.Command) worker.Command {
	return worker.Command{Scope: p.scope(command.Dir, p.from.Child.ReadOnly), Script: command.Script, Owner: command.Kind.Owner(p.from.Child.ID)}
}

// Run runs the command again on a new machine if it loses one, so that a loss never reads as a failed check.
func (p *Place) Run(ctx context.Context, command subagents.Command, out io.Writer) (exitCode int, err error) {
	isSetup := command.Kind == subagents.Setup
	if command.Kind == subagents.Check && p.from.Child.Role == subagents.RoleAttempt {
		if command.Script, err = secret.RestoreCheck(command.Script); err != nil {
			return 0, err
		}
	}
	for {
		l, err := p.working(ctx)
		if err != nil {
			return 0, err
		}
		if exitCode, err = l.run(ctx, p.request(command), out); err == nil {
			err = p.bringHome(ctx, l)
		}
		if err == nil && isSetup {
			err = l.call(ctx, worker.MethodReady, nil, nil)
		}
		if errors.Is(err, errLost) {
			fmt.Fprintf(out, "\n[%v; the command starts again on another]\n", err)
			continue
		}
		p.cameThrough()
		p.mu.Lock()
		p.setUp = p.setUp || isSetup && err == nil && exitCode == 0
		p.mu.Unlock()
		return exitCode, err
	}
}

// Tree needs no new machine after a loss, because what has not come home by then is gone.
func (p *Place) Tree(ctx context.Context) (checkpoint.Tree, error) {
	l, _ := p.current()
	err := errLost
	if !l.ended() {
		err = p.bringHome(ctx, l)
	}
	if errors.Is(err, errLost) {
		err = p.lostWork()
	}
	if err != nil {
		return "", err
	}
	_, tree := p.current()
	return tree, nil
}

// BesideTree lists the ignored folders in which the child has written, and what only git has. A machine that is lost has none.
func (p *Place) BesideTree(ctx context.Context) (folders []string, err error) {
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.turn.Release(1)
	l, _ := p.current()
	if l.ended() {
		return nil, nil
	}
	if err := l.call(ctx, worker.MethodBeside, p.theirs, &folders); !errors.Is(err, errLost) {
		return folders, err
	}
	return nil, nil
}

// SetAside lists the stash, branches and detached heads on the machine that hold commits which its files do not show.
func (p *Place) SetAside(ctx context.Context) (refs []string) {
	if l, _ := p.current(); !l.ended() {
		_ = l.call(ctx, worker.MethodAside, nil, &refs) // only a loss fails it
	}
	return refs
}

// Remnants lists what an owner's commands have left running. A machine that is lost has nothing.
func (p *Place) Remnants(owner string) (found []jobs.Remnant) {
	l, _ := p.current()
	_ = l.call(context.Background(), worker.MethodRemnants, owner, &found) // only a loss fails it
	return found
}

// StopRemnants ends those processes.
func (p *Place) StopRemnants(owner string) {
	l, _ := p.current()
	_ = l.call(context.Background(), worker.MethodStop, owner, nil) // only a loss fails it
}

// Close ends the worker, and gives its machine back.
func (p *Place) Close() error {
	l, _ := p.current()
	l.close()
	return nil
}

// Dir returns the absolute path, on the machine, of a folder of the workspace.
func (p *Place) Dir(relative string) string {
	l, _ := p.current()
	return path.Join(l.greeting.Root, relative)
}

// Where names the pod or host.
func (p *Place) Where() string {
	l, _ := p.current()
	return l.where()
}
