package main

import (
	"context"
	"errors"
	"os"

	"github.com/pi-dsh/pi-dsh/cmd/pi-dsh/internal/cli"
	"github.com/pi-dsh/pi-dsh/internal/frontend/rpc"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/roster"
)

func runRPC(ctx context.Context, in *invocation, line *cli.Line) error {
	if len(line.Messages)+len(line.Files) > 0 || line.Resume || line.Detach || line.Attach {
		return usagef("--mode rpc takes its work from a client; leave out messages, @files, -r and --detach, and send a prompt command")
	}
	line.Options.Mode = roster.ModeRPC
	h := host.New(line.Options)
	h.RelayUI()
	defer context.AfterFunc(ctx, h.Interrupt)()
	in.awaitClient("Pi's RPC protocol")
	err := rpc.Serve(ctx, h, rpc.Streams{Stdin: in.stdin, Stdout: in.stdout, Stderr: in.stderr}, h.JudgeLeaving)
	if got, signalled := errors.AsType[signalError](context.Cause(ctx)); signalled {
		os.Exit(128 + int(got.signal)) // Pi's clients tell the signal by the code
	}
	return err
}
