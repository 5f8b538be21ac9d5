package goal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/tools/internal/spill"
)

// These keep the auditor's task within a small context window. What is cut goes to a file that it can read.
const (
	sectionBytes  = 16_000
	messageBytes  = 4000
	listedChanges = 200
	gapChars      = 1000
)

const auditInstructions = `Another agent says that it has met this objective. Decide for yourself, from the workspace as it is now; its evidence is a claim, not proof.
Reject if any part is missing, if the work goes against the user's messages, rules or approved plan, if a gap of an earlier audit remains, or if a test or check script was weakened to pass.
Where the user's words, the plan or the diff of tests is cut, read the file that has all of it.
Change nothing. Give your verdict with structured_output; nothing else counts.
`

// Auditor runs a fresh child that cannot change the workspace, and returns what it gave structured_output.
type Auditor func(ctx context.Context, task string, schema json.RawMessage) (json.RawMessage, error)

// Background is what other packs know that bears on an audit.
type Background struct {
	// Plan is the last plan that the user approved.
	Plan             string
	Rules, OpenTodos []string
}

type verdict struct {
	Verdict string   `json:"verdict" enum:"accept,reject"`
	Gaps    []string `json:"gaps" doc:"What is missing or wrong; [] to accept."`
	Summary string   `json:"summary,omitempty"`
}

// audit has the workspace judged against the goal, and records the verdict.
func (k *Keeper) audit(ctx context.Context, g *goal, evidence string) Audit {
	k.disturbed.Store(false)
	now, proof := k.survey(ctx, g.Check), k.Proof()
	audit := k.askAuditor(ctx, k.opts.Audit, k.auditTask(g, proof, evidence, k.stillRunning(ctx, g)), proof.Start, now, g.Check)
	k.warnOf(k.record(g, finding{Audit: &audit}))
	return audit
}

// askAuditor adds to task the changes from start to now, and reads the verdict.
func (k *Keeper) askAuditor(ctx context.Context, ask Auditor, task string, start *Start, now Workspace, check string) Audit {
	changes, told := k.describeChanges(ctx, start, now, check)
	suspect := flagged(changes)
	result := Audit{Workspace: now, Flagged: suspect[:min(len(suspect), listedChanges)]}

	var said verdict
	data, err := ask(ctx, task+told, agent.SchemaOf[verdict]())
	if err == nil {
		err = json.Unmarshal(data, &said)
	}
	result.At = time.Now()
	if err != nil {
		result.Error = err.Error()
		return result
	}
	for _, gap := range said.Gaps {
		if gap = strings.TrimSpace(gap); gap != "" {
			result.Gaps = append(result.Gaps, text.Clip(gap, gapChars))
		}
	}
	// An acceptance that lists gaps contradicts itself, and so is none.
	result.Accepted = said.Verdict == "accept" && len(result.Gaps) == 0
	result.Summary = text.Clip(said.Summary, gapChars)
	return result
}

// objection tells the model why an audit did not accept its work.
func (a Audit) objection() string {
	if a.Error != "" {
		return "The audit failed: " + a.Error
	}
	return "The auditor did not accept it:\n" + cmp.Or(bullets(a.Gaps), a.Summary, "It named no gap.")
}

func (k *Keeper) background() Background {
	if k.opts.Background == nil {
		return Background{}
	}
	return k.opts.Background()
}

func (k *Keeper) auditTask(g *goal, proof Proof, evidence string, running []string) string {
	background := k.background()
	var gaps, droppedRules []string
	if proof.Start != nil {
		droppedRules = slices.DeleteFunc(slices.Clone(proof.Start.Rules), func(rule string) bool { return slices.Contains(background.Rules, rule) })
	}
	for _, audit := range slices.Backward(proof.Audits) {
		gaps = append(gaps, audit.Gaps...)
	}
	objectives, messages := k.history(g)
	task := auditInstructions + "\n<objective>\n" + g.Objective + "\n</objective>\n" +
		k.section("earlier_objectives", "The objective, or a file that it names, has been reworded. What these ask for still counts, unless the user has given it up.", bullets(objectives)) +
		k.section("user_messages", "What the user has said about it, newest first.", k.listMessages(messages)) +
		k.section("approved_plan", "The last plan that the user approved. Ignore it if it is for other work.", background.Plan) +
		k.section("rules", "The user's standing rules.", bullets(background.Rules)) +
		k.section("dropped_rules", "These stood when the goal began. The user or the agent has dropped them since; see the user's messages.", bullets(droppedRules)) +
		k.section("earlier_gaps", "What earlier audits found, newest first.", bullets(gaps)) +
		k.section("open_todos", "The agent's own list shows these as unfinished.", bullets(background.OpenTodos)) +
		k.section("still_running", "Reject if the objective needs the result of one of these.", bullets(running)) +
		// The agent writes this part, and must not be able to open a section of its own in it.
		k.section("evidence", "The agent's claim.", strings.ReplaceAll(cmp.Or(evidence, "None was given."), "<", "&lt;"))
	if g.Check != "" && proof.Check != nil {
		task += k.section("check", "The user's own check has just passed. See that it still tests something.", "$ "+g.Check+"\n"+text.Tail(proof.Check.Output, messageBytes))
	}
	return task
}

// describeChanges lists what has changed since the goal began, and puts that in words for the auditor.
func (k *Keeper) describeChanges(ctx context.Context, start *Start, now Workspace, check string) ([]Change, string) {
	if start == nil {
		return nil, k.section("changes", "", "What has changed since the goal began is not known.")
	}
	changes, partial := k.changesBetween(ctx, start.Workspace, now, check)
	about := "The files that changed since the goal began."
	if start.Late {
		about += " The record starts some rounds into the work."
	}
	none := "None."
	if partial != nil {
		about += fmt.Sprintf(" The list is incomplete: %v.", partial)
		none = "None is known."
	}
	suspect := flagged(changes)
	told := k.section("changes", about, cmp.Or(listChanges(changes, listedChanges, "\n"), none)) +
		k.section("changed_tests_and_checks", "Read these with care: a change to one can make the check pass without the work being done.", listChanges(suspect, listedChanges, "\n"))
	if partial != nil {
		return changes, told
	}
	// Tests that were there before come first and have room of their own, so that no large change can push them out.
	suspect = slices.DeleteFunc(suspect, func(c Change) bool { return c.Verb == added && c.Role == checkpoint.Test })
	rest := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return slices.Contains(suspect, c) })
	return changes, told + k.section("diff_of_tests_and_checks", "", k.patch(ctx, start.Tree, now.Tree, suspect)) + k.section("diff", "", k.patch(ctx, start.Tree, now.Tree, rest))
}

func (k *Keeper) patch(ctx context.Context, from, to checkpoint.Tree, changes []Change) string {
	var paths []string
	for _, c := range changes[:min(len(changes), listedChanges)] {
		if !strings.HasPrefix(c.Path, "/") {
			paths = append(paths, c.Path)
		}
	}
	if len(paths) == 0 {
		return ""
	}
	patch, err := k.opts.Checkpoints.Patch(ctx, from, to, checkpoint.PatchOptions{Paths: paths, Withheld: k.opts.Withheld})
	if err != nil {
		return fmt.Sprintf("It could not be made: %v", err)
	}
	dotenv.LearnPrinted(patch)
	return patch
}

// history gives g's earlier objectives, oldest first, and the user's messages since it began, newest first.
func (k *Keeper) history(g *goal) (objectives, messages []string) {
	log := k.agent.Log()
	branch := log.Branch()
	began := len(branch)
	for i, e := range slices.Backward(branch) {
		if !goals.Wants(e) {
			continue
		}
		line, readErr := log.Raw(e)
		stored, err := session.Field[*goal](line, "data")
		if errors.Join(readErr, err) != nil {
			continue // the log reports damage itself
		}
		if stored == nil || stored.firstID() != g.firstID() {
			break
		}
		began = i
		if stored.Objective != g.Objective && !slices.Contains(objectives, stored.Objective) {
			objectives = slices.Insert(objectives, 0, stored.Objective)
		}
	}
	for i, e := range slices.Backward(branch) {
		if i < began && !g.Requested {
			break
		}
		if said := k.userWordsIn(e); said != "" {
			messages = append(messages, said)
		}
		if i < began && e.Role == llm.RoleUser {
			break // this is the message in which the user asked for the goal
		}
	}
	return objectives, messages
}

// userWordsIn is empty unless e is a message of the user's, or their answer to a question.
func (k *Keeper) userWordsIn(e *session.Entry) string {
	if e.Role != llm.RoleUser && e.Role != llm.RoleToolResult {
		return ""
	}
	m, err := k.agent.Log().Message(e)
	switch {
	case err != nil || m == nil: // the log reports damage itself
	case e.Role == llm.RoleUser:
		return m.Content.Text()
	case m.ToolName == k.opts.QuestionTool && !m.IsError:
		return "The agent asked: " + m.Content.Text()
	}
	return ""
}

// listMessages cuts the long messages if there is no room for all, so that a pasted log cannot push the others out.
func (k *Keeper) listMessages(messages []string) string {
	if whole := bullets(messages); len(whole) <= sectionBytes {
		return whole
	}
	var short []string
	for _, message := range messages {
		short = append(short, k.shorten("user_message", message, messageBytes))
	}
	return bullets(short)
}

// section is empty if body is.
func (k *Keeper) section(tag, about, body string) string {
	if body == "" {
		return ""
	}
	return fmt.Sprintf("<%s>\n%s\n</%[1]s>\n", tag, strings.TrimSpace(about+"\n"+k.shorten(tag, body, sectionBytes)))
}

// shorten cuts nothing that the auditor could not then read.
func (k *Keeper) shorten(name, whole string, limit int) string {
	if len(whole) <= limit {
		return whole
	}
	short, err := spill.For(k.agent.StateDir(), k.agent.Log().Header()).Text(name, whole, limit, 75)
	if err != nil {
		k.agent.Warn("a long part of the auditor's task stays whole, because it could not be saved: %v", err)
		return whole
	}
	return short
}

func bullets(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "- " + strings.Join(items, "\n- ")
}
