package goal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

const (
	checkTimeLimit = 30 * time.Minute
	checkTailBytes = 12_000
	reviewerChars  = 2000
)

// Auditor runs a fresh child that cannot change the workspace, and returns what
// it gave structured_output, if anything, and its final text.
type Auditor func(ctx context.Context, task string, schema json.RawMessage) (structured json.RawMessage, final string, err error)

type verdict struct {
	Verdict  string          `json:"verdict" enum:"accept,reject"`
	Gaps     json.RawMessage `json:"gaps" doc:"What is missing or wrong, as a list of strings; [] to accept."`
	Summary  string          `json:"summary,omitempty"`
	Evidence json.RawMessage `json:"evidence,omitempty"`
}

// verify decides on a goal that is stored as auditing, and never leaves it so.
func (k *Keeper) verify(ctx context.Context, call *agent.Call, claimed *goal, evidence string) (agent.Result, error) {
	if claimed.Check != "" {
		call.Progress(agent.TextResult("Running the check: " + claimed.Check))
	}
	gaps := k.check(ctx, claimed)
	if gaps == "" {
		call.Progress(agent.TextResult("Auditing the goal…"))
		gaps = k.audit(ctx, claimed, evidence)
	}
	g, err := k.change(func(g *goal) error {
		if g.ID != claimed.ID || g.Status != auditing {
			return errors.New("the user changed the goal during its audit; see get_goal")
		}
		if g.Revision != claimed.Revision {
			gaps = "The user changed the goal during its audit; see get_goal."
		}
		if g.Status = active; gaps == "" {
			g.Status, g.Armed, g.Blocker, g.BlockerRounds, g.Reason = complete, false, "", 0, ""
		}
		return nil
	})
	switch {
	case err != nil:
		return agent.Result{}, err
	case ctx.Err() != nil && gaps != "":
		return agent.Result{}, ctx.Err()
	case gaps != "":
		return agent.DeclinedResult(fmt.Sprintf("Not complete. %s\nThe goal stays active, at revision %d.", strings.TrimSpace(gaps), g.Revision)), nil
	}
	k.mu.Lock()
	k.proven, k.touched = g.ID, false
	k.mu.Unlock()
	return agent.TextResult(fmt.Sprintf("The audit accepted the work. Goal %s is complete, at revision %d.", g.ID, g.Revision)), nil
}

// noteChange sees the calls of the whole tree.
func (k *Keeper) noteChange(_ context.Context, call *agent.Call, result *agent.Result) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.touched = k.touched || result.Ran && call.Tool.Effect != agent.Harmless
}

// recheck reopens a completed goal whose check has been broken by the work that
// followed, and returns what is wrong.
func (k *Keeper) recheck(ctx context.Context) (string, error) {
	k.mu.Lock()
	proven, touched := k.proven, k.touched
	k.touched = false
	k.mu.Unlock()
	done := k.current()
	if !touched || done == nil || done.ID != proven || done.Status != complete {
		return "", nil
	}
	gaps := k.check(ctx, done)
	if gaps == "" || ctx.Err() != nil {
		return "", ctx.Err()
	}
	_, err := k.change(func(g *goal) error {
		if g.ID != done.ID || g.Revision != done.Revision {
			return errNoGoal
		}
		g.Status, g.Armed = active, true
		return nil
	})
	if errors.Is(err, errNoGoal) { // the user has moved on
		return "", nil
	}
	k.agent.Warn("the goal is active again: its check failed after later changes")
	return "The goal is active again, because work after its completion broke the check. " + gaps + "\n", err
}

// check returns what is wrong, or nothing.
func (k *Keeper) check(ctx context.Context, g *goal) string {
	if g.Check == "" {
		return ""
	}
	ctx, cancel := context.WithTimeoutCause(ctx, checkTimeLimit, fmt.Errorf("it ran for more than %s", checkTimeLimit))
	defer cancel()
	output, exitCode, err := k.opts.RunCheck(ctx, g.Check)
	output = text.Tail(output, checkTailBytes)
	switch err = cmp.Or(context.Cause(ctx), err); {
	case err != nil:
		return fmt.Sprintf("The check `%s` did not finish: %v\n%s", g.Check, err, output)
	case exitCode != 0:
		return fmt.Sprintf("The check `%s` failed with exit code %d:\n%s", g.Check, exitCode, output)
	}
	return ""
}

// audit returns what is wrong, or nothing. Only a clear acceptance passes.
func (k *Keeper) audit(ctx context.Context, g *goal, evidence string) string {
	task := "Another agent says that it has met this objective. Decide for yourself, from the workspace as it is now; its evidence is a claim, not proof. " +
		"Reject if any part is missing, or if tests were weakened to pass. Change nothing. Give your verdict with structured_output.\n\n" +
		"<objective>\n" + g.Objective + "\n</objective>\n<evidence>\n" + cmp.Or(evidence, "None was given.") + "\n</evidence>"
	if g.Check != "" {
		task += "\nThe user's own check has just passed: " + g.Check
	}
	structured, final, err := k.opts.Audit(ctx, task, agent.SchemaOf[verdict]())
	if err != nil {
		return fmt.Sprintf("The audit failed: %v", err)
	}
	found := gjson.ParseBytes(structured)
	if !found.Get("verdict").Exists() {
		found = verdictIn(final)
	}
	switch said := found.Get("verdict"); {
	case strings.EqualFold(said.Str, "accept"), !said.Exists() && proseAccepts(final):
		return ""
	}
	var gaps []string
	for _, gap := range found.Get("gaps").Array() {
		gaps = append(gaps, "- "+gap.String())
	}
	return "The auditor did not accept it:\n" + cmp.Or(strings.Join(gaps, "\n"), text.Clip(cmp.Or(found.Get("summary").Str, final), reviewerChars), "It gave no verdict.")
}

// verdictIn finds the last JSON object with a verdict in a reply.
func verdictIn(reply string) gjson.Result {
	reply = text.Tail(reply, 16<<10)
	for i := strings.LastIndexByte(reply, '{'); i >= 0; i = strings.LastIndexByte(reply[:i], '{') {
		var object json.RawMessage
		if json.NewDecoder(strings.NewReader(reply[i:])).Decode(&object) == nil && gjson.GetBytes(object, "verdict").Exists() {
			return gjson.ParseBytes(object)
		}
	}
	return gjson.Result{}
}

func proseAccepts(reply string) bool {
	verdicts := regexp.MustCompile(`(?i)\bverdict\W+(?:is\W+)?(accept|reject)(?:ed)?\b`).FindAllStringSubmatch(reply, -1)
	for _, found := range verdicts {
		if strings.EqualFold(found[1], "reject") {
			return false
		}
	}
	return len(verdicts) > 0
}
