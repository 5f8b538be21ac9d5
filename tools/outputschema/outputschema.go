// Package outputschema is the pack that holds a run's final answer to a JSON Schema.
package outputschema

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const (
	maxSchemaBytes = 64 << 10
	maxCorrections = 3
	correctionType = "pi-dsh/output-schema"
)

// Schema is what an answer must fit.
type Schema struct {
	text     string
	resolved *jsonschema.Resolved
}

// Load reads a schema from a file.
func Load(path string) (*Schema, error) {
	data, err := config.ReadText(path)
	if err != nil {
		return nil, err
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, data); err != nil {
		return nil, fmt.Errorf("%s is not valid JSON: %w", path, err)
	}
	if compact.Len() > maxSchemaBytes {
		return nil, fmt.Errorf("%s is over %d KiB", path, maxSchemaBytes>>10)
	}
	resolved, err := agent.ResolveSchema(data)
	if err != nil {
		return nil, fmt.Errorf("%s is not a JSON Schema that can be used: %w", path, err)
	}
	parsed := resolved.Schema()
	if draft := parsed.Schema; draft != "" && !strings.Contains(draft, "draft-07/schema#") && !strings.HasSuffix(draft, "2020-12/schema") {
		return nil, fmt.Errorf("%s: $schema must be https://json-schema.org/draft/2020-12/schema or http://json-schema.org/draft-07/schema#, or be left out", path)
	}
	if parsed.Type == "" && gjson.GetBytes(data, "schema").IsObject() { // OpenAI's wrapping, which any answer would fit
		return nil, fmt.Errorf(`%s wraps a JSON Schema; keep only the value of its "schema" key`, path)
	}
	return &Schema{text: compact.String(), resolved: resolved}, nil
}

// Check returns an answer as one line of JSON, if it fits. Reasoning before it and a code fence around it are dropped.
func (s *Schema) Check(answer string) (string, error) {
	answer = agent.WithoutReasoning(answer)
	if inner, fenced := strings.CutSuffix(answer, "```"); fenced && strings.HasPrefix(inner, "```") {
		_, answer, _ = strings.Cut(inner, "\n")
	}
	var value any
	if err := json.Unmarshal([]byte(answer), &value); err != nil {
		return "", fmt.Errorf("the answer is not JSON alone: %w", err)
	}
	if key, repeated := llm.RepeatedKey([]byte(answer)); repeated {
		return "", fmt.Errorf("the answer has the key %q twice in one object", key)
	}
	if err := s.resolved.Validate(value); err != nil {
		return "", fmt.Errorf("the answer does not fit the output schema: %w", err)
	}
	var line bytes.Buffer
	err := json.Compact(&line, []byte(answer))
	return line.String(), err
}

// asksFor reports whether an answer fits and has only keys that the schema names. Any object, a leaked call too, fits one that requires nothing.
func (s *Schema) asksFor(answer string) bool {
	line, err := s.Check(answer)
	if err != nil {
		return false
	}
	for _, item := range gjson.Parse(line).Array() { // which takes a lone value as a list of one
		for _, key := range item.Get("@keys").Array() {
			if item.IsObject() && !strings.Contains(s.text, key.Raw) {
				return false
			}
		}
	}
	return true
}

// corrector sends back an answer that does not fit. It belongs to the loop's goroutine.
type corrector struct {
	schema *Schema
	fault  error // of the last answer, until the model has been told
	sent   int
}

// Pack tells the model of the schema, and gives it a few more tries at an answer that does not fit.
// Whoever prints the answer checks it again, since the tries may run out.
func Pack(schema *Schema) *agent.Pack {
	c := &corrector{schema: schema}
	return &agent.Pack{
		Name:     "output-schema",
		Guidance: "A program reads your final reply. It must be one JSON value and nothing else, valid against this JSON Schema:\n" + schema.text,
		IsAnswer: schema.asksFor,
		Hooks: agent.Hooks{
			BeforeRun:    func(context.Context, *agent.Run) error { c.fault, c.sent = nil, 0; return nil },
			BeforeSettle: c.beforeSettle, BeforeStep: c.beforeStep,
		},
	}
}

func (c *corrector) beforeSettle(_ context.Context, run *agent.Run) (bool, error) {
	// Awaited work will wake the model, so this reply is not the last.
	if run.Reply == nil || c.sent == maxCorrections || slices.ContainsFunc(run.Agent.Work(), func(w agent.Work) bool { return w.Awaited }) {
		return false, nil
	}
	_, c.fault = c.schema.Check(run.Reply.Content.Text())
	return c.fault != nil, nil
}

func (c *corrector) beforeStep(ctx context.Context, step *agent.Step) error {
	if c.fault == nil {
		return nil
	}
	told := fmt.Sprintf("That was refused: %v\nReply again with only the JSON value. The schema:\n%s", c.fault, c.schema.text)
	c.fault, c.sent = nil, c.sent+1
	return step.Store(ctx, llm.NewCustom(correctionType, told, false))
}
