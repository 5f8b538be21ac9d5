package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/doctor"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

func runDoctor(ctx context.Context, in *invocation, args []string) error {
	const usage = "doctor [--model PATTERN] [--ping|--live] [--json]"
	opts := roster.Options{Workspace: in.workspace, AgentDir: in.agentDir, Version: buildVersion()}
	var ping, live, asJSON bool
	args, err := in.parseFlags(usage, args, func(flags *pflag.FlagSet) {
		flags.StringVar(&opts.Model.Model, "model", "", "check this model, not the default one")
		flags.BoolVar(&ping, "ping", false, "send the model one small request")
		flags.BoolVar(&live, "live", false, "take the model through a tool call, an image, a compaction and a resume")
		flags.BoolVar(&asJSON, "json", false, "print JSON")
	})
	if err != nil {
		return err
	}
	if len(args) > 0 {
		return usagef("use pi-dsh %s", usage)
	}
	depth := doctor.SetUpOnly
	switch {
	case live:
		depth = doctor.Live
		_, _ = fmt.Fprintln(in.stderr, "Trying the model with a short session; this takes a minute or so.")
	case ping:
		depth = doctor.Ping
	}
	findings := doctor.Examine(ctx, opts, depth)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var report strings.Builder
	problems := 0
	for _, f := range findings {
		if f.Status == doctor.Problem {
			problems++
		}
		const columns = "%-9s%-9s"
		fmt.Fprintf(&report, columns+"%s\n", f.Status, f.Subject, strings.ReplaceAll(f.Text, "\n", fmt.Sprintf("\n"+columns, "", "")))
	}
	if asJSON {
		err = in.printJSON(findings)
	} else {
		_, err = fmt.Fprint(in.stdout, text.Inert(report.String()))
	}
	if err == nil && problems > 0 {
		return errors.New("found " + text.Count(problems, "problem"))
	}
	return err
}
