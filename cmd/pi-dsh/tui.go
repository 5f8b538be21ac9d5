package main

import (
	"context"

	"github.com/pi-dsh/pi-dsh/internal/cli"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

func runTUI(context.Context, *invocation, *cli.Line, []llm.Content) error {
	return usagef("this build has no TUI; use -p")
}
