package host

import (
	"context"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
)

const initPrompt = `Write AGENTS.md in this folder, for a coding agent that is new to the project. If it exists, keep what is still true and improve it in place.

First read the README, the build and CI files, any CLAUDE.md or editor rules, and enough code to be sure. Then give:
- the exact commands to set up, build, lint, run all tests and run one test;
- where things are, and how the main parts fit together;
- the conventions and traps that the code does not make obvious.

State only what you have checked, and leave out general advice. Keep it to about 50 lines, and change no other file.`

func (b builtins) draftInstructions(ctx context.Context, focus string) (none api.Reply, _ error) {
	if err := b.s.EnsureModel(); err != nil {
		return none, err
	}
	prompt := initPrompt
	if focus != "" {
		prompt += "\n\nAlso: " + focus
	}
	_, err := b.s.Submit(ctx, agent.Input{Content: api.Text(prompt), Literal: true, FollowUp: true})
	return noted("A new session reads AGENTS.md, and so does this one after /reload.", err)
}
