package subagents

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// The categories of a product's failure, besides the name of a refused setting.
const (
	categoryUnavailable   = "unavailable"
	categoryNoSandbox     = "sandbox-unavailable"
	categoryProcess       = "process"
	categoryProtocol      = "protocol"
	categoryProductError  = "product-error"
	categoryInvalidResult = "invalid-result"
	categoryLimit         = "limit"
	categoryRefusal       = "refusal"
	categoryUnknown       = "unknown"
)

// failure has a fixed shape, so nothing that a product printed, such as a key, reaches the session.
type failure struct{ product, stage, category, exit string }

func (f *failure) Error() string {
	return fmt.Sprintf("Product subagent failure (product: %s; stage: %s; category: %s%s)", f.product, f.stage, f.category, f.exit)
}

// product is one unattended run of another vendor's agent.
type product struct {
	entry       config.ExternalSubagent
	record      Record
	box         *sandbox.Sandbox
	mode        sandbox.Mode
	mark        proc.Mark
	processFile string
	host        Host
	// stopRemnants ends what it has left running, and names that.
	stopRemnants func() []string

	task string
	stop context.CancelFunc
	done chan struct{}
	// These are set before done is closed.
	answer     string
	err        error
	unfinished []string

	mu       sync.Mutex
	progress Progress
	// earlier is what its runs before the present one cost.
	earlier Progress
}

// External makes the worker for a child that is another product. box is the
// sandbox of the child's workspace, and the product gets no more than it allows.
// mark is put on all that it starts, and is [Places.MarkOf] its id.
func (t *Tree) External(child Record, entry config.ExternalSubagent, box *sandbox.Sandbox, mark proc.Mark) Worker {
	p := &product{entry: entry, record: child, box: box, mode: box.Mode(), mark: mark, processFile: t.fileOf(child, processSuffix), host: t.host}
	p.stopRemnants = func() []string { return t.stopRemnants(child.ID) }
	if child.ReadOnly {
		p.mode = sandbox.ReadOnly
	}
	return p
}

func (p *product) Deliver(m Message) error {
	switch {
	case p.done == nil:
		p.task = m.Text
	case m.Objection:
		// It remembers nothing of its last run, but finds that run's files.
		m.Text = p.task + "\n\nThis task has been worked on already, in this folder. " + m.Text
		p.stop()
		p.note(func(progress *Progress) {
			p.earlier.Cost, p.earlier.Tokens = p.earlier.Cost+progress.Cost, p.earlier.Tokens+progress.Tokens
			progress.Cost, progress.Tokens = 0, 0
		})
	default:
		return errors.New("it takes one task and no messages")
	}
	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	p.done = make(chan struct{})
	go func() {
		defer close(p.done)
		if p.answer, p.err = p.run(ctx, m.Text); p.err != nil {
			p.answer = ""
		}
	}()
	return nil
}

func (p *product) run(ctx context.Context, task string) (string, error) {
	if strings.HasPrefix(strings.TrimSpace(task), "/") {
		task = "Your task:\n" + task // or a path would be taken for one of the product's slash commands
	}
	switch p.entry.Type {
	case "claude-code":
		return p.runClaudeCode(ctx, task)
	case "codex":
		return p.runCodex(ctx, task)
	case "acp":
		return p.runACP(ctx, task)
	}
	return "", p.refuse("type")
}

func (p *product) Wait(ctx context.Context) (bool, error) {
	defer context.AfterFunc(ctx, p.stop)()
	<-p.done
	return true, p.err
}

func (p *product) Progress() Progress {
	p.mu.Lock()
	defer p.mu.Unlock()
	total := p.progress
	total.Cost, total.Tokens = total.Cost+p.earlier.Cost, total.Tokens+p.earlier.Tokens
	return total
}

func (p *product) Close() Result {
	p.stop()
	<-p.done
	// Its tool traffic is for whoever watches, and stays out of the catalog.
	p.note(func(progress *Progress) { progress.Activities = nil })
	return Result{Text: p.answer, Unfinished: p.unfinished}
}

func (p *product) note(change func(*Progress)) {
	p.mu.Lock()
	change(&p.progress)
	p.mu.Unlock()
	p.host.Changed()
}

func (p *product) noteCall(kind string) {
	p.note(func(progress *Progress) {
		progress.ToolCalls++
		progress.Activities = progress.Activities.With(kind)
	})
}

func (p *product) noteText(said string) {
	p.note(func(progress *Progress) {
		progress.Turns++
		progress.LatestText = said
	})
}

func (p *product) fail(stage, category string) *failure {
	name := map[string]string{"claude-code": "Claude Code", "codex": "Codex", "acp": "ACP"}[p.entry.Type]
	return &failure{product: name, stage: stage, category: category}
}

func (p *product) refuse(setting string) error { return p.fail("configuration", setting) }

// checkSelfConfined guards a product that confines itself, and takes its working folder for its workspace.
func (p *product) checkSelfConfined() error {
	lifts := func(arg string) bool { return strings.Contains(arg, "-dangerously-") || arg == "--yolo" }
	switch {
	case p.mode != sandbox.FullAccess && slices.ContainsFunc(p.entry.Args, lifts):
		return p.refuse("args")
	case p.mode == sandbox.WorkspaceWrite && p.box.Policy(p.mode).CheckWrite(filepath.Join(p.record.Cwd, "file")) != nil:
		return p.refuse("cwd")
	}
	return nil
}
