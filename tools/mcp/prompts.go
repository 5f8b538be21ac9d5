package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

const completionPatience = 2 * time.Second

// promptWord matches one argument: an optional name=, then a quoted or plain value.
var promptWord = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:([\w.-]+)=)?(?:"([^"]*)"(?:\s|$)|'([^']*)'(?:\s|$)|(\S+))`)
})

// prompt is a server's prompt, which the user sends by typing /command.
type prompt struct {
	*sdk.Prompt
	command string
}

func (s *server) adaptPrompts(listed []*sdk.Prompt) (prompts []prompt) {
	uses := map[string]int{}
	for _, p := range listed {
		uses[identifier(p.Name)]++
	}
	for _, p := range listed {
		own := *p // the SDK may hand the same one out again
		own.Arguments = slices.DeleteFunc(slices.Clone(p.Arguments), func(a *sdk.PromptArgument) bool { return a == nil })
		prompts = append(prompts, prompt{&own, s.localName(p.Name, uses)})
	}
	return prompts
}

// promptCommands are listed like templates. [Client.expandPrompt] fills them in when they are sent.
func (s *server) promptCommands() (commands []agent.Command) {
	for _, p := range s.now().prompts {
		command := agent.Command{Name: p.command, Description: text.Clip(text.OneLine(cmp.Or(p.Description, p.Title, p.Name)), 200), Usage: p.usage()}
		if len(p.Arguments) > 0 {
			command.Complete = func(typed string) []api.Completion { return s.completePrompt(p, typed) }
		}
		commands = append(commands, command)
	}
	return commands
}

func (p prompt) usage() string {
	var words []string
	for _, a := range p.Arguments {
		if a.Required {
			words = append(words, "<"+a.Name+">")
		} else {
			words = append(words, "["+a.Name+"]")
		}
	}
	return text.OneLine(strings.Join(words, " "))
}

// arguments takes values by name=value or in order. The last argument gets all the words that are left.
func (p prompt) arguments(typed string) (map[string]string, error) {
	values := map[string]string{}
	var unnamed [][2]int
	var plain []string
	for _, at := range promptWord().FindAllStringSubmatchIndex(typed, -1) {
		group := func(n int) string { return typed[max(at[2*n], 0):max(at[2*n+1], 0)] }
		name, value := group(1), group(2)+group(3)+group(4)
		if slices.ContainsFunc(p.Arguments, func(a *sdk.PromptArgument) bool { return a.Name == name }) && name != "" {
			values[name] = value
			continue
		}
		if name != "" {
			value = strings.TrimSpace(group(0))
		}
		unnamed, plain = append(unnamed, [2]int{at[0], at[1]}), append(plain, value)
	}
	open := slices.DeleteFunc(slices.Clone(p.Arguments), func(a *sdk.PromptArgument) bool { _, given := values[a.Name]; return given })
	if len(open) == 0 && len(plain) > 0 {
		return nil, fmt.Errorf("%q has no place; use %s", plain[0], strings.TrimSpace("/"+p.command+" "+p.usage()))
	}
	for i, a := range open[:min(len(open), len(plain))] {
		values[a.Name] = plain[i]
	}
	if last := len(open) - 1; len(plain) > len(open) {
		values[open[last].Name] = asTyped(typed, unnamed[last:])
	}
	return values, nil
}

// asTyped joins pieces of a line, with the white space that followed each.
func asTyped(line string, pieces [][2]int) string {
	var joined strings.Builder
	for _, piece := range pieces {
		after := line[piece[1]:]
		joined.WriteString(line[piece[0] : piece[1]+len(after)-len(strings.TrimLeft(after, " \t\r\n"))])
	}
	return strings.TrimSpace(joined.String())
}

// expandPrompt replaces a typed /mcp__server__prompt with what the server makes of it.
func (c *Client) expandPrompt(ctx context.Context, input *agent.Input) error {
	word, typed := agent.CutWord(input.Content.Text())
	name, slashed := strings.CutPrefix(word, "/")
	if input.Literal || input.Source == agent.FromAgent || !slashed {
		return nil
	}
	var missing error
	for _, s := range c.list() {
		if !strings.HasPrefix(name, s.prefix()) {
			continue
		}
		now := s.await(ctx)
		at := slices.IndexFunc(now.prompts, func(p prompt) bool { return p.command == identifier(name) })
		if at < 0 {
			missing = fmt.Errorf("the MCP server %s (%s) has no prompt /%s; /mcp %[1]s lists its prompts", s.Name, now, name)
			continue
		}
		expanded, err := s.getPrompt(ctx, now.prompts[at], typed)
		if err == nil {
			input.Content = append(expanded, input.Content.Only(llm.BlockImage)...)
			input.Literal, input.Attached = true, true
		}
		return err
	}
	return missing
}

func (s *server) getPrompt(ctx context.Context, p prompt, typed string) (llm.Content, error) {
	values, err := p.arguments(typed)
	if err != nil {
		return nil, api.UsageError{Err: err}
	}
	for _, a := range p.Arguments {
		if _, given := values[a.Name]; given || !a.Required {
			continue
		}
		answer, err := s.client.agent.Ask(ctx, api.Question{Kind: api.Line, Title: cmp.Or(a.Title, a.Name), Detail: a.Description})
		if err != nil && !errors.Is(err, agent.ErrNobodyToAsk) {
			return nil, err
		}
		if !answer.OK {
			return nil, api.UsageError{Err: fmt.Errorf("%s is missing; use /%s %s", a.Name, p.command, p.usage())}
		}
		values[a.Name] = answer.Text
	}
	got, err := request[*sdk.GetPromptResult]{readOnly: true, send: func(ctx context.Context, session *sdk.ClientSession, meta sdk.Meta) (*sdk.GetPromptResult, error) {
		return session.GetPrompt(ctx, &sdk.GetPromptParams{Meta: meta, Name: p.Name, Arguments: values})
	}}.to(ctx, s)
	if err != nil {
		return nil, err
	}
	// All of it goes in one message of the user's, so a prompt that is a dialogue says who speaks.
	messages := slices.DeleteFunc(got.Messages, func(m *sdk.PromptMessage) bool { return m == nil })
	dialogue := slices.ContainsFunc(messages, func(m *sdk.PromptMessage) bool { return m.Role != "user" })
	shown := content{server: s, agent: s.client.agent}
	for _, message := range messages {
		if dialogue {
			shown.lines = append(shown.lines, "["+string(message.Role)+"]")
		}
		shown.add(message.Content)
	}
	if strings.TrimSpace(shown.text()) == "" && shown.pictures == nil {
		return nil, fmt.Errorf("the MCP server %s gave an empty prompt for /%s", s.Name, p.command)
	}
	return shown.blocks("(see the image)"), nil
}

// completePrompt asks the server for the values that could end what is typed.
func (s *server) completePrompt(p prompt, typed string) (found []api.Completion) {
	now := s.now()
	if now.phase != connected || now.link.session.InitializeResult().Capabilities.Completions == nil {
		return nil
	}
	head := typed[:strings.LastIndexAny(typed, " =")+1]
	const cursor = "\x00"
	values, _ := p.arguments(head + cursor) // too many words have no completion
	for name, value := range values {
		if value != cursor {
			continue
		}
		delete(values, name)
		ctx, cancel := context.WithTimeout(s.client.life, completionPatience)
		defer cancel()
		offered, err := now.link.session.Complete(ctx, &sdk.CompleteParams{
			Ref:      &sdk.CompleteReference{Type: "ref/prompt", Name: p.Name},
			Argument: sdk.CompleteParamsArgument{Name: name, Value: typed[len(head):]}, Context: &sdk.CompleteContext{Arguments: values},
		})
		if err != nil {
			return nil
		}
		for _, value := range offered.Completion.Values {
			if strings.Contains(value, " ") {
				value = `"` + value + `"`
			}
			found = append(found, api.Completion{Value: head + value, Description: name})
		}
	}
	return found
}
