package goal

import (
	"slices"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// Proof is what is on record about the latest goal. It is stored apart from the
// goal, which is written whole in every round.
type Proof struct {
	// Goal is the id that the goal began with. A goal that the model puts in its place keeps the proof.
	Goal string
	// Start is nil until the first message or step after the goal was set.
	Start *Start
	// Check is the last run of the user's check, or nil.
	Check *Check
	// Audits are all of the goal's audits, oldest first.
	Audits []Audit
	// Stale means that something which can change things has run since the last audit that accepted.
	Stale bool
}

// Start is the workspace as the goal found it.
type Start struct {
	Workspace
	At time.Time `json:"at"`
	// Rules are those that stood then. The model can rewrite them, so the auditor is told of any that are gone.
	Rules []string `json:"rules,omitempty"`
	// Late means that rounds had already run, under a version that kept no such record.
	Late bool `json:"late,omitempty"`
}

// Workspace identifies the files at one moment.
type Workspace struct {
	// Tree is empty if no checkpoint could be taken, and NoTree then says why.
	Tree   checkpoint.Tree `json:"tree,omitempty"`
	NoTree string          `json:"noTree,omitempty"`
	// Digests covers, by path, tests and check scripts that a checkpoint may lack.
	Digests map[string]string `json:"digests,omitempty"`
	// Helpers are the workspace's scripts that the check or a build tool's file may run, though their names do not show it.
	Helpers []string `json:"helpers,omitempty"`
}

// Check is one run of the user's check.
type Check struct {
	Command string `json:"command"`
	// ExitCode is nil if the command did not finish, and Error then says why.
	ExitCode *int   `json:"exitCode,omitempty"`
	Error    string `json:"error,omitempty"`
	// Output is the end of what it printed.
	Output string `json:"output"`
	// Tree is the workspace just before it ran.
	Tree checkpoint.Tree `json:"tree,omitempty"`
	At   time.Time       `json:"at"`
}

// Passed reports whether the check ran to its end with exit code 0.
func (c Check) Passed() bool { return c.ExitCode != nil && *c.ExitCode == 0 }

// Audit is how one audit ended.
type Audit struct {
	Accepted bool     `json:"accepted"`
	Gaps     []string `json:"gaps,omitempty"`
	Summary  string   `json:"summary,omitempty"`
	// Error says why the auditor gave no verdict.
	Error string `json:"error,omitempty"`
	// Workspace is what it judged, and Flagged the changed tests and check scripts that it was shown.
	Workspace
	Flagged []Change  `json:"flagged,omitempty"`
	At      time.Time `json:"at"`
}

// finding adds one thing to a goal's proof.
type finding struct {
	Goal  string `json:"goal"`
	Start *Start `json:"start,omitempty"`
	Check *Check `json:"check,omitempty"`
	Audit *Audit `json:"audit,omitempty"`
	Stale bool   `json:"stale,omitempty"`
}

var proofs = session.NewFold("pi-dsh/goal-proof", session.OnBranch, func(p Proof, f finding) Proof {
	if f.Goal != p.Goal {
		p = Proof{Goal: f.Goal}
	}
	switch {
	case f.Start != nil:
		p.Start = f.Start
	case f.Check != nil:
		p.Check = f.Check
	case f.Audit != nil:
		p.Audits = append(slices.Clip(p.Audits), *f.Audit)
		p.Stale = p.Stale && !f.Audit.Accepted
	case f.Stale:
		p.Stale = true
	}
	return p
})

// Proof returns the record of the present goal. It is empty if there is no goal, or nothing is known of it yet.
func (k *Keeper) Proof() Proof {
	g, proof := k.current(), proofs.Get(k.agent.Log())
	if g == nil || proof.Goal != g.firstID() {
		return Proof{}
	}
	return proof
}

// record adds to g's proof, unless the user has meanwhile put another goal in its place.
func (k *Keeper) record(g *goal, f finding) error {
	f.Goal = g.firstID()
	if now := k.current(); now == nil || now.firstID() != f.Goal {
		return nil
	}
	return proofs.Append(k.agent.Log(), f)
}
