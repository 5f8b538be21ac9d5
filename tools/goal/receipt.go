package goal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// maxReceiptFiles bounds the files that a receipt lists, beyond its tests and check scripts.
const maxReceiptFiles = 1000

// Receipt is the account of a goal that has ended. Only the audit's words come from a model.
type Receipt struct {
	Session   string `json:"session"`
	Goal      string `json:"goal"`
	Objective string `json:"objective"`
	// Outcome is "complete", "blocked", "paused" or "unfinished".
	Outcome string    `json:"outcome"`
	Reason  string    `json:"reason,omitempty"`
	Rounds  int       `json:"rounds"`
	At      time.Time `json:"at"`
	// Check is the last run of the check, and Audit the last audit. Each is nil if there was none.
	Check *Check `json:"check,omitempty"`
	Audit *Audit `json:"audit,omitempty"`
	// Files changed while the goal stood. FilesIncomplete says why some are not listed.
	Files           []Change `json:"files"`
	FilesIncomplete string   `json:"filesIncomplete,omitempty"`
	Spend           Spend    `json:"spend"`
	// WrittenTo is the file that got a copy.
	WrittenTo string `json:"writtenTo,omitempty"`
}

// Spend is what the session has cost, children included.
type Spend struct {
	Tokens int     `json:"tokens"`
	USD    float64 `json:"usd"`
}

// ReceiptType is the custom type of a receipt's entry.
const ReceiptType = "pi-dsh/receipt"

var receipts = session.NewSnapshot[*Receipt](ReceiptType, session.OnBranch)

// LastReceipt returns the newest receipt on a session's branch, or nil.
func LastReceipt(log *session.Log) *Receipt { return receipts.Get(log) }

// Complete reports whether the goal was met.
func (r *Receipt) Complete() bool { return r.Outcome == complete }

// StandingReceipt is [LastReceipt], unless the receipt does not account for the session's last goal, as after a kill.
// Both results are nil if the session has had no goal.
func StandingReceipt(log *session.Log) (*Receipt, error) {
	g, r, pursued := goals.Get(log), LastReceipt(log), proofs.Get(log).Goal
	switch {
	case g == nil && pursued != "" && (r == nil || r.Goal != pursued):
		return nil, fmt.Errorf("the last goal of session %s was cleared, and has no receipt", log.ID())
	case g == nil:
		return r, nil
	case r == nil, r.Goal != g.firstID(), r.Complete() && !g.proved():
		return nil, fmt.Errorf("the goal %q of session %s has no receipt, because its run has not ended, was killed, or is older than receipts", text.Clip(text.OneLine(g.Objective), 80), log.ID())
	}
	return r, nil
}

// MakeWayForReceipt removes an earlier receipt from file, which would pass for that of a run that is killed.
// Its session still holds it. A file with anything else in it stays until there is a receipt to write.
func MakeWayForReceipt(file string) error {
	if _, err := os.Stat(filepath.Dir(file)); err != nil {
		return fmt.Errorf("the receipt needs a folder that exists: %w", err)
	}
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	var earlier Receipt
	if data, err := os.ReadFile(file); err != nil || json.Unmarshal(data, &earlier) != nil || earlier.Session == "" || earlier.Goal == "" {
		return nil
	}
	target, err := filepath.EvalSymlinks(file) // a link is the user's, and the new receipt is written through it
	if err != nil {
		return err
	}
	return os.Remove(target)
}

// ReceiptPack issues a receipt whenever a goal ends, and copies it to file if that is not empty.
// In an unattended run that is at the very end, because the check runs once more before.
func (k *Keeper) ReceiptPack(file string) *agent.Pack {
	k.issuesReceipts, k.receiptFile = true, file
	return &agent.Pack{
		Name: "receipt",
		Hooks: agent.Hooks{AfterRun: func(_ *agent.Run, outcome agent.Outcome) {
			if !k.lateCheckFollows(outcome) {
				k.issueIfEnded()
			}
		}},
		Close: func() error {
			unmet := k.checkAfterClosing() // the goal's own pack closes too late for the receipt
			switch g := k.current(); {
			case g == nil && file != "":
				k.agent.Warn("no receipt was written to %s, because there is no goal", file)
			case g == nil:
			case file != "" && k.metEarlier(g):
				k.agent.Warn("no receipt was written to %s, because an earlier run met the session's goal, and this one has not proved it", file)
			case !k.isOver(g) && (file != "" || k.opts.Unattended() && k.wasPursued() || k.awaitedLateCheck()):
				return errors.Join(unmet, k.issueReceipt(g))
			}
			return unmet
		},
	}
}

func (k *Keeper) isReceiptFile(path string) bool {
	receipt, receiptErr := os.Stat(k.receiptFile)
	file, err := os.Stat(config.ResolvePath(path, k.agent.Workspace()))
	return receiptErr == nil && err == nil && os.SameFile(receipt, file)
}

func (k *Keeper) owesReceipt() bool { return k.receiptFile != "" && k.opts.Unattended() }

// answerForReceipt has a run that is to write a receipt answer for the goal, even one that an earlier run met.
func (k *Keeper) answerForReceipt() {
	g := k.current()
	if g == nil || !k.owesReceipt() {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.stake = max(k.stake, pursuing)
	if g.Status == complete && k.ownGoal != g.ID {
		k.ownGoal, k.confirmed = g.ID, nil
	}
}

// issueIfEnded is called when a run, or the late check that follows it, is over.
func (k *Keeper) issueIfEnded() {
	g := k.current()
	if !k.issuesReceipts || k.opts.Unattended() || g == nil || g.Status != complete && g.Status != blocked || k.isOver(g) {
		return
	}
	if last := LastReceipt(k.agent.Log()); last != nil && last.sameEnding(k.draftReceipt(g)) {
		return
	}
	if err := k.issueReceipt(g); err != nil {
		k.agent.Warn("%v", err)
	}
}

// metEarlier reports whether g was met by another process, and this one does not answer for it.
func (k *Keeper) metEarlier(g *goal) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return g.proved() && k.ownGoal != g.ID
}

// isOver reports whether g was met, and nothing that happens now is checked against it. A receipt could only repeat old proof.
func (k *Keeper) isOver(g *goal) bool {
	if !g.proved() {
		return false
	}
	last := LastReceipt(k.agent.Log())
	_, watched := k.watched(g)
	return k.metEarlier(g) || !k.opts.Unattended() && !watched && last != nil && last.Goal == g.firstID()
}

// WriteReceiptFile writes the copy that was asked for, if any, without waiting for the session to close.
func (k *Keeper) WriteReceiptFile() error {
	if g := k.current(); g != nil && k.receiptFile != "" && !k.isOver(g) {
		return k.issueReceipt(g)
	}
	return nil
}

// draftReceipt says how g stands, without the files and the spend.
func (k *Keeper) draftReceipt(g *goal) *Receipt {
	proof := k.Proof()
	r := &Receipt{Session: k.agent.Log().ID(), Goal: g.firstID(), Objective: g.Objective, Outcome: g.Status, Rounds: g.RoundsStarted, WrittenTo: k.receiptFile}
	// The record outlasts a check that the user has changed or dropped.
	if proof.Check != nil && secret.Mask(proof.Check.Command) == secret.Mask(g.Check) {
		r.Check = proof.Check
	}
	unconfirmed, _ := k.awaitingConfirmation()
	switch {
	case g.Status == active, g.Status == auditing:
		r.Outcome, r.Reason = "unfinished", g.why()
	case g.Status != complete:
		r.Reason = g.why()
	case proof.Stale, g.FinalCheckDue, k.exiting() && unconfirmed != nil:
		r.Outcome, r.Reason = "unfinished", "the run ended before the work's last check"
	}
	if len(proof.Audits) > 0 {
		r.Audit = &proof.Audits[len(proof.Audits)-1]
	}
	return r
}

func (k *Keeper) issueReceipt(g *goal) (err error) {
	log, file, r := k.agent.Log(), k.receiptFile, k.draftReceipt(g)
	k.mu.Lock()
	issued := k.issued
	k.mu.Unlock()
	if issued != nil && issued.sameEnding(r) {
		r = issued
	} else {
		usage := log.Usage()
		r.At, r.Spend = time.Now(), Spend{usage.Tokens(), usage.Cost.Total}
		k.listFiles(r, k.Proof().Start, g.Check)
		err = receipts.Append(log, r)
		k.agent.Inform("%s", r)
		if err != nil {
			return err
		}
		// Read back, because the log masks secrets.
		r = cmp.Or(LastReceipt(log), r)
		k.mu.Lock()
		k.issued = r
		k.mu.Unlock()
	}
	if file == "" {
		return nil
	}
	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = os.WriteFile(file, append(data, '\n'), 0o644)
	}
	if err != nil {
		return errors.Join(errors.New("the receipt is in the session, but its copy was not written"), err)
	}
	return nil
}

func (r *Receipt) sameEnding(other *Receipt) bool {
	checkedAt := func(r *Receipt) time.Time { return cmp.Or(r.Check, &Check{}).At }
	return r.Goal == other.Goal && r.Outcome == other.Outcome && r.Rounds == other.Rounds && checkedAt(r).Equal(checkedAt(other))
}

func (k *Keeper) listFiles(r *Receipt, start *Start, check string) {
	r.Files = []Change{}
	if start == nil {
		return
	}
	ctx := context.Background() // the run may have been stopped, and is accounted for all the same
	changes, err := k.changesBetween(ctx, start.Workspace, k.survey(ctx, check), check)
	if err != nil {
		r.FilesIncomplete = err.Error()
	}
	for _, c := range changes {
		if c.Role != checkpoint.NoRole || len(r.Files) < maxReceiptFiles {
			r.Files = append(r.Files, c)
		}
	}
	if left := len(changes) - len(r.Files); left > 0 {
		r.FilesIncomplete = fmt.Sprintf("%d more changed", left)
	}
}

// String is the summary that people are shown.
func (r *Receipt) String() string {
	lines := []string{fmt.Sprintf("Receipt: goal %s after %s, for %d tokens ($%.2f)", r.Outcome, text.Count(r.Rounds, "round"), r.Spend.Tokens, r.Spend.USD)}
	switch {
	case r.Check == nil:
		lines = append(lines, "check: none was run")
	case r.Check.ExitCode == nil:
		lines = append(lines, fmt.Sprintf("check: `%s` did not finish", text.Clip(text.OneLine(r.Check.Command), 80)))
	default:
		lines = append(lines, fmt.Sprintf("check: `%s` exited %d; pi-dsh verify runs it again", text.Clip(text.OneLine(r.Check.Command), 80), *r.Check.ExitCode))
	}
	if r.Audit != nil && r.Audit.Accepted {
		lines = append(lines, "audit: accepted")
	} else if r.Audit != nil {
		lines = append(lines, "audit: not accepted")
	}
	files := fmt.Sprintf("files: %d changed", len(r.Files))
	if marked := slices.DeleteFunc(slices.Clone(r.Files), func(c Change) bool { return c.Role == checkpoint.NoRole }); len(marked) > 0 {
		files += ", among them " + listChanges(marked, 3, ", ")
	}
	if r.FilesIncomplete != "" {
		files += " (" + r.FilesIncomplete + ")"
	}
	return strings.Join(append(lines, files), "\n  ")
}
