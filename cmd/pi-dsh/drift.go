package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/drift"
	"github.com/pi-dsh/pi-dsh/config"
)

func runDrift(ctx context.Context, in *invocation, args []string) error {
	const usage = "drift PATH [--update-pin] [--manifest FILE]"
	var manifest string
	var updatePin bool
	args, err := in.parseFlags(usage, args, func(flags *pflag.FlagSet) {
		flags.StringVar(&manifest, "manifest", "dsh-compat.json", "the `FILE` to check")
		flags.BoolVar(&updatePin, "update-pin", false, "pin the checkout's HEAD")
	})
	if err != nil {
		return err
	}
	if len(args) != 1 {
		return usagef("name one checkout of DeepSeek Harness: pi-dsh %s", usage)
	}
	return drift.Check(ctx, config.ResolvePath(manifest, in.workspace), config.ResolvePath(args[0], in.workspace), updatePin, in.stdout)
}
