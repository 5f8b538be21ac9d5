package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
	"github.com/pi-dsh/pi-dsh/internal/llm/images"
)

const (
	// maxNameBytes is the most that providers take for the name of a tool or a parameter.
	maxNameBytes        = 64
	maxDescriptionBytes = 16 << 10
)

// identifier replaces all but letters, digits and _.
func identifier(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, name)
}

// fits matches a name against a pattern in which * stands for anything.
func fits(pattern, name string) bool {
	matched, _ := regexp.MatchString("(?s)^"+strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")+"$", name) // quoting made it valid
	return matched
}

// adapt gives a server's tools Pi's names, in which a hash ends any that is too long or not unique.
func (s *server) adapt(listed []*sdk.Tool) []*agent.Tool {
	listed = slices.DeleteFunc(listed, func(t *sdk.Tool) bool { return t == nil })
	uses := map[string]int{}
	for _, t := range listed {
		uses[identifier(t.Name)]++
	}
	var tools []*agent.Tool
	for _, t := range listed {
		tool := &agent.Tool{
			Name: s.prefix() + identifier(t.Name), Schema: objectSchema(exactValue(t.Meta, t.InputSchema)), Exposure: s.exposure(t.Name), Foreign: true,
			Description: text.Head(cmp.Or(strings.TrimSpace(t.Description), t.Title, t.Name), maxDescriptionBytes),
			Run:         func(ctx context.Context, call *agent.Call) (agent.Result, error) { return s.call(ctx, call, t.Name) },
		}
		if len(tool.Name) > maxNameBytes || uses[identifier(t.Name)] > 1 {
			sum := sha256.Sum256([]byte(s.Name + "\x00" + t.Name))
			tool.Name = fmt.Sprintf("%.*s_%x", maxNameBytes-9, tool.Name, sum[:4])
		}
		if t.Annotations != nil && t.Annotations.ReadOnlyHint {
			tool.Effect = agent.Harmless
		}
		if tool.Exposure == agent.Direct && !declarable(tool) {
			tool.Exposure = agent.Undeclared
			s.client.agent.Warn("%s has a parameter whose name providers refuse, so only programs can call it", tool.Name)
		}
		tools = append(tools, tool)
	}
	return tools
}

// objectSchema adds what providers demand of a schema and servers leave out.
func objectSchema(given any) json.RawMessage {
	schema, err := llm.Marshal(given)
	if err != nil || !gjson.ParseBytes(schema).IsObject() {
		schema = []byte("{}")
	}
	schema, _ = sjson.SetBytes(schema, "type", "object") // plain keys of an object can always be set
	if !gjson.GetBytes(schema, "properties").IsObject() {
		schema, _ = sjson.SetRawBytes(schema, "properties", []byte("{}"))
	}
	return schema
}

// declarable is false for a tool whose declaration would make a provider refuse every request.
func declarable(t *agent.Tool) bool {
	for name := range gjson.GetBytes(codec.Schema(&llm.ToolSpec{Parameters: t.Schema}), "properties").ForEach {
		plain := strings.NewReplacer(".", "_", "-", "_").Replace(name.Str)
		if plain == "" || len(plain) > maxNameBytes || plain != identifier(plain) {
			return false
		}
	}
	return true
}

// details are what front ends are told of a call.
type details struct {
	Server string `json:"server"`
	Tool   string `json:"tool"`
}

// call is never repeated, since the server may have acted on it.
func (s *server) call(ctx context.Context, call *agent.Call, name string) (agent.Result, error) {
	l, err := s.ready(ctx)
	if err != nil {
		return agent.Result{}, err
	}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	params, token := &sdk.CallToolParams{Name: name, Arguments: call.Args, Meta: sdk.Meta{}}, rand.Text()
	params.SetProgressToken(token)
	progress := make(chan string, 1)
	l.progress.Store(token, func(message string) {
		select {
		case progress <- message:
		default:
		}
	})
	defer l.progress.Delete(token)

	// Writing to a server that has stopped reading heeds no context, and ends only with the wire.
	var answer *sdk.CallToolResult
	answered := make(chan error, 1)
	s.client.calls.Go(func() {
		var err error
		answer, err = l.session.CallTool(asking, params)
		answered <- err
	})
	for silence := time.NewTimer(s.timeout()); ; silence.Reset(s.timeout()) {
		select {
		case message := <-progress:
			if message != "" {
				call.Progress(agent.TextResult(message))
			}
		case <-ctx.Done():
			return agent.Result{}, ctx.Err()
		case <-silence.C:
			return agent.Result{}, fmt.Errorf("the call to the MCP server %s may or may not have taken effect: %w", s.Name, s.errSilent())
		case err := <-answered:
			if err != nil {
				return agent.Result{}, fmt.Errorf("the call to the MCP server %s failed: %w", s.Name, l.explain(ctx, err))
			}
			return resultOf(answer, details{s.Name, name}), nil
		}
	}
}

func resultOf(answer *sdk.CallToolResult, from details) agent.Result {
	structured := exactValue(answer.Meta, answer.StructuredContent)
	var lines []string
	var pictures llm.Content
	attach := func(what string, data []byte) {
		if picture, err := images.Prepare(data); err == nil {
			pictures = append(pictures, picture.Block)
		} else {
			lines = append(lines, fmt.Sprintf("[%s of %d bytes, which cannot be shown: %v]", what, len(data), err))
		}
	}
	for _, part := range answer.Content {
		switch part := part.(type) {
		case *sdk.TextContent:
			lines = append(lines, part.Text)
		case *sdk.ImageContent:
			attach("an image", part.Data)
		case *sdk.AudioContent:
			attach("audio", part.Data)
		case *sdk.ResourceLink:
			lines = append(lines, fmt.Sprintf("[resource %s: %s]", part.Name, part.URI))
		case *sdk.EmbeddedResource:
			if r := part.Resource; r != nil && r.Blob != nil {
				attach("the resource "+r.URI, r.Blob)
			} else if r != nil {
				lines = append(lines, r.Text)
			}
		}
	}
	if len(lines) == 0 && structured != nil {
		encoded, _ := llm.Marshal(structured) // it was just decoded
		lines = append(lines, string(encoded))
	}
	said := strings.Join(lines, "\n")
	result := agent.Result{Content: llm.Text(cmp.Or(said, "(no text)")), Value: structured}
	if answer.IsError {
		result = agent.ErrorResult(fmt.Errorf("%s", cmp.Or(said, "the MCP server "+from.Server+" reported a failure and gave no reason")))
	}
	result.Content, result.Details = append(result.Content, pictures...), from
	return result
}
