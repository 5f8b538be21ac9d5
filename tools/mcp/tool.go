package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/llm/codec"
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

// localName is Pi's name for a tool or prompt, in which a hash ends one that is too long or not unique.
// uses counts the server's names by their identifier.
func (s *server) localName(name string, uses map[string]int) string {
	local := s.prefix() + identifier(name)
	if len(local) <= maxNameBytes && uses[identifier(name)] <= 1 {
		return local
	}
	sum := sha256.Sum256([]byte(s.Name + "\x00" + name))
	return fmt.Sprintf("%.*s_%x", maxNameBytes-9, local, sum[:4])
}

func (s *server) adapt(listed []*sdk.Tool) []*agent.Tool {
	uses := map[string]int{}
	for _, t := range listed {
		uses[identifier(t.Name)]++
	}
	var tools []*agent.Tool
	for _, t := range listed {
		tool := &agent.Tool{
			Name: s.localName(t.Name, uses), Schema: objectSchema(exactValue(t.Meta, t.InputSchema)), Exposure: s.exposure(t.Name), Foreign: true, Source: s.Name,
			Description: text.Head(cmp.Or(strings.TrimSpace(t.Description), t.Title, t.Name), maxDescriptionBytes),
			Run:         func(ctx context.Context, call *agent.Call) (agent.Result, error) { return s.call(ctx, call, t.Name) },
		}
		if t.Annotations != nil && t.Annotations.ReadOnlyHint {
			tool.Effect = agent.Harmless
		}
		tool.Exposure = s.shownAs(tool, len(listed))
		if tool.Exposure == agent.Direct && !declarable(tool) {
			tool.Exposure = agent.Undeclared
			s.client.warn("%s has a parameter whose name providers refuse, so only programs can call it", tool.Name)
		}
		tools = append(tools, tool)
	}
	return tools
}

// objectSchema gives a schema the form in which calls are validated, and adds what servers leave out.
func objectSchema(given any) json.RawMessage {
	encoded, _ := llm.Marshal(given) // it was just decoded
	schema := []byte(codec.StandardSchema(encoded))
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

func (s *server) call(ctx context.Context, call *agent.Call, name string) (agent.Result, error) {
	answer, err := request[*sdk.CallToolResult]{
		send: func(ctx context.Context, session *sdk.ClientSession, meta sdk.Meta) (*sdk.CallToolResult, error) {
			return session.CallTool(ctx, &sdk.CallToolParams{Meta: meta, Name: name, Arguments: call.Args})
		},
		progress: func(message string) { call.Progress(agent.TextResult(message)) },
	}.to(ctx, s)
	if err != nil {
		return agent.Result{}, err
	}
	shown, structured := content{server: s, agent: call.Agent}, exactValue(answer.Meta, answer.StructuredContent)
	for _, part := range answer.Content {
		shown.add(part)
	}
	if len(shown.lines) == 0 && structured != nil {
		encoded, _ := llm.Marshal(structured) // it was just decoded
		shown.lines = []string{string(encoded)}
	}
	result := agent.Result{Content: shown.blocks("(no text)"), Value: structured}
	if answer.IsError {
		result = agent.ErrorResult(errors.New(cmp.Or(shown.text(), "the MCP server "+s.Name+" reported a failure and gave no reason")))
		result.Content = append(result.Content, shown.pictures...)
	}
	result.Details = details{s.Name, name}
	return result, nil
}
