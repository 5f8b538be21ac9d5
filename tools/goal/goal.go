// Package goal is the pack that keeps an agent working, round after round, until
// its objective has passed the user's check and an independent audit.
package goal

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

const (
	active   = "active"
	paused   = "paused"
	auditing = "auditing"
	complete = "complete"
	blocked  = "blocked"

	defaultRounds = 256
	toldChars     = 1000 // of the objective, in the state
)

type goal struct {
	ID            string `json:"id"`
	Revision      int    `json:"revision"`
	Objective     string `json:"objective"`
	Status        string `json:"status"`
	RoundsStarted int    `json:"roundsStarted"`
	MaxRounds     int    `json:"maxGoalRounds"`
	Blocker       string `json:"blocker,omitempty"`
	BlockerRounds int    `json:"blockerRounds"`
	Armed         bool   `json:"armed"`

	// Check is the user's command; no tool can change it.
	Check string `json:"check,omitempty"`
	// Reason says why the program paused or disarmed the goal.
	Reason string `json:"reason,omitempty"`
	Stall  stall  `json:"stall,omitzero"`
}

var goals = session.NewSnapshot[*goal]("pi-dsh/goal", session.OnBranch)

var errNoGoal = errors.New("there is no goal")

// Options connect a goal to what can verify it.
type Options struct {
	// BlockedThreshold is how often the model must name one blocker before the goal is blocked.
	BlockedThreshold int
	// RunCheck runs the user's command. Its error means that the command could not be run.
	RunCheck func(ctx context.Context, command string) (output string, exitCode int, err error)
	Audit    Auditor
}

// Keeper owns one agent's goal.
type Keeper struct {
	agent *agent.Agent
	opts  Options
	// awaited is the label of the work that delays the next round, or "".
	awaited atomic.Value

	mu      sync.Mutex
	human   bool      // the turn is a person's
	due     *dueRound // a round that was asked for and has not started
	round   *tally    // the round under way
	pursued bool      // a goal was being driven at some time in this process
	given   bool      // Set has been called, and no step has begun since
	proven  string    // the goal that was completed since the user last spoke
	touched bool      // something may have changed since its check passed
}

// New makes an agent's keeper.
func New(a *agent.Agent, opts Options) *Keeper { return &Keeper{agent: a, opts: opts} }

// Pack gives the agent the goal's tools, driver, command and widget.
func (k *Keeper) Pack() *agent.Pack {
	return &agent.Pack{
		Name:     "goal",
		Tools:    k.tools(),
		Commands: []agent.Command{k.command()},
		State:    k.state,
		Widgets:  func() []agent.Widget { return []agent.Widget{k.widget()} },
		Hooks: agent.Hooks{
			BeforeStep: k.beforeStep, AfterCall: k.afterCall, BeforeSettle: k.beforeSettle, AfterRun: k.afterRun,
			Rewound: func() { k.warnOf(k.endLostAudit()) },
		},
		Inherited: agent.Hooks{AfterCall: k.noteChange},
		Start:     func(context.Context) error { return errors.Join(k.endLostAudit(), k.hideWithdrawnRounds()) },
	}
}

func (k *Keeper) current() *goal { return goals.Get(k.agent.Log()) }

func (g *goal) driven() bool { return g != nil && g.Status == active && g.Armed }

// change applies edit to a copy of the goal and stores it as the next revision.
func (k *Keeper) change(edit func(*goal) error) (*goal, error) {
	return goals.Update(k.agent.Log(), func(old *goal) (*goal, error) {
		if old == nil {
			return nil, errNoGoal
		}
		next := *old
		if err := edit(&next); err != nil {
			return nil, err
		}
		next.Revision++
		return &next, nil
	})
}

// Set replaces any goal with a new, armed one, which is [Keeper.Unmet] until it is complete.
// It starts no run, and a prompt that does is no leave for the model to change the goal.
func (k *Keeper) Set(objective, check string) error {
	k.mu.Lock()
	k.pursued, k.given = true, true
	k.mu.Unlock()
	return k.replace(objective, check)
}

func (k *Keeper) replace(objective, check string) error {
	if agent.FindTool(k.agent.Tools(), "update_goal") == nil {
		return errors.New("a goal cannot be completed while the update_goal tool is off; add it to --tools")
	}
	_, err := k.create(objective, defaultRounds, func(*goal) string { return check })
	return err
}

// SetCheck changes the present goal's check; an empty one removes it.
func (k *Keeper) SetCheck(check string) error {
	_, err := k.change(func(g *goal) error {
		g.Check = check
		return nil
	})
	return err
}

func (k *Keeper) create(objective string, rounds int, check func(old *goal) string) (*goal, error) {
	objective, err := expandObjective(objective, k.agent.Workspace())
	if err != nil {
		return nil, err
	}
	id := fmt.Sprintf("goal-%s-%06x", strconv.FormatInt(time.Now().UnixMilli(), 36), rand.Uint32()>>8)
	return goals.Update(k.agent.Log(), func(old *goal) (*goal, error) {
		return &goal{ID: id, Revision: 1, Objective: objective, Status: active, MaxRounds: rounds, Armed: true, Check: check(old)}, nil
	})
}

func (g *goal) pause(reason string) { g.Status, g.Armed, g.Reason = paused, false, reason }

func (g *goal) block(blocker string) { g.Status, g.Armed, g.Blocker = blocked, false, blocker }

func (g *goal) resume() {
	g.Status, g.Armed, g.Blocker, g.BlockerRounds, g.Reason, g.Stall = active, true, "", 0, "", stall{}
	if g.RoundsStarted >= g.MaxRounds { // or it would be blocked again before its first round
		g.MaxRounds = g.RoundsStarted + min(g.MaxRounds, defaultRounds)
	}
}

// endLostAudit reopens a goal whose audit was cut off by a crash or a rewind.
func (k *Keeper) endLostAudit() error {
	if g := k.current(); g == nil || g.Status != auditing {
		return nil
	}
	_, err := k.change(func(g *goal) error {
		g.Status = active
		return nil
	})
	return err
}

func (k *Keeper) warnOf(err error) {
	if err != nil && !errors.Is(err, errNoGoal) {
		k.agent.Warn("the goal was not updated: %v", err)
	}
}

// Unmet says why a goal that this process worked on is not complete. It is nil
// if the goal is complete, or if no run pursued one.
func (k *Keeper) Unmet() error {
	k.mu.Lock()
	pursued := k.pursued
	k.mu.Unlock()
	g := k.current()
	if !pursued || g == nil || g.Status == complete {
		return nil
	}
	why := g.why()
	if why != "" {
		why = ": " + why
	}
	return fmt.Errorf("the goal is %s after %s%s", g.Status, text.Count(g.RoundsStarted, "round"), why)
}

// state leaves out the round, which each round's own message gives.
func (k *Keeper) state() string {
	g := k.current()
	if g == nil || g.Status == complete {
		return ""
	}
	state := fmt.Sprintf("Goal %s, revision %d, is %s.\nObjective: %s", g.ID, g.Revision, g.Status, text.Clip(g.Objective, toldChars))
	if utf8.RuneCountInString(g.Objective) > toldChars {
		state += "\n(get_goal gives the rest of the objective.)"
	}
	if g.Check != "" {
		state += "\nIt is complete only when this passes: " + g.Check
	}
	return state
}
