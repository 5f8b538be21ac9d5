package main

import (
	"context"
	"fmt"
	"os"

	"github.com/charmbracelet/x/term"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/acp"
)

func runACP(ctx context.Context, in *invocation, args []string) error {
	line, err := in.parse(args)
	if err != nil {
		return err
	}
	opts := line.Options
	chosen := opts.Session
	switch {
	case line.Help:
		return writeHelp(in.stdout)
	case len(line.Messages)+len(line.Files) > 0, line.Print, line.JSON, line.ListModels, line.Export != "":
		return usagef("pi-dsh acp takes its prompts from the editor; leave out messages, -p, --mode, --export and --list-models")
	case line.Resume, chosen.Continue, chosen.Open+chosen.ID+chosen.Fork+chosen.Name != "", opts.Goal+opts.Check != "":
		return usagef("pi-dsh acp serves many sessions, which the editor chooses; leave out the flags that pick or name one, and set a goal with /goal")
	}
	// Sessions work in other folders, but a path in a flag was typed in this one.
	for _, paths := range [][]string{opts.Extensions, opts.Context.Skills, opts.Context.Templates} {
		for i, path := range paths {
			if resolved := config.ResolvePath(path, in.workspace); fileExists(resolved) {
				paths[i] = resolved
			}
		}
	}
	if chosen.Dir != "" {
		opts.Session.Dir = config.ResolvePath(chosen.Dir, in.workspace)
	}
	if term.IsTerminal(in.stdin.Fd()) {
		fmt.Fprintln(in.stderr, "Waiting for an editor to speak the Agent Client Protocol on stdin; Ctrl-D ends it.")
	}
	return acp.Serve(ctx, opts, in.stdin, in.stdout)
}

func fileExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
