package goal

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

const maxRounds = 100_000

const (
	createTool = "create_goal"
	getTool    = "get_goal"
	updateTool = "update_goal"
)

type createArgs struct {
	Objective string   `json:"objective" doc:"What must be true at the end"`
	MaxRounds *float64 `json:"max_rounds,omitempty" doc:"Default 256"`
}

type updateArgs struct {
	Action    string `json:"action" enum:"edit,pause,resume,complete,block"`
	Objective string `json:"objective,omitempty" doc:"For edit"`
	Blocker   string `json:"blocker,omitempty"`
	Evidence  string `json:"evidence,omitempty"`
}

// namedGoal holds the optional arguments of update_goal that say which goal the caller means.
// The model is not offered them, because the keeper knows which goal it has seen.
type namedGoal struct {
	ID       string  `json:"goal_id"`
	Revision float64 `json:"revision"`
}

func (n namedGoal) fits(g *goal) bool {
	return (n.ID == "" || n.ID == g.ID) && (n.Revision == 0 || n.Revision == float64(g.Revision))
}

func (k *Keeper) tools() []*agent.Tool {
	tools := []*agent.Tool{
		agent.NewTool(createTool, "Set a goal when the user asks for long, unattended work. You are then prompted in rounds until it is complete.", agent.Harmless, k.runCreate),
		agent.NewTool(getTool, "Show the goal, its status and its check.", agent.Harmless,
			func(context.Context, *agent.Call, struct{}) (agent.Result, error) { return k.current().result(), nil }),
		agent.NewTool(updateTool, "Change the goal's status. complete (give evidence) is checked and audited. block (give blocker) is for what only the user can solve. edit, pause and resume need the user's request.", agent.Harmless, k.runUpdate),
	}
	for _, t := range tools {
		// Sequential, so that a check sees the work of the calls before it.
		t.Exposure, t.Sequential = agent.ModelOnly, true
		t.Ignores = []string{"goal_id", "revision"} // see namedGoal
	}
	return tools
}

func (k *Keeper) needHuman(what string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.human {
		return nil
	}
	return fmt.Errorf("%s needs a request from the user in this turn; carry on with the goal, or use update_goal to complete or block it", what)
}

func (k *Keeper) runCreate(ctx context.Context, _ *agent.Call, in createArgs) (agent.Result, error) {
	if err := k.needHuman(createTool); err != nil {
		return agent.Result{}, err
	}
	rounds := float64(defaultRounds)
	if in.MaxRounds != nil {
		rounds = *in.MaxRounds
	}
	if rounds < 1 || rounds > maxRounds {
		return agent.Result{}, fmt.Errorf("max_rounds must be from 1 to %d", maxRounds)
	}
	k.mu.Lock()
	ownGoal := k.ownGoal
	k.mu.Unlock()
	unconfirmed := k.AwaitsConfirmation() && k.opts.CheckBeforeIdle()
	g, err := k.create(in.Objective, int(rounds), func(g, old *goal) error {
		g.Requested = true
		// Replacing a goal is no way around the user's check, or around the record of what has changed.
		// An unattended run answers for a goal's check until it exits, even once the goal is complete, and a client's until it ends.
		if old != nil && (old.Status != complete || unconfirmed || k.opts.Unattended() && (old.FinalCheckDue || old.ID == ownGoal)) {
			g.Check, g.Replaces, g.Requested = old.Check, old.firstID(), old.Requested
		}
		return nil
	})
	if err != nil {
		return agent.Result{}, err
	}
	return g.result(), k.recordStart(ctx)
}

func (k *Keeper) runUpdate(ctx context.Context, call *agent.Call, in updateArgs) (agent.Result, error) {
	if in.Action != "complete" && in.Action != "block" {
		if err := k.needHuman(in.Action); err != nil {
			return agent.Result{}, err
		}
	}
	if in.Action == "edit" && strings.TrimSpace(in.Objective) != "" {
		var err error
		if in.Objective, err = k.expandObjective(in.Objective); err != nil {
			return agent.Result{}, err
		}
	}
	named, err := agent.Args[namedGoal](call)
	if err != nil {
		return agent.Result{}, err
	}
	seen, unconfirmed := k.seen.Load(), k.AwaitsConfirmation()
	g, err := k.change(func(g *goal) error {
		if !named.fits(g) {
			return errors.New("goal_id or revision is out of date; call again without them")
		}
		if seen == nil || seen.ID != g.ID || seen.Objective != g.Objective || seen.Status != g.Status {
			return fmt.Errorf("the user changed the goal while you were replying, so nothing was done. Call again if that still fits.\n%s", g)
		}
		if in.Action == "block" && g.Status == complete {
			if !unconfirmed {
				return errors.New("the goal is complete, so nothing was done; tell the user what stands in the way")
			}
			// The model has taken back its claim, and is owed the rounds in which a blocker is counted.
			g.Status, g.Armed, g.FinalCheckDue = active, true, false
		}
		if in.Action == "complete" && g.Status == complete && unconfirmed {
			g.Armed, g.FinalCheckDue = true, false // the rounds go on if this audit rejects
		}
		return k.apply(g, in)
	})
	switch {
	case err != nil:
		return agent.Result{}, err
	case in.Action == "complete":
		return k.verify(ctx, call, g, in.Evidence)
	case in.Action == "block" && g.Status != blocked:
		return agent.DeclinedResult(fmt.Sprintf("Blocker noted (%d of %d rounds). Look for a way around it; if there is none, end your turn and report it again in the next round.\n%s", g.BlockerRounds, k.opts.BlockedThreshold, g)), nil
	case in.Action == "block":
		k.tellStopped(g)
	}
	return g.result(), nil
}

func (k *Keeper) apply(g *goal, in updateArgs) error {
	switch in.Action {
	case "edit":
		if strings.TrimSpace(in.Objective) == "" {
			return errors.New("edit needs the new objective")
		}
		g.Objective = in.Objective
		if g.Status == complete { // the audit accepted another objective
			g.resume()
		}
	case "pause":
		g.pause("")
	case "resume":
		g.resume()
	case "complete":
		g.Status = auditing
	case "block":
		blocker := strings.TrimSpace(in.Blocker)
		if blocker == "" {
			return errors.New("block needs a blocker; say what stands in the way")
		}
		if g.BlockerRounds == 0 || g.BlockedInRound != g.RoundsStarted {
			g.BlockerRounds++
		}
		g.Blocker, g.BlockedInRound = blocker, g.RoundsStarted
		if g.BlockerRounds >= k.opts.BlockedThreshold {
			g.block(blocker)
		}
	}
	return nil
}

func (g *goal) String() string {
	if g == nil {
		return "There is no goal."
	}
	return fmt.Sprintf("The goal is %s; %d of %d rounds are used.", g.toldStatus(), g.RoundsStarted, g.MaxRounds) + g.particulars()
}

// toldStatus calls an active goal paused if it starts no round by itself.
func (g *goal) toldStatus() string {
	if g.Status == active && !g.Armed {
		return paused
	}
	return g.Status
}

func (g *goal) particulars() string {
	s := "\nObjective: " + g.Objective
	if g.Check != "" {
		s += "\nCheck: " + g.Check
	}
	if g.Blocker != "" {
		s += fmt.Sprintf("\nBlocker (count %d): %s", g.BlockerRounds, g.Blocker)
	}
	if g.Reason != "" {
		s += "\nStopped because: " + g.Reason
	}
	return s
}
