package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/pi-dsh/pi-dsh/internal/cli"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/ui"
)

func runTUI(ctx context.Context, _ *invocation, line *cli.Line, prompts []llm.Content) error {
	// The TUI handles these itself: no signal may end the process before the terminal is restored.
	signal.Reset(os.Interrupt, syscall.SIGTERM)
	return ui.Run(ctx, ui.Options{App: line.Options, Messages: prompts, PickSession: line.Resume})
}
