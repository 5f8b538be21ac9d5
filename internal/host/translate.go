package host

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/session"
)

// translate turns an event of the agent's, which points into its log and holds errors, into plain data.
func translate(from agent.Event) api.Event {
	e := api.Event{
		Type: from.Type, Text: from.Text, Message: agent.MaskMessage(from.Message), Messages: from.Results, Delta: from.Delta,
		Call: callOf(from.Call), Compaction: compactionOf(from.Compaction), Queue: queueOf(from.Queue),
		UICall: from.UICall, Fault: from.Fault,
	}
	if from.Entry != nil {
		e.Entry = entryOf(from.Entry)
	}
	if r := from.Result; r != nil {
		e.Result = &api.Result{Content: r.Content, Details: r.DetailsJSON(), IsError: r.IsError, Ran: r.Ran, Duration: r.Duration}
	}
	if r := from.Retry; r != nil {
		e.Retry = &api.Retry{Attempt: r.Attempt, MaxAttempts: r.MaxAttempts, Delay: r.Delay, Until: r.Until, Failure: messageOf(r.Err), Side: r.Side}
	}
	if from.Outcome != nil {
		e.Outcome = outcomeOf(*from.Outcome, from.Outcome.Err)
	}
	if from.Model != nil {
		e.Text = from.Model.Route()
	}
	return e
}

func messageOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// callOf replaces arguments that are not JSON, which could not be sent on.
func callOf(call *api.Call) *api.Call {
	if call == nil || json.Valid(call.Args) {
		return call
	}
	mended := *call
	mended.Args = json.RawMessage("{}")
	return &mended
}

func outcomeOf(run agent.Outcome, verdict error) *api.Outcome {
	outcome := &api.Outcome{Status: api.Completed, Reply: agent.MaskMessage(run.Reply), EarlierAnswer: agent.MaskMessage(run.EarlierAnswer), Failure: failure(verdict)}
	switch run.Status {
	case agent.Aborted:
		outcome.Status = api.Aborted
	case agent.Failed:
		outcome.Status = api.Failed
	}
	return outcome
}

func compactionOf(c *agent.Compaction) *api.Compaction {
	if c == nil {
		return nil
	}
	out := &api.Compaction{
		Reason: c.Reason, Summary: c.Summary, FirstKept: idOf(c.FirstKept), TokensBefore: c.TokensBefore, TokensAfter: c.TokensAfter,
		Usage: c.Usage, Details: c.Details, Aborted: c.Cancel || errors.Is(c.Err, context.Canceled),
	}
	if !out.Aborted {
		out.Failure = messageOf(c.Err)
	}
	return out
}

func queueOf(inputs []*agent.Input) (queue []api.Queued) {
	for _, input := range inputs {
		queued := api.Queued{Typed: input.Typed, Content: input.Content, FollowUp: input.FollowUp}
		if input.Message != nil {
			queued.Typed = input.Message.Content
		}
		queue = append(queue, queued)
	}
	return queue
}

func workOf(work []agent.Work) (all []api.Work) {
	for _, w := range work {
		all = append(all, api.Work{ID: w.ID, Label: w.Label, Awaited: w.Awaited, Outlives: w.Outlives, Routine: w.Routine})
	}
	return all
}

func idOf(e *session.Entry) string {
	if e == nil {
		return ""
	}
	return e.ID
}

func entryOf(e *session.Entry) *api.Entry {
	return &api.Entry{ID: e.ID, ParentID: idOf(e.Parent), Type: e.Type, CustomType: e.CustomType}
}
