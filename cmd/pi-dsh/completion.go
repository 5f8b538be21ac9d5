package main

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/cli"
	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/completion"
)

func runCompletion(ctx context.Context, in *invocation, args []string) error {
	usage := "completion " + strings.Join(completion.Shells(), "|")
	args, err := in.parseFlags(usage, args, func(*pflag.FlagSet) {})
	if err != nil {
		return err
	}
	var subcommands []completion.Command
	for _, c := range commands() {
		if c.summary != "" {
			subcommands = append(subcommands, completion.Command{Name: c.name, Summary: c.summary, Verbs: strings.Fields(c.verbs), Flags: c.flags(ctx)})
		}
	}
	script, known := completion.Script(strings.Join(args, " "), completion.Command{Flags: usualFlags()}, subcommands)
	if !known {
		return usagef("use pi-dsh %s", usage)
	}
	_, err = io.WriteString(in.stdout, script)
	return err
}

func usualFlags() (flags []completion.Flag) {
	for _, f := range cli.Flags() {
		if f.Help != "" {
			flags = append(flags, completion.Flag{Long: f.Long, Short: f.Short, Help: f.Help, Value: f.Value, Choices: f.Choices()})
		}
	}
	return flags
}

// flags asks the command for its help, and catches the flags that the help would list.
func (c command) flags(ctx context.Context) []completion.Flag {
	if c.agent {
		return usualFlags()
	}
	flags := slices.DeleteFunc(usualFlags(), func(f completion.Flag) bool { return f.Long != "help" && f.Long != "agent-dir" })
	_ = c.run(ctx, &invocation{onHelp: func(own *pflag.FlagSet) {
		own.VisitAll(func(f *pflag.Flag) {
			value, help := pflag.UnquoteUsage(f)
			flags = append(flags, completion.Flag{Long: f.Name, Short: f.Shorthand, Help: help, Value: value})
		})
	}}, []string{"--help"}) // always errHelped
	return flags
}
