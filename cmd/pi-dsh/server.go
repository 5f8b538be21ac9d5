package main

import (
	"cmp"
	"fmt"

	"github.com/charmbracelet/x/term"

	"github.com/pi-dsh/pi-dsh/internal/roster"
)

// parseServer reads the usual flags for a subcommand whose work comes from a client on stdin.
func (in *invocation) parseServer(name, help string, args []string) (roster.Options, error) {
	line, err := in.parse(args)
	switch {
	case err != nil:
	case line.Help:
		_, err = fmt.Fprint(in.stdout, help)
		err = cmp.Or(err, errHelped)
	case line.Version:
		_, err = fmt.Fprintln(in.stdout, buildVersion())
		err = cmp.Or(err, errHelped)
	case len(line.Messages)+len(line.Files) > 0, line.Options.Goal+line.Options.Check+line.Export != "", line.Print, line.Detach, line.JSON, line.RPC, line.Resume, line.ListModels:
		err = usagef("pi-dsh %s takes its work from a client; leave out messages, -p, -r, --detach, --goal, --check, --mode, --export and --list-models", name)
	default:
		return line.Options, nil
	}
	return roster.Options{}, err
}

// awaitClient tells somebody who has started a server by hand why nothing happens.
func (in *invocation) awaitClient(protocol string) {
	if term.IsTerminal(in.stdin.Fd()) {
		fmt.Fprintf(in.stderr, "Waiting for a client to speak %s on stdin; Ctrl-D ends it.\n", protocol)
	}
}
