package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"reflect"
	"sync/atomic"
	"syscall"

	"github.com/charmbracelet/x/term"

	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/cli"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/host/background"
	"github.com/pi-dsh/pi-dsh/internal/host/socket"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/ui"
)

// leaveSignalsToTUI makes sure that no signal ends the process before the terminal is restored, and no hangup at all.
func leaveSignalsToTUI() {
	signal.Reset(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
}

// runTUI opens the TUI on a session in this process, or on a live one in another if the user chooses that.
func (in *invocation) runTUI(ctx context.Context, line *cli.Line, prompts []api.Prompt) error {
	leaveSignalsToTUI()
	opts := line.Options
	opts.Mode = roster.ModeTUI
	h := host.New(opts)
	service, err := background.Serve(h, opts.Version)
	if err != nil {
		return err
	}
	showing, leave := context.WithCancel(ctx)
	defer leave()
	own := &ownSession{Session: service.Session(), service: service, resumesGoal: line.Attach, leave: leave}
	err = ui.Run(showing, own, ui.Options{
		Version: opts.Version, Verbose: line.Verbose, Lend: h.Lend, Messages: prompts, PickSession: line.Resume, CanDetach: service.Reachable, StopAlong: in.waiter.pid,
	})
	hungUp := errors.Is(err, ui.ErrHangup) || !term.IsTerminal(in.stdin.Fd())
	switch live := own.chosenLive.Load(); {
	case live != nil:
		if err := service.Close(); err != nil {
			return err
		}
		if own.started.Load() {
			prompts = nil
		}
		return in.attachTo(ctx, *live, line, prompts)
	case errors.Is(err, ui.ErrDetached), hungUp && service.Reachable() == nil && (service.PursuesGoal() || service.FinishesGoal() || service.Watched()):
		return in.leaveTerminal(ctx, service)
	case err == nil && opts.Goal != "" && !own.started.Load():
		err = api.ErrInterrupted
	}
	return errors.Join(err, service.Close())
}

func (in *invocation) leaveTerminal(ctx context.Context, service *background.Service) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	id, err := service.Save()
	if err != nil {
		return errors.Join(err, service.Close())
	}
	log, err := in.openDetachedLog()
	if err != nil {
		return errors.Join(err, service.Close())
	}
	defer log.Close()
	in.tellDetached(id)
	return errors.Join(in.waiter.release(log), service.Release(ctx, nil))
}

func (in *invocation) tellDetached(id string) {
	fmt.Fprintln(in.stdout, "\nDetached; any work goes on. To come back: pi-dsh attach", id)
}

// ownSession is the host as its own TUI has it. The TUI's end does not close it.
type ownSession struct {
	api.Session
	service *background.Service
	// resumesGoal goes on with a goal that was cut off by a kill.
	resumesGoal bool
	started     atomic.Bool
	// chosenLive is the file of a session that the user has asked for and another host has. leave then ends the TUI.
	chosenLive atomic.Pointer[string]
	leave      func()
}

func (s *ownSession) Close() error { return nil }

func (s *ownSession) Do(ctx context.Context, request api.Request) (api.Reply, error) {
	reply, err := s.Session.Do(ctx, request)
	if locked, isLocked := errors.AsType[session.LockedError](err); isLocked && isLive(ctx, locked.Path) {
		s.chosenLive.Store(&locked.Path)
		s.leave()
		return reply, api.NewError(api.CodeInterrupted, err)
	}
	if _, starts := request.(api.Start); starts && err == nil {
		s.started.Store(true)
		s.service.Recall()
		if s.resumesGoal && s.service.PursuesGoal() {
			s.service.JudgeRuns()
			reply.Goal = true
		}
	}
	return reply, err
}

func isLive(ctx context.Context, file string) bool {
	_, err := socket.Probe(ctx, file)
	return err == nil || errors.Is(err, socket.ErrSilent)
}

// attachTo opens the TUI on a session that another process runs.
func (in *invocation) attachTo(ctx context.Context, file string, line *cli.Line, prompts []api.Prompt) error {
	client, err := socket.Dial(ctx, file, line.Options.Version, true)
	if err != nil {
		return err
	}
	// Ignoring them could drop a sandbox or a budget in silence.
	if setsUpSession(line.Options) {
		return errors.Join(usagef("the session is running already, so options cannot set it up; join it with pi-dsh attach alone, or end it with pi-dsh sessions stop"), client.Close())
	}
	leaveSignalsToTUI()
	err = ui.Run(ctx, client, ui.Options{Version: line.Options.Version, Verbose: line.Verbose, Messages: prompts, Attached: true, CanDetach: func() error { return nil }})
	if err != nil && !errors.Is(err, ui.ErrDetached) {
		return err
	}
	if header, headerErr := (session.File{Path: file}).Header(); headerErr == nil && err != nil {
		in.tellDetached(header.ID)
	}
	return nil
}

// setsUpSession reports whether the options do more than choose a session.
func setsUpSession(opts roster.Options) bool {
	plain := roster.Options{Workspace: opts.Workspace, AgentDir: opts.AgentDir, Version: opts.Version, Offline: opts.Offline, Trust: opts.Trust, Session: opts.Session}
	opts.Waiting, plain.Session.Name = nil, ""
	return !reflect.DeepEqual(opts, plain)
}
