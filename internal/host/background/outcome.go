package background

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/tools/goal"
	"github.com/pi-dsh/pi-dsh/tools/subagent"
)

const outcomeType = "pi-dsh/outcome"

// Outcome is how a run ended, kept for somebody who was not there.
type Outcome struct {
	// Code and Failure are empty for success.
	Code    api.Code `json:"code,omitempty"`
	Failure string   `json:"failure,omitempty"`
	// Notes are the last warnings and remarks, as print mode writes them to stderr.
	Notes []string `json:"notes,omitempty"`
}

// Err is the error that print mode would have ended with.
func (o Outcome) Err() error {
	if o.Code == "" {
		return nil
	}
	return api.NewError(o.Code, errors.New(o.Failure))
}

func (o Outcome) summary() string {
	return "The detached run has ended: " + cmp.Or(o.Failure, "done")
}

func (o Outcome) store(log *session.Log) error {
	record, err := session.CustomRecord(outcomeType, o)
	if err == nil {
		_, err = log.Append(record)
	}
	return errors.Join(err, log.Sync())
}

// LastOutcome returns the stored outcome, unless the conversation or a child has gone on since.
// A success holds only while the goal, which a command can change without a run, is proved.
func LastOutcome(log *session.Log) (_ Outcome, found bool) {
	outcome := lastWord[Outcome](log, outcomeType)
	if outcome == nil {
		return Outcome{}, false
	}
	if outcome.Code == "" && goal.Unproved(log) {
		return Outcome{Code: api.CodeGoalUnmet, Failure: "the goal has changed since the last run, and is not proved; a message goes on with it"}, true
	}
	if unsent := host.UnsentError(log); outcome.Code == "" && unsent != nil {
		return Outcome{Code: api.CodeUnsent, Failure: unsent.Error()}, true
	}
	return *outcome, true
}

// Successor returns the file of the session whose outcome stands for this one's after a handoff, or "".
// No other session can prove this one's goal.
func Successor(log *session.Log) string {
	handoff := lastWord[roster.Handoff](log, roster.HandoffType)
	if _, ended := LastOutcome(log); ended || handoff == nil || goal.Unproved(log) {
		return ""
	}
	return handoff.SessionFile
}

// lastWord returns the data of the newest entry of a type, or nil if the conversation or a child has gone on since.
func lastWord[T any](log *session.Log, customType string) *T {
	for e := log.Leaf(); e != nil && (!e.HasMessage() || e.Type == session.TypeCompaction); e = e.Parent {
		if subagent.PromisesReport(log, e) {
			break
		}
		if e.CustomType != customType {
			continue
		}
		line, err := log.Raw(e)
		if err != nil {
			break
		}
		data, err := session.Field[*T](line, "data")
		if err != nil {
			break
		}
		return data
	}
	return nil
}

// LastAnswer returns the text of the model's last reply, if the user has not spoken since.
func LastAnswer(log *session.Log) (string, error) {
	for e := log.Leaf(); e != nil && e.Role != api.RoleUser; e = e.Parent {
		if e.Role != api.RoleAssistant {
			continue
		}
		reply, err := log.Message(e)
		if err != nil || reply == nil {
			return "", err
		}
		return strings.TrimSuffix(reply.Content.Text(), "\n"), nil
	}
	return "", nil
}

// Account lists what print mode would have written to stderr: the notes, and the receipt of a goal that the run worked on.
func Account(log *session.Log, outcome Outcome) []string {
	// A receipt that is not among the notes was issued as the session closed, after the outcome was stored.
	for e := log.Leaf(); e != nil && e.CustomType != outcomeType; e = e.Parent {
		if receipt := goal.LastReceipt(log); e.CustomType == goal.ReceiptType && receipt != nil {
			return append(slices.Clone(outcome.Notes), receipt.String())
		}
	}
	return outcome.Notes
}
