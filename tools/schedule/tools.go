package schedule

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/schedule"
)

// The schemas leave the selectors' insides to the engine, whose refusals have codes.
type selectorSchema struct {
	At     any     `json:"at,omitempty" schema:"{\"type\":[\"string\",\"object\"]}"`
	Every  float64 `json:"every_seconds,omitempty"`
	Daily  any     `json:"daily,omitempty" schema:"{\"type\":\"object\"}"`
	Weekly any     `json:"weekly,omitempty" schema:"{\"type\":\"object\"}"`
	Cron   any     `json:"cron,omitempty" schema:"{\"type\":\"object\"}"`
}

type createSchema struct {
	Prompt string  `json:"prompt"`
	Title  string  `json:"title"`
	After  float64 `json:"after_seconds,omitempty"`
	selectorSchema
}

type updateSchema struct {
	ID     string `json:"id"`
	Title  string `json:"title,omitempty"`
	Prompt string `json:"prompt,omitempty"`
	selectorSchema
}

type listArgs struct {
	Clock bool `json:"clock,omitempty"`
}

type deleteArgs struct {
	ID string `json:"id"`
}

// record is a reminder as the model sees it.
type record struct {
	ID     string `json:"id"`
	Title  string `json:"title"`
	Prompt string `json:"prompt"`
	schedule.Rule
	ScheduledAt  schedule.Instant `json:"scheduledAt"`
	State        string           `json:"state"`
	DeliveryMode string           `json:"deliveryMode"`
	Note         string           `json:"note,omitempty"`

	gist string
}

func (k *Keeper) recordOf(r schedule.Reminder) record {
	state := r.State(time.Now())
	return record{
		ID: r.ID, Title: r.Title, Prompt: r.Prompt, Rule: r.Rule, ScheduledAt: r.ScheduledAt, State: state, DeliveryMode: "host",
		gist: when(state, r.ScheduledAt, r.Rule, k.zone),
	}
}

// resultDetails has what a person is shown in place of the JSON.
type resultDetails struct {
	Gist string `json:"gist"`
}

type changeResult struct {
	ID      string        `json:"id"`
	Updated *bool         `json:"updated,omitempty"`
	Deleted *bool         `json:"deleted,omitempty"`
	Code    schedule.Code `json:"code,omitempty"`
}

type listWithClock struct {
	Now       string   `json:"now"`
	TimeZone  string   `json:"timeZone"`
	Reminders []record `json:"reminders"`
}

func (k *Keeper) tools() []*agent.Tool {
	return []*agent.Tool{
		jsonTool[createSchema]("schedule_create", "Have prompt sent to you later. Give one of: after_seconds; at (RFC 3339, or {date,time,time_zone}); every_seconds (60+); "+
			"daily {time,time_zone}; weekly {time,time_zone,weekdays:[1=Mon..7]}; cron {expression (5 numeric fields),time_zone}. date is YYYY-MM-DD, time is HH:mm:ss, time_zone is an IANA name. The user's zone is "+k.zone.String()+".", agent.Unknown, k.create),
		jsonTool[listArgs]("schedule_list", "List active reminders. clock adds the current time.", agent.Harmless, k.list),
		jsonTool[updateSchema]("schedule_update", "Change a reminder; give only what changes. Times are as in schedule_create, but without after_seconds.", agent.Unknown, k.change),
		jsonTool[deleteArgs]("schedule_delete", "Delete a reminder.", agent.Unknown, k.delete),
	}
}

// jsonTool makes a tool whose results, and errors, are JSON.
func jsonTool[Schema, In any](name, description string, effect agent.Effect, run func(In) (any, error)) *agent.Tool {
	return &agent.Tool{Name: name, Description: description, Effect: effect, Schema: agent.SchemaOf[Schema](), Sequential: true,
		Ignores: []string{agent.AnyArgument}, // the decoder refuses them, with a code
		Run: func(_ context.Context, call *agent.Call) (agent.Result, error) {
			var in In
			var value any
			decoder := json.NewDecoder(bytes.NewReader(call.Args))
			decoder.DisallowUnknownFields()
			err := decoder.Decode(&in)
			if err != nil {
				err = &schedule.Error{Code: schedule.InvalidSelector, Message: err.Error()}
			} else {
				value, err = run(in)
			}
			result := agent.Result{Value: value, IsError: err != nil}
			if err != nil {
				result.Value, result.Details = &schedule.Error{Code: codeOf(err), Message: err.Error()}, resultDetails{err.Error()}
			} else if made, isRecord := value.(record); isRecord {
				result.Details = resultDetails{made.gist}
			}
			encoded, err := llm.Marshal(result.Value)
			result.Content = llm.Text(string(encoded))
			return result, err
		}}
}

func codeOf(err error) schedule.Code {
	if refusal, ok := errors.AsType[*schedule.Error](err); ok {
		return refusal.Code
	}
	return schedule.Internal
}

func (k *Keeper) create(draft schedule.Draft) (any, error) {
	// The reminder is a promise, so the session that will get it must be on disk first.
	if err := k.agent.Log().Persist(); err != nil {
		return nil, err
	}
	var made schedule.Reminder
	if _, err := k.update(func(b *schedule.Book) (err error) {
		made, err = b.Create(draft, k.opts.Grant(), time.Now())
		return err
	}); err != nil {
		return nil, err
	}
	result := k.recordOf(made)
	switch {
	case k.agent.Log().Path() == "":
		result.Note = "This session is not saved, so the reminder ends with it."
	case !schedule.Hosted(filepath.Dir(k.opts.Store.Path)):
		result.Note = "No reminder host is running, so while this session is closed the reminder waits for it. Start one with: pi-dsh schedule run"
	}
	if result.Note != "" && !k.cautioned.Swap(true) {
		k.agent.Inform("%s", result.Note)
	}
	return result, nil
}

func (k *Keeper) list(in listArgs) (any, error) {
	book, err := k.opts.Store.Read()
	if err != nil {
		return nil, err
	}
	records := []record{}
	for _, r := range book.Active() {
		records = append(records, k.recordOf(r))
	}
	if in.Clock {
		return listWithClock{time.Now().In(k.zone).Format(time.RFC3339 + " Monday"), k.zone.String(), records}, nil
	}
	return records, nil
}

type changeArgs struct {
	ID string `json:"id"`
	schedule.Draft
}

func (k *Keeper) change(in changeArgs) (any, error) {
	var changed schedule.Reminder
	_, err := k.update(func(b *schedule.Book) (err error) {
		changed, err = b.Change(in.ID, in.Draft, k.opts.Grant(), time.Now())
		return err
	})
	if code := codeOf(err); code == schedule.NotFound || code == schedule.Ended {
		return changeResult{ID: in.ID, Updated: new(false), Code: code}, nil
	}
	return k.recordOf(changed), err
}

func (k *Keeper) delete(in deleteArgs) (any, error) {
	err := k.remove(in.ID)
	if codeOf(err) == schedule.NotFound {
		return changeResult{ID: in.ID, Deleted: new(false), Code: schedule.NotFound}, nil
	}
	return changeResult{ID: in.ID, Deleted: new(true)}, err
}

func (k *Keeper) remove(id string) error {
	_, err := k.update(func(b *schedule.Book) error { return b.Delete(id) })
	return err
}
