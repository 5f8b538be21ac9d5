// Package goal is the pack that keeps an agent working, round after round, until
// its objective has passed the user's check and an independent audit.
package goal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/jobs"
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

	// Given is the objective as it was typed, if files were inserted in it.
	Given string `json:"given,omitempty"`
	// Check is the user's command; no tool can change it.
	Check string `json:"check,omitempty"`
	// Reason says why the program stopped the goal's rounds.
	Reason string `json:"reason,omitempty"`
	Stall  stall  `json:"stall,omitzero"`
	// BlockedInRound is the last of the BlockerRounds rounds in a row that reported a blocker.
	BlockedInRound int `json:"blockedInRound,omitempty"`
	// Requested means that the model made the goal, from a message of the user's.
	Requested bool `json:"requested,omitempty"`
	// Replaces is the first id of the unfinished goal that the model put this one in place of, or that the user set again.
	Replaces string `json:"replaces,omitempty"`
	// FinalCheckDue marks a completed goal whose run has yet to end with its check passing.
	FinalCheckDue bool `json:"finalCheckDue,omitempty"`
}

// firstID names the goal across such replacements.
func (g *goal) firstID() string { return cmp.Or(g.Replaces, g.ID) }

// proved reports whether nothing more is owed for g.
func (g *goal) proved() bool { return g.Status == complete && !g.FinalCheckDue }

// retries reports whether g is the unproved goal old, set again. The work may have changed a file that both name.
func (g *goal) retries(old *goal) bool {
	return old != nil && !old.proved() && (g.Objective == old.Objective || g.Given != "" && g.Given == old.Given)
}

const goalType = "pi-dsh/goal"

var goals = session.NewSnapshot[*goal](goalType, session.OnBranch)

var errNoGoal = errors.New("there is no goal")

// Options connect a goal to what can verify it.
type Options struct {
	// BlockedThreshold is how many rounds in a row must report a blocker before the goal is blocked.
	BlockedThreshold int
	// RunCheck runs the user's command. Its error means that the command could not be run.
	RunCheck func(ctx context.Context, command string) (output string, exitCode int, err error)
	Audit    Auditor
	// Background, if set, is asked at each audit.
	Background func() Background
	// QuestionTool names the tool whose results are the user's answers.
	QuestionTool string
	// Checkpoints, if set, shows the auditor all that has changed, and not only tests and check scripts.
	Checkpoints *checkpoint.Workspace
	// Unattended reports whether the run ends with [Keeper.Confirm] and [Keeper.Unmet].
	Unattended func() bool
	// CheckBeforeIdle is for clients that take the end of a run for the verdict: the final check is then part of the run.
	CheckBeforeIdle func() bool
	// HasShutdownHandler reports whether an extension acts as the session closes, which is after the final check.
	HasShutdownHandler func() bool
	// EndExtensions is called once the session has closed to them. If the program is exiting, it ends them and all that they started.
	EndExtensions func()
	// HasSettledHandler reports whether an extension acts once a run has settled, which is after that run's final check.
	HasSettledHandler func() bool
	// Disproved is told if a check after a run takes back that run's success, and whether the model goes on.
	Disproved func(why error, driven bool)
	// ProofChanged is told when the final check has passed, or is due again.
	ProofChanged func()
	// Project is the user's own folder. It has the ignored files that a worktree lacks.
	Project string
	// Jobs knows what the session's commands have left running.
	Jobs *jobs.Table
	// Withheld reports whether the user's rules keep a file from models. A relative path starts at the workspace.
	Withheld func(path string) bool
}

// Keeper owns one agent's goal.
type Keeper struct {
	agent *agent.Agent
	opts  Options
	// awaited is the label of the work that delays the next round, or "".
	awaited atomic.Value
	// seen is the goal as the model last knew it. An update is refused if the user has changed it since.
	seen atomic.Pointer[goal]

	// disturbed means that something which can change things has run since the last audit began.
	// It is not stored until the work is next compared, or an extension that keeps
	// running git status would leave no goal proved.
	disturbed atomic.Bool

	// checkWrites holds the paths that have changed while a check ran, such as its coverage files.
	checkWrites sync.Map
	// checked is the workspace as the last passing check left it. A later survey would take in changes that no check has seen.
	checked atomic.Pointer[Workspace]

	serverHistory serverHistory

	// receiptFile is where the receipt is copied to, if anywhere. Both are set before the session starts.
	receiptFile    string
	issuesReceipts bool

	// closing is used only by the goroutine that closes the session.
	closing *closing
	// untilInterrupt bounds the check that runs then, when the agent's life has ended already.
	untilInterrupt context.Context
	interrupt      context.CancelFunc

	// confirming lets one final check run at a time.
	confirming sync.Mutex
	// checkingLate holds the goroutines of late checks. They end with the agent's life.
	checkingLate sync.WaitGroup
	// lateChecks counts them without mu, which is held by some who list the agent's work.
	lateChecks atomic.Int32

	mu     sync.Mutex
	human  bool      // the turn is a person's
	due    *dueRound // a round that was asked for and has not started
	round  *tally    // the round under way
	news   string    // whole lines for the next round's message
	steps  int       // that this process has begun
	runs   int       // likewise
	given  bool      // Set has been called, and no step has begun since
	issued *Receipt  // the last receipt, until a step or a new goal outdates it

	stake   stake
	ownGoal string // the completed goal whose check this process answers for
	leaving bool   // the client has gone, and the process is about to exit

	accepted      *acceptance
	confirmed     *confirmation // nil if no final check counts
	lateCheck     lateCheck
	reopenings    int       // of a completed goal, since the user last spoke
	lastJobsUntil time.Time // when the final check stops waiting for jobs
	needed        []string  // the labels of commands without which the check failed
}

// stake is how far this process answers for the session's goal. It only rises.
type stake int

const (
	// looking is a process that has only run commands. An unmet goal does not fail it.
	looking stake = iota
	// pursuing has run the model, if only for a notice or a reminder, or is to write a receipt.
	pursuing
	// asked has done so at the user's word, or has set or resumed the goal.
	asked
)

// New makes an agent's keeper.
func New(a *agent.Agent, opts Options) *Keeper {
	k := &Keeper{agent: a, opts: opts, serverHistory: serverHistory{since: time.Now(), upSince: map[string]time.Time{}, doubted: map[string]bool{}}}
	k.untilInterrupt, k.interrupt = context.WithCancel(context.Background())
	return k
}

// Pack gives the agent the goal's tools, driver, command and widget.
func (k *Keeper) Pack() *agent.Pack {
	return &agent.Pack{
		Name:     "goal",
		Tools:    k.tools(),
		Commands: []agent.Command{k.command()},
		State:    k.state,
		Widgets:  func() []agent.Widget { return []agent.Widget{k.widget()} },
		Hooks: agent.Hooks{
			BeforeRun: k.beforeRun, BeforeStore: k.beforeStore, BeforeStep: k.beforeStep, AfterCall: k.afterCall, BeforeSettle: k.askForRound, AfterRun: k.afterRun,
			Rewound: func() { k.disturb(); k.warnOf(k.endLostAudit()) },
		},
		Inherited: agent.Hooks{AroundCall: k.aroundCall, SideEffect: k.disturb},
		Start:     func(context.Context) error { return errors.Join(k.endLostAudit(), k.hideWithdrawnRounds()) },
		Close:     k.checkAfterClosing,
	}
}

// LastPack judges a completed goal as a run ends. It goes after every pack that may still change the work then.
func (k *Keeper) LastPack() *agent.Pack {
	return &agent.Pack{
		Name:  "goal-check",
		Hooks: agent.Hooks{AfterStep: k.judgeBeforeStopping, BeforeSettle: k.judgeBeforeSettling, AfterRun: k.planLateCheck},
		Work:  k.lateCheckWork,
		Close: func() error { k.checkingLate.Wait(); return k.noteClosing() },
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
	k.given = true
	k.mu.Unlock()
	return k.replace(objective, check)
}

func (k *Keeper) replace(objective, check string) error {
	if agent.FindTool(k.agent.Tools(), updateTool) == nil {
		return errors.New("a goal cannot be completed while the update_goal tool is off; add it to --tools")
	}
	answersForOld := k.answersForGoal()
	k.mu.Lock()
	k.stake, k.issued = asked, nil
	k.mu.Unlock()
	_, err := k.create(objective, defaultRounds, func(g, old *goal) error {
		g.Check = check
		if g.retries(old) {
			g.Check = cmp.Or(check, old.Check)
		}
		keepsOld := g.retries(old) && (old.Check == "" || old.Check == g.Check)
		if answersForOld && old != nil && !old.proved() && !keepsOld {
			return api.NewError(api.CodeGoalUnmet, fmt.Errorf("no other goal was set, because %w", old.unmet()))
		}
		// A retry's auditor must see what the earlier tries changed, and the gaps found in them.
		if g.retries(old) {
			g.Replaces, g.Requested = old.firstID(), old.Requested
		}
		return nil
	})
	return err
}

// SetCheck changes the present goal's check; an empty one removes it.
func (k *Keeper) SetCheck(check string) error {
	_, err := k.change(func(g *goal) error {
		g.Check = check
		g.FinalCheckDue = g.Status == complete
		return nil
	})
	return err
}

// AnswerForGoal makes the goal a part of this process's verdict, even if the model never runs.
func (k *Keeper) AnswerForGoal() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stake = asked
}

// answersForGoal reports whether only /goal clear may take the goal out of this process's verdict.
// An unattended run's prompts were all written before anybody knew how the goal would end.
func (k *Keeper) answersForGoal() bool {
	k.mu.Lock()
	held := k.stake
	k.mu.Unlock()
	return held == asked && k.opts.Unattended()
}

// create stores a new goal, which fill completes from the one that it replaces, if there is one.
func (k *Keeper) create(given string, rounds int, fill func(g, old *goal) error) (*goal, error) {
	objective, err := k.expandObjective(given)
	if err != nil {
		return nil, err
	}
	id := fmt.Sprintf("goal-%s-%06x", strconv.FormatInt(time.Now().UnixMilli(), 36), rand.Uint32()>>8)
	return goals.Update(k.agent.Log(), func(old *goal) (*goal, error) {
		g := &goal{ID: id, Revision: 1, Objective: objective, Status: active, MaxRounds: rounds, Armed: true}
		if given := strings.TrimSpace(given); given != objective {
			g.Given = given
		}
		if err := fill(g, old); err != nil {
			return nil, err
		}
		return g, nil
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

// state leaves out the round, which each round's own message gives.
func (k *Keeper) state() string {
	g := k.current()
	if g == nil || g.Status == complete {
		return ""
	}
	state := fmt.Sprintf("The goal is %s.\nObjective: %s", g.Status, text.Clip(g.Objective, toldChars))
	if utf8.RuneCountInString(g.Objective) > toldChars {
		state += "\n(get_goal gives the rest of the objective.)"
	}
	if !g.driven() && g.Status != auditing {
		state += "\nNo rounds are started for it. If the user asks you to go on with it, call update_goal with action resume."
	}
	if g.Check != "" {
		state += "\nIt is complete only when this passes: " + g.Check
	}
	return state
}
