package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/pflag"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

func runUpdate(ctx context.Context, in *invocation, args []string) error {
	var models bool
	args, err := in.parseFlags("update --models", args, func(flags *pflag.FlagSet) {
		flags.BoolVar(&models, "models", false, "download the newest models and prices")
	})
	if err != nil {
		return err
	}
	if !models || len(args) > 0 {
		return usagef("pi-dsh updates only its models: use pi-dsh update --models; to update pi-dsh or a package, install it again")
	}
	update, err := config.UpdateListing(ctx, http.DefaultClient, in.agentDir)
	if err != nil {
		return fmt.Errorf("the models are as they were: %w", err)
	}
	source := text.Inert(fmt.Sprintf("%s %s, of %s", update.Source.Package, update.Source.Version, update.Source.GeneratedAt.Format(time.DateOnly)))
	if !update.Changed {
		fmt.Fprintf(in.stdout, "The models are up to date (%s).\n", source)
		return nil
	}
	fmt.Fprintf(in.stdout, "Updated the models from %s: %d added, %d removed, %d repriced.\n", source, update.Added, update.Removed, update.Repriced)
	if update.LeftOut > 0 {
		fmt.Fprintf(in.stdout, "Left out %d at a new host or with a new protocol; a newer pi-dsh may have them.\n", update.LeftOut)
	}
	return nil
}
