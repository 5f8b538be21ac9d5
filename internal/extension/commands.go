package extension

import (
	"context"
	"fmt"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
)

type commandRequest struct {
	Name string `json:"name"`
	Args string `json:"args"`
}

func (b *Binding) commands() []agent.Command {
	var commands []agent.Command
	for _, info := range b.registry().Commands {
		if b.isBuiltInCommand(info.Name) {
			b.host.warnOnce("the command /%s of the extension %s replaces the built-in one", info.Name, info.Extension)
		}
		command := agent.Command{Name: info.Name, Description: info.Description, Foreign: true, Origin: info.Origin}
		command.Run = func(ctx context.Context, args string) (string, error) {
			b.loops.reset()
			return "", b.runCommand(ctx, info, args)
		}
		if info.Completes {
			command.Complete = func(args string) (with []api.Completion) {
				ctx, cancel := context.WithTimeout(b.ctx, paintLimit)
				defer cancel()
				_ = b.node.call(ctx, "completeCommand", commandRequest{info.Name, args}, &with) // then there is nothing to suggest
				return with
			}
		}
		commands = append(commands, command)
	}
	return commands
}

func (b *Binding) runCommand(ctx context.Context, info commandInfo, args string) error {
	defer b.host.keep()()
	defer b.agent.NoteSideEffect()
	b.publishTerms()
	if err := b.node.call(ctx, "command", commandRequest{info.Name, args}, nil); err != nil {
		return fmt.Errorf("/%s of the extension %s: %w", info.Name, info.Extension, err)
	}
	return nil
}

// findCommand returns the extension's command that a message calls, if it calls one.
func (b *Binding) findCommand(message string) (_ commandInfo, args string, found bool) {
	command, args, found := b.agent.FindCommand(message)
	commands := b.registry().Commands
	i := slices.IndexFunc(commands, func(c commandInfo) bool { return found && c.Name == command.Name })
	if i < 0 {
		return commandInfo{}, "", false
	}
	return commands[i], args, true
}

func (b *Binding) isBuiltInCommand(name string) bool {
	return slices.ContainsFunc(b.agent.Packs(), func(p *agent.Pack) bool {
		return p.Name != packName && slices.ContainsFunc(p.Commands, func(c agent.Command) bool { return c.Name == name && c.Run != nil })
	})
}

// HasCommand reports whether an extension has registered a slash command.
func (h *Host) HasCommand(name string) bool {
	return slices.ContainsFunc(h.registry.Load().Commands, func(c commandInfo) bool { return c.Name == name })
}
