package subagent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const maxSchemaBytes = 64 << 10

// checkSchema accepts a schema or a JSON string that holds one.
func checkSchema(raw json.RawMessage) (json.RawMessage, error) {
	given := gjson.ParseBytes(raw)
	if given.Type == gjson.String {
		raw = json.RawMessage(given.Str)
	}
	switch {
	case given.Type == gjson.Null || len(raw) == 0:
		return nil, nil
	case len(raw) > maxSchemaBytes:
		return nil, fmt.Errorf("the output schema may have %d KiB at most", maxSchemaBytes>>10)
	case !json.Valid(raw) || !gjson.ParseBytes(raw).IsObject():
		return nil, errors.New("the output schema must be a JSON Schema object")
	}
	raw = json.RawMessage(gjson.GetBytes(raw, "@ugly").Raw)
	schema, _ := argumentsFor(raw)
	if _, err := agent.ResolveSchema(schema); err != nil {
		return nil, fmt.Errorf("the output schema cannot be used: %w", err)
	}
	return raw, nil
}

type freeResult struct {
	Result  json.RawMessage `json:"result,omitempty"`
	Summary string          `json:"summary,omitempty"`
	Verdict string          `json:"verdict,omitempty"`
	Gaps    json.RawMessage `json:"gaps,omitempty"`
}

// argumentsFor makes a tool's schema of an output schema. Arguments are always
// an object, so any other value is wrapped in one, as its "result".
func argumentsFor(output json.RawMessage) (schema json.RawMessage, wrapped bool) {
	kind := gjson.GetBytes(output, "type")
	switch {
	case output == nil:
		return agent.SchemaOf[freeResult](), false
	case kind.Str == "object":
		return output, false
	case !kind.Exists() && gjson.GetBytes(output, "properties").Exists():
		schema, _ = sjson.SetBytes(output, "type", "object") // a plain key in an object always sets
		return schema, false
	}
	schema = json.RawMessage(`{"type":"object","properties":{"result":` + string(output) + `},"required":["result"]}`)
	// References start from the root, which the wrapper now is.
	for _, key := range []string{"$defs", "definitions"} {
		if defs := gjson.GetBytes(output, key); defs.Exists() {
			schema, _ = sjson.SetRawBytes(schema, key, []byte(defs.Raw))
		}
	}
	return schema, true
}

// hasOtherCalls reports whether the reply being answered makes calls that differ. A result
// among them may be contradicted by another, or rest on a call whose outcome the model has not seen.
func hasOtherCalls(calls llm.Content) bool {
	return slices.ContainsFunc(calls, func(other llm.Block) bool {
		return other.Name != calls[0].Name || !bytes.Equal(other.Arguments, calls[0].Arguments)
	})
}

// isBlank reports whether arguments hold nothing but nulls and empty text.
func isBlank(args json.RawMessage) bool {
	return !slices.ContainsFunc(gjson.GetBytes(args, "@values").Array(), func(value gjson.Result) bool { return strings.TrimSpace(value.String()) != "" })
}

// refuseBlank asks again, boundedly, as for an empty reply.
func (c *child) refuseBlank() agent.Result {
	if c.reminders++; c.reminders <= maxResultReminders {
		return agent.ErrorResult(errors.New("the result was not recorded, because it is empty. Put your findings in result or summary"))
	}
	err := errors.New("its structured result was empty")
	c.stop(err)
	return endRunWith(err)
}

func endRunWith(err error) agent.Result {
	result := agent.ErrorResult(err)
	result.EndRun = true
	return result
}

func (c *child) structuredOutput() *agent.Tool {
	schema, wrapped := argumentsFor(c.record.OutputSchema)
	return &agent.Tool{
		Name: "structured_output", Description: "Give your final result as data. It works once and ends your work for good.",
		Schema: schema, Effect: agent.Harmless, Exposure: agent.ModelOnly, Sequential: true,
		Ignores:  []string{agent.AnyArgument}, // they are the result, and its schema says what it may hold
		Detached: c.record.Check != "",        // the check has a deadline of its own
		Run: func(ctx context.Context, call *agent.Call) (agent.Result, error) {
			if hasOtherCalls(c.agent.LastCalls()) {
				return agent.Result{}, errors.New("the result was not recorded, because this reply made other calls too. Give one result, as the only call of a reply")
			}
			if c.record.OutputSchema == nil && isBlank(call.Args) {
				return c.refuseBlank(), nil
			}
			if c.hasLiveChildren() {
				return agent.Result{}, errors.New("the result was not recorded, because it would stop your agents that still work. End your turn to wait for them, or stop them with interrupt_agent")
			}
			if reminder := c.remnants.reminder(); reminder != "" {
				return agent.Result{}, errors.New("the result was not recorded. " + reminder)
			}
			objection, err := c.family.tree.Objection(ctx, c.record.ID)
			if err != nil {
				c.stop(err)
				return endRunWith(err), nil
			}
			if objection != "" {
				return agent.Result{}, errors.New("the result was not recorded. " + objection)
			}
			data := gjson.GetBytes(call.Args, "@ugly")
			if wrapped {
				data = data.Get("result")
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.data != nil {
				return agent.Result{}, errors.New("the result was already given, and that one stands")
			}
			if len(c.agent.Queued()) > 0 {
				// A follow-up is read only once the run has ended.
				return endRunWith(errors.New("the result was not recorded, because a message has come meanwhile. Deal with that, and then give your whole result again")), nil
			}
			c.data, c.stopped = json.RawMessage(data.Raw), true
			result := agent.TextResult("Recorded.")
			result.EndRun = true
			return result, nil
		},
	}
}
