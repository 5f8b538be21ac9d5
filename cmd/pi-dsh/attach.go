package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/waiter"
	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/host/socket"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/session/saved"
)

const attachHelp = `Usage: pi-dsh attach [ID] [options]

Opens the TUI on a live session, or goes on from the log of one that has ended.
Without an ID it takes this folder's latest live session, or else its latest.
`

func runAttach(ctx context.Context, in *invocation, args []string) error {
	line, err := in.parse(args)
	if err != nil {
		return err
	}
	choice := &line.Options.Session
	switch {
	case line.Help:
		_, err := fmt.Fprint(in.stdout, attachHelp)
		return err
	case len(line.Messages) > 1 || len(line.Files) > 0 || line.Detach || line.Resume || choice.Continue || choice.InMemory || choice.Open+choice.ID+choice.Fork != "":
		return usagef("use pi-dsh attach [ID]; pi-dsh sessions list shows the ids")
	case !in.interactive(line):
		return usagef("attach needs a terminal; over SSH, use ssh -t. Scripts have pi-dsh sessions wait and sessions send")
	}
	store := saved.Store{AgentDir: in.agentDir, Workspace: in.workspace, Trust: line.Options.Trust}
	if choice.Dir != "" {
		store.Override = config.ResolvePath(choice.Dir, in.workspace)
	}
	var file string
	if len(line.Messages) == 1 {
		file, err = findExisting(store, line.Messages[0])
	} else {
		file, err = latestToAttach(ctx, store)
	}
	if err != nil {
		return err
	}
	if err := in.attachTo(ctx, file, line, nil); !errors.Is(err, socket.ErrNotLive) {
		return err
	}
	if in.waiter == nil {
		return waiter.Become()
	}
	choice.Open, line.Attach = file, true
	return in.runTUI(ctx, line, nil)
}

// findExisting returns the file that a reference means, in any folder.
func findExisting(store saved.Store, reference string) (string, error) {
	file, _, err := store.Find(reference)
	if err != nil {
		return "", err
	}
	if _, err := (session.File{Path: file}).Header(); err != nil {
		return "", usagef("%s is no session: %v", reference, err)
	}
	return file, nil
}

// latestToAttach looks in other folders only if this one has no session, as after a new login.
func latestToAttach(ctx context.Context, store saved.Store) (string, error) {
	files := store.Here()
	if len(files) == 0 {
		files = store.Everywhere()
	}
	if len(files) == 0 {
		return "", usagef("there is no session to attach to; start one with pi-dsh, or with pi-dsh --detach")
	}
	live := slices.IndexFunc(files, func(f session.File) bool { return isLive(ctx, f.Path) })
	return files[max(live, 0)].Path, nil
}
