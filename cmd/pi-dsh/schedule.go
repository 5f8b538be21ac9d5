package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/schedule"
	schedulepack "github.com/pi-dsh/pi-dsh/tools/schedule"
)

const scheduleUsage = "schedule run [--once] | list [--json] | history [ID] [--json] | delete ID | unit"

func runSchedule(ctx context.Context, in *invocation, args []string) error {
	var once, asJSON bool
	args, err := in.parseFlags(scheduleUsage, args, func(flags *pflag.FlagSet) {
		flags.BoolVar(&once, "once", false, "fire what is due, wait for it, and exit")
		flags.BoolVar(&asJSON, "json", false, "print JSON")
	})
	if err != nil {
		return err
	}
	padded := append(slices.Clone(args), "", "")
	switch verb, id := padded[0], padded[1]; {
	case verb == "run" && len(args) == 1:
		return hostReminders(ctx, in, once)
	case verb == "list" && len(args) == 1:
		return listReminders(in, asJSON)
	case verb == "history" && len(args) <= 2:
		return listDeliveries(in, id, asJSON)
	case verb == "delete" && len(args) == 2:
		return deleteReminder(in, id)
	case verb == "unit" && len(args) == 1:
		return printUnit(in)
	}
	return usagef("use pi-dsh %s", scheduleUsage)
}

func hostReminders(ctx context.Context, in *invocation, once bool) error {
	runner := schedule.Host{
		Dir: roster.ScheduleDir(in.agentDir),
		Resume: func(ctx context.Context, book *schedule.Book) error {
			return host.RunReminders(ctx, in.agentDir, buildVersion(), book)
		},
		Report: func(owner schedule.Owner, err error) {
			line := time.Now().Format(time.DateTime) + " "
			if owner.SessionID != "" {
				line += "session " + owner.SessionID + " in " + owner.Workspace + ": "
			}
			if err != nil {
				fmt.Fprintln(in.stderr, text.Inert(line+err.Error()))
			} else {
				fmt.Fprintln(in.stdout, text.Inert(line+"done"))
			}
		},
	}
	if once {
		return runner.Once(ctx)
	}
	fmt.Fprintf(in.stderr, "Watching the reminders in %s; Ctrl-C stops.\n", text.Inert(runner.Dir))
	return runner.Run(ctx)
}

// eachBook visits every store that can be read, and warns of the others.
func eachBook(in *invocation, visit func(schedule.Store, *schedule.Book)) error {
	stores, err := schedule.Stores(roster.ScheduleDir(in.agentDir))
	for _, store := range stores {
		if book, err := store.Read(); err != nil {
			in.warn(err.Error())
		} else {
			visit(store, book)
		}
	}
	return err
}

func listReminders(in *invocation, asJSON bool) error {
	if !asJSON {
		listing, err := schedulepack.ListingOfAll(roster.ScheduleDir(in.agentDir), schedule.UserZone())
		if err == nil {
			_, err = fmt.Fprintln(in.stdout, text.Inert(listing))
		}
		return err
	}
	type listed struct {
		schedule.Owner
		schedule.Reminder
		State string `json:"state"`
	}
	all := []listed{}
	err := eachBook(in, func(_ schedule.Store, book *schedule.Book) {
		for _, r := range book.Reminders {
			all = append(all, listed{book.Owner, r, r.State(time.Now())})
		}
	})
	return cmp.Or(err, in.printJSON(all))
}

func listDeliveries(in *invocation, id string, asJSON bool) error {
	all := []schedule.Delivery{}
	err := eachBook(in, func(_ schedule.Store, book *schedule.Book) {
		all = append(all, slices.DeleteFunc(book.History, func(d schedule.Delivery) bool { return id != "" && d.ScheduleID != id })...)
	})
	slices.Reverse(all)
	slices.SortStableFunc(all, func(x, y schedule.Delivery) int { return y.FiredAt.Compare(x.FiredAt.Time) })
	if asJSON {
		return cmp.Or(err, in.printJSON(all))
	}
	if len(all) == 0 {
		fmt.Fprintln(in.stdout, "No deliveries.")
	}
	zone := schedule.UserZone()
	for _, d := range all {
		fmt.Fprintln(in.stdout, text.Inert(d.ScheduleID+"  "+text.OneLine(d.Title)+"  "+schedulepack.HistoryLine(d, zone)))
	}
	return err
}

func deleteReminder(in *invocation, id string) error {
	result := fmt.Errorf("there is no reminder %q; pi-dsh schedule list shows them", id)
	err := eachBook(in, func(store schedule.Store, book *schedule.Book) {
		if book.Find(id) != nil {
			_, result = store.Update(func(b *schedule.Book) error { return b.Delete(id) })
		}
	})
	if err = cmp.Or(err, result); err == nil {
		_, err = fmt.Fprintln(in.stdout, "Deleted", id)
	}
	return err
}

func printUnit(in *invocation) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	// systemd expands % in every setting.
	quote := func(s string) string { return strings.ReplaceAll(strconv.Quote(s), "%", "%%") }
	_, err = fmt.Fprintf(in.stdout, `# Save as ~/.config/systemd/user/pi-dsh-schedule.service, then:
#   systemctl --user enable --now pi-dsh-schedule
#   loginctl enable-linger    (to keep it running while you are logged out)
# It does not see your shell's variables: save API keys with /login.
[Unit]
Description=pi-dsh reminder host

[Service]
ExecStart=%s schedule run
Environment=%s %s
Restart=on-failure
RestartSec=10
# Background jobs are meant to outlive the host.
KillMode=process

[Install]
WantedBy=default.target
`, quote(binary), quote("PI_CODING_AGENT_DIR="+in.agentDir), quote("PATH="+os.Getenv("PATH")))
	return err
}
