package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/pflag"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

const pluginsUsage = "plugins list [--preset NAME] [--json] | plugins set PACK (enabled | disabled | KEY=VALUE)... [--json]"

func runPlugins(_ context.Context, in *invocation, args []string) error {
	var preset string
	var asJSON bool
	args, err := in.parseFlags(pluginsUsage, args, func(flags *pflag.FlagSet) {
		flags.StringVar(&preset, "preset", "", "the preset whose packs to list")
		flags.BoolVar(&asJSON, "json", false, "print JSON")
	})
	switch {
	case err != nil:
		return err
	case len(args) == 1 && args[0] == "list":
		return listPlugins(in, preset, asJSON)
	case len(args) < 3 || args[0] != "set":
		return usagef("use pi-dsh %s", pluginsUsage)
	}
	var saved *roster.Overrides
	if err := roster.ChangeOverrides(in.agentDir, func(o *roster.Overrides) error {
		saved = o
		for _, change := range args[2:] {
			if err := setPlugin(o, args[1], change); err != nil {
				return err
			}
		}
		return nil
	}); err != nil {
		return err
	}
	if asJSON {
		return in.printJSON(saved)
	}
	_, err = fmt.Fprintln(in.stdout, "Saved; it applies to sessions that start from now on.")
	return err
}

func setPlugin(o *roster.Overrides, pack, change string) error {
	key, value, assigns := strings.Cut(change, "=")
	switch {
	case assigns && (value == "" || json.Valid([]byte(value))):
		return o.SetValue(pack, key, json.RawMessage(value))
	case assigns:
		quoted, _ := json.Marshal(value) // a string always encodes
		return o.SetValue(pack, key, quoted)
	case change == "enabled" || change == "disabled":
		return o.SetEnabled(pack, change == "enabled")
	}
	return usagef("%q is not enabled, disabled or KEY=VALUE", change)
}

func listPlugins(in *invocation, preset string, asJSON bool) error {
	cfg, warnings, err := config.Load(in.agentDir)
	if in.warn(warnings...); err != nil {
		return err
	}
	overrides, err := roster.LoadOverrides(in.agentDir)
	if err != nil {
		return err
	}
	packs, err := overrides.List(cfg, preset)
	if err != nil {
		return err
	}
	if asJSON {
		return in.printJSON(packs)
	}
	table := tabwriter.NewWriter(in.stdout, 0, 0, 2, ' ', 0)
	for _, p := range packs {
		state := "disabled"
		if p.Core {
			state = "core"
		} else if p.Enabled {
			state = "enabled"
		}
		if len(p.Requires) > 0 {
			p.Description += " (needs " + strings.Join(p.Requires, ", ") + ")"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", p.Name, state, p.Description)
	}
	return table.Flush()
}
