package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/jobs"
)

const jobsUsage = "jobs [--json | kill <job>... | kill --all]"

func runJobs(_ context.Context, in *invocation, args []string) error {
	var asJSON, all bool
	args, err := in.parseFlags(jobsUsage, args, func(flags *pflag.FlagSet) {
		flags.BoolVar(&asJSON, "json", false, "list the jobs as JSON")
		flags.BoolVar(&all, "all", false, "kill every session's jobs")
	})
	if err != nil {
		return err
	}
	left := jobs.Leftovers(roster.JobsDir(in.agentDir))
	listing := !all && (len(args) == 0 || slices.Equal(args, []string{"list"}))
	killing := !asJSON && len(args) > 0 && args[0] == "kill"
	switch {
	case listing && asJSON:
		return in.printJSON(append([]jobs.Leftover{}, left...))
	case listing:
		return listJobs(in.stdout, left)
	case killing && all && len(args) == 1:
		return killJobs(in, left)
	case killing && !all && len(args) > 1:
		chosen, err := chooseJobs(left, args[1:])
		if err != nil {
			return err
		}
		return killJobs(in, chosen)
	}
	return usagef("use pi-dsh %s", jobsUsage)
}

// jobName uses the end of a generated id, because its start is only a time, and all of a chosen one's key.
func jobName(job jobs.Leftover) string {
	if job.Key != job.Session {
		return job.Key + "/" + job.ID
	}
	return text.Tail(job.Session, 8) + "/" + job.ID
}

func listJobs(w io.Writer, left []jobs.Leftover) error {
	if len(left) == 0 {
		_, err := fmt.Fprintln(w, "No jobs are running.")
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "JOB\tSTATE\tAGE\tPID\tFOLDER\tLABEL")
	for _, job := range left {
		state := string(job.State)
		if job.State != jobs.Running {
			state += ", children alive"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\t%s\n", text.Inert(jobName(job)), state, time.Since(job.Started).Round(time.Second), job.PID,
			text.OneLine(text.Inert(job.Dir)), text.OneLine(text.Inert(job.Label)))
	}
	return table.Flush()
}

// chooseJobs checks every name before anything is killed.
func chooseJobs(left []jobs.Leftover, names []string) ([]jobs.Leftover, error) {
	var chosen []jobs.Leftover
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		session, id, qualified := strings.Cut(name, "/")
		if !qualified {
			session, id = "", name
		}
		matches := slices.DeleteFunc(slices.Clone(left), func(job jobs.Leftover) bool {
			return job.ID != id || !strings.HasSuffix(job.Session, session) && !strings.HasPrefix(job.Key, session)
		})
		switch len(matches) {
		case 0:
			return nil, fmt.Errorf("no running job is called %q; pi-dsh jobs lists them", name)
		case 1:
			chosen = append(chosen, matches[0])
		default:
			return nil, usagef("%d sessions have a job %q; name one as pi-dsh jobs lists it, such as %s", len(matches), name, jobName(matches[0]))
		}
	}
	return chosen, nil
}

func killJobs(in *invocation, chosen []jobs.Leftover) error {
	if len(chosen) == 0 {
		return listJobs(in.stdout, nil)
	}
	grace := config.Default().JobKillGrace
	// A broken pi-dsh.json must not stand between a user and a runaway job.
	if cfg, _, err := config.Load(in.agentDir); err == nil {
		grace = cfg.JobKillGrace
	}
	errs := make([]error, len(chosen))
	var kills sync.WaitGroup
	for i, job := range chosen {
		kills.Go(func() {
			if errs[i] = job.Kill("by the user, with pi-dsh jobs", grace.Duration()); errs[i] == nil {
				fmt.Fprintln(in.stdout, "Killed", text.Inert(jobName(job)))
			}
		})
	}
	kills.Wait()
	return errors.Join(errs...)
}
