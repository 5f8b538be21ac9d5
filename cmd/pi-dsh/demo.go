package main

import (
	"context"
	"time"

	"github.com/charmbracelet/x/term"
	"github.com/spf13/pflag"

	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/demo"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/ui"
)

func runDemo(ctx context.Context, in *invocation, args []string) error {
	var fast bool
	args, err := in.parseFlags("demo [--fast]", args, func(flags *pflag.FlagSet) {
		flags.BoolVar(&fast, "fast", false, "do not slow the model down to reading speed")
	})
	switch {
	case err != nil:
		return err
	case len(args) > 0:
		return usagef("demo takes no arguments; for a prompt that starts with this word, put it in quotes")
	case !term.IsTerminal(in.stdin.Fd()) || !term.IsTerminal(in.stdout.Fd()):
		return usagef("demo shows the TUI, so it needs a terminal")
	}
	pace := 40 * time.Millisecond
	if fast {
		pace = 0
	}
	return demo.Run(pace, func(opts roster.Options) error {
		opts.Version = buildVersion()
		return runDemoTUI(ctx, opts, ui.Options{Throwaway: true})
	})
}

// runDemoTUI cannot detach, since the demo's model and folder end with it.
func runDemoTUI(ctx context.Context, opts roster.Options, screen ui.Options) error {
	leaveSignalsToTUI()
	opts.Mode = roster.ModeTUI
	h := host.New(opts)
	screen.Version, screen.Lend = opts.Version, h.Lend
	return ui.Run(ctx, h, screen)
}
