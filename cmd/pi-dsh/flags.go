package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/pflag"
)

// errHelped ends a subcommand that has only been asked for its help or the version.
var errHelped = errors.New("help was shown")

// parseFlags reads a subcommand's own flags and returns its other arguments.
func (in *invocation) parseFlags(usage string, args []string, define func(*pflag.FlagSet)) ([]string, error) {
	flags := pflag.NewFlagSet(usage, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	define(flags)
	switch err := flags.Parse(args); {
	case errors.Is(err, pflag.ErrHelp) && in.onHelp != nil:
		in.onHelp(flags)
		return nil, errHelped
	case errors.Is(err, pflag.ErrHelp):
		fmt.Fprintf(in.stdout, "Usage: pi-dsh %s\n%s", usage, flags.FlagUsages())
		return nil, errHelped
	case err != nil:
		return nil, usagef("%v; use pi-dsh %s", err, usage)
	}
	return flags.Args(), nil
}

func (in *invocation) printJSON(value any) error {
	encoder := json.NewEncoder(in.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
