package workflow

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/program"
	"github.com/pi-dsh/pi-dsh/subagents"
)

// The codes of errors that end a script.
const (
	invalidArgument = "INVALID_ARGUMENT"
	agentCap        = "AGENT_CAP"
	itemCap         = "ITEM_CAP"
	budgetSpent     = "BUDGET_SPENT"
)

// keyOf names a request by what decides its answer, which a label or a timeout does not.
func keyOf(in request) string {
	parts := []any{in.Task, in.Cwd, in.Model, in.Preset, in.Thinking, string(in.OutputSchema), in.RequireStructured}
	// Stored keys of calls without these options must stay the same. Where an isolated child ran decides nothing.
	if in.Isolated() || in.Check != "" || in.External != "" {
		parts = append(parts, in.Isolated(), in.Check, in.External, in.merge)
	}
	encoded, _ := json.Marshal(parts) // plain values always encode
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:16])
}

// agentCall is a call of agent(), as prelude.js sends it.
type agentCall struct {
	Phase   string `json:"phase"`
	AskedAt int64  `json:"askedAt"`
	Child   struct {
		Prompt             string          `json:"prompt"`
		Task               string          `json:"task"`
		Label              string          `json:"label"`
		Cwd                string          `json:"cwd"`
		Model              string          `json:"model"`
		Preset             string          `json:"preset"`
		ThinkingLevel      string          `json:"thinkingLevel"`
		ThinkingLevelSnake string          `json:"thinking_level"`
		TimeoutMs          float64         `json:"timeoutMs"`
		TimeoutMsSnake     float64         `json:"timeout_ms"`
		Isolation          string          `json:"isolation"`
		Runner             string          `json:"runner"`
		Check              string          `json:"check"`
		Merge              bool            `json:"merge"`
		External           string          `json:"external"`
		Schema             json.RawMessage `json:"schema"`
		RequireStructured  bool            `json:"requireStructured"`
	} `json:"child"`
}

func (r *run) parseCall(args json.RawMessage) (phase string, _ request, _ error) {
	var call agentCall
	decoder := json.NewDecoder(bytes.NewReader(args))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&call)
	in := call.Child
	child := subagents.Spec{
		Role: subagents.RoleWorkflow, Queue: true, Check: in.Check, External: in.External,
		Task: cmp.Or(in.Prompt, in.Task), Label: cmp.Or(in.Label, r.Meta.Name), Cwd: in.Cwd, RequireStructured: in.RequireStructured,
		Choices: subagents.Choices{
			Model: in.Model, Preset: in.Preset, Isolation: in.Isolation, Runner: in.Runner,
			Thinking: cmp.Or(in.ThinkingLevel, in.ThinkingLevelSnake), TimeoutMs: cmp.Or(in.TimeoutMs, in.TimeoutMsSnake),
		},
	}
	if in.Merge && !child.Isolated() {
		child.Isolation = "worktree" // only a child with its own files has anything to merge
	}
	if string(in.Schema) != "null" {
		child.OutputSchema = in.Schema
	}
	switch wrongType, mistyped := errors.AsType[*json.UnmarshalTypeError](err); {
	case mistyped:
		err = fmt.Errorf("%s cannot be of type %s", strings.TrimPrefix(wrongType.Field, "child."), wrongType.Value)
	case err != nil:
		err = fmt.Errorf("%s; the options are label, cwd, model, preset, thinkingLevel, timeoutMs, schema, requireStructured, isolation, runner, check, merge and external", strings.TrimPrefix(err.Error(), "json: "))
	case strings.TrimSpace(child.Task) == "":
		err = errors.New("the prompt is empty")
	}
	return call.Phase, request{Spec: child, merge: in.Merge, askedAt: call.AskedAt}, err
}

func refusal(err error) error {
	return &program.Failure{Code: invalidArgument, Message: "agent(): " + strings.TrimPrefix(err.Error(), invalidArgument+": ")}
}

const raiseCap = "raise workflowMaxAgents in pi-dsh.json and restart"

func (p *pack) capRule() string {
	return fmt.Sprintf("one call may start %s at most", text.Count(p.MaxAgents, "agent"))
}

// start decides, in the script's order, whether a call is answered from the record or by a new child.
func (r *run) start(ctx context.Context, args json.RawMessage) func() (any, error) {
	phase, child, err := r.parseCall(args)
	if err != nil {
		return func() (any, error) { return nil, refusal(err) }
	}
	// One whose changes no longer merge is given up, and a new child does its work.
	for {
		finished, recorded := r.finished.take(keyOf(child))
		if !recorded {
			break
		}
		if r.wasDropped(finished) {
			r.giveUp(finished)
			continue
		}
		err := r.merge(ctx, finished)
		if err == nil && !finished.replaced {
			return r.reuse(ctx, phase, child, finished)
		}
		if err != nil && !errors.Is(err, errGivenUp) {
			r.fail(phase, child, err)
			return func() (any, error) { return nil, nil }
		}
	}
	return r.launch(ctx, phase, child)
}

// reuse answers a call from the record. A check that passed before newer work or an undo must pass again, or a new child is started.
func (r *run) reuse(ctx context.Context, phase string, child request, finished finishedChild) func() (any, error) {
	// An undo leaves an isolated child's own files alone, and its merge has been made again by now.
	doubtful := r.followsNewerWork(finished.execution, child.askedAt) || len(finished.restoresSince) > 0 && !child.Isolated() || r.reverted[finished.number]
	return func() (any, error) {
		if spec := child.Spec; doubtful && child.Check != "" && (r.vet(ctx, &spec) != nil || !r.pack.Tree.Passes(ctx, spec)) {
			child.replaces = finished.name()
			return r.launch(ctx, phase, child)()
		}
		if doubtful && child.Check == "" {
			r.unchecked.Add(1)
		}
		r.noteAnswer(finished.execution)
		r.countUnmerged(ctx, finished)
		r.noteUnfinished(child, finished)
		r.count(phase, func(t *tally) { t.done++; t.reused++ })
		return finished.Value, nil
	}
}

// wasDropped reports whether the user has thrown away the changes that a child left unmerged.
func (r *run) wasDropped(finished finishedChild) bool {
	if finished.Unmerged == "" {
		return false
	}
	record, err := r.pack.Tree.Find(finished.Unmerged)
	return err == nil && record.Changes.Dropped
}

// countUnmerged counts a child whose work is not all in the user's files.
func (r *run) countUnmerged(ctx context.Context, finished finishedChild) {
	id := cmp.Or(finished.Merge, finished.Unmerged)
	if id == "" {
		return
	}
	if finished.Unmerged != "" && len(finished.restoresSince) > 0 {
		_, _ = r.pack.Tree.NoteUndone(ctx, id) // merge_agent looks again, and reports any error
	}
	record, err := r.pack.Tree.Find(id)
	if err != nil {
		record.Changes = finished.changes // a fork of the session has no record of the child, and only its merged changes
	}
	if finished.Unmerged != "" && (err != nil || record.Changes.Unmerged()) {
		r.unmerged.Add(1)
	}
	if record.HasUnmergeable() {
		r.unmergeable.Add(1)
	}
	if record.LostMachine() {
		r.lostMachine.Add(1)
	}
}

func (r *run) noteUnfinished(child request, finished finishedChild) {
	if len(finished.Unfinished) == 0 {
		return
	}
	line := child.Label + ": " + strings.Join(finished.Unfinished, ", ")
	r.write("[agent left commands] " + line + "\n")
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unfinished = append(r.unfinished, line)
}

func (r *run) noteAnswer(execution int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.firstAnswers[execution]; !known {
		r.firstAnswers[execution] = time.Now().UnixMilli()
	}
}

// followsNewerWork reports whether the script asked after it had an answer from a later execution than the given one.
func (r *run) followsNewerWork(execution int, askedAt int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for other, answeredAt := range r.firstAnswers {
		if other > execution && answeredAt <= askedAt {
			return true
		}
	}
	return false
}

// launch takes a place under the cap, and gives what runs a new child in it.
func (r *run) launch(ctx context.Context, phase string, child request) func() (any, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.halted == nil && r.started == r.pack.MaxAgents {
		r.halted = &program.Failure{Code: agentCap, Message: r.pack.capRule() + "; resume it, or " + raiseCap}
	}
	if r.halted != nil {
		return func() (any, error) { return nil, r.drain() }
	}
	r.started++
	r.children.Add(1)
	r.count(phase, func(t *tally) { t.running++ })
	return func() (any, error) {
		value, err := r.runChild(ctx, phase, child)
		r.noteAnswer(thisExecution)
		r.children.Done()
		if errors.Is(err, errHalted) {
			err = r.drain()
		}
		return value, err
	}
}

// thisExecution is later than any that is recorded.
const thisExecution = math.MaxInt

var errHalted = errors.New("the run is halted")

// runChild gives nil, which the script sees as null, for a child that failed.
func (r *run) runChild(ctx context.Context, phase string, child request) (any, error) {
	finished := finishedChild{Key: keyOf(child), Replaces: child.replaces}
	var report subagents.Report
	began := len(r.pack.agent.Log().Entries())
	err := r.vet(ctx, &child.Spec)
	if err == nil {
		report, err = r.pack.Tree.Run(ctx, child.Spec)
		finished.Value, err = valueOf(report, err)
	}
	r.count(phase, func(t *tally) { t.running-- })
	switch {
	case err == nil:
		finished.Unfinished = report.Unfinished
		if child.merge {
			finished.Merge = report.ID
		} else if report.Changes.Unmerged() || report.HasUnmergeable() || report.LostMachine() {
			finished.Unmerged = report.ID
		}
		if !child.Isolated() {
			if span := r.pack.WorkSince(ctx, began); span.From != span.To {
				finished.Worked = &work{span.From, span.To, began}
			}
		}
		// Stored before the merge, whose own record syncs the log, so that no kill can leave a merged child to be run again.
		if err := runs.Append(r.pack.agent.Log(), change{Run: r.id, Child: &finished}); err != nil {
			return nil, r.halt(&program.Failure{Kind: program.Abort, Message: "a child's result cannot be recorded: " + err.Error()})
		}
		if err = r.merge(ctx, finished); err != nil {
			break
		}
		r.countUnmerged(ctx, finished)
		r.noteUnfinished(child, finished)
		r.count(phase, func(t *tally) { t.done++ })
		return finished.Value, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case r.pack.agent.Life().Err() != nil:
		// Children may be stopped before the job is, and their nulls must not complete it.
		return nil, r.halt(&program.Failure{Kind: program.Abort, Message: "the session was closed"})
	case agent.IsFinal(err):
		return nil, r.halt(&program.Failure{Kind: program.Abort, Code: budgetSpent, Message: err.Error()})
	case errors.Is(err, subagents.ErrInvalid):
		r.mu.Lock()
		defer r.mu.Unlock()
		r.started--
		return nil, refusal(err)
	}
	r.fail(phase, child, err)
	return nil, nil
}

func (r *run) fail(phase string, child request, err error) {
	r.progress.fail(phase, err)
	r.write(fmt.Sprintf("[agent failed] %s: %v\n", child.Label, err))
}

// valueOf is a child's structured result, or else its final text. One that
// completed just as the run was stopped still counts: it has been paid for.
func valueOf(report subagents.Report, err error) (json.RawMessage, error) {
	switch {
	case report.Status == subagents.Completed && report.Data != nil:
		return report.Data, nil
	case report.Status == subagents.Completed:
		return llm.Marshal(report.Text)
	case err != nil:
		return nil, err
	case report.Err != nil:
		return nil, report.Err
	}
	return nil, errors.New(cmp.Or(report.Error, report.State()))
}

func (r *run) halt(why *program.Failure) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.halted == nil || r.halted.Kind != program.Abort {
		r.halted = why
	}
	return errHalted
}

// drain lets the children that are being paid for finish, then says why no more
// start. A script may catch its own cap, but not an abort.
func (r *run) drain() error {
	r.children.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.halted.Kind == program.Abort {
		r.stop(r.halted)
	}
	return r.halted
}
