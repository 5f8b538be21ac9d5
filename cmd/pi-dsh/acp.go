package main

import (
	"context"
	"os"
	"slices"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/frontend/acp"
)

const acpHelp = `Usage: pi-dsh acp [options]

Serves an editor over the Agent Client Protocol, version 1 or 2, on stdin and stdout.
The usual options, such as --model, --preset and --sandbox, apply to every session.
With --login it runs pi-dsh login instead, which is how an editor offers to sign in.
`

func runACP(ctx context.Context, in *invocation, args []string) error {
	if slices.Contains(args, acp.LoginFlag) {
		return runLogin(ctx, in, nil)
	}
	opts, err := in.parseServer("acp", acpHelp, args)
	if err != nil {
		return err
	}
	chosen := &opts.Session
	if chosen.Continue || chosen.Open+chosen.ID+chosen.Fork+chosen.Name != "" {
		return usagef("pi-dsh acp serves many sessions, which the editor chooses; leave out the flags that pick or name one")
	}
	// Sessions work in other folders, but a path in a flag was typed in this one.
	for _, values := range [][]string{opts.Extensions, opts.Context.Skills, opts.Context.Templates, opts.Context.AppendSystemPrompt} {
		for i, value := range values {
			values[i] = in.absoluteIfPath(value)
		}
	}
	opts.Context.SystemPrompt = in.absoluteIfPath(opts.Context.SystemPrompt)
	if chosen.Dir != "" {
		chosen.Dir = config.ResolvePath(chosen.Dir, in.workspace)
	}
	in.awaitClient("the Agent Client Protocol")
	return acp.Serve(ctx, acp.Options{Version: opts.Version, Store: editorSessions{opts}, Accounts: editorAccounts{in, opts.Model}}, in.stdin, in.stdout)
}

func (in *invocation) absoluteIfPath(value string) string {
	path := config.ResolvePath(value, in.workspace)
	if _, err := os.Stat(path); err != nil || value == "" {
		return value
	}
	return path
}
