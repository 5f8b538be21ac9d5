package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/cli"
	"github.com/pi-dsh/pi-dsh/internal/frontend/rpc"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

func runRPC(ctx context.Context, in *invocation, line *cli.Line) error {
	if len(line.Messages)+len(line.Files) > 0 || line.Resume || line.Detach || line.Attach {
		return usagef("--mode rpc takes its work from a client; leave out messages, @files, -r and --detach, and send a prompt command")
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	line.Options.Mode = roster.ModeRPC
	h := host.New(line.Options)
	h.RelayUI()
	in.awaitClient("Pi's RPC protocol")
	err := rpc.Serve(ctx, h, rpc.Streams{Stdin: in.stdin, Stdout: in.stdout, Stderr: in.stderr}, h.JudgeGoal)
	if ctx.Err() != nil && len(signals) > 0 {
		os.Exit(128 + int((<-signals).(syscall.Signal))) // Pi's clients tell the signal by the code
	}
	return err
}
