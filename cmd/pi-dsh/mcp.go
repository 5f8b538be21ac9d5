package main

import (
	"context"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/frontend/mcpserver"
	"github.com/pi-dsh/pi-dsh/internal/host"
)

const mcpHelp = `Usage: pi-dsh mcp [options]

Serves todos, jobs, terminals, run_code, subagents and workflow to another agent, over
MCP on stdin and stdout. It takes the usual options, such as --sandbox and --model.
For Pi, put this in mcp.json:

  {"mcpServers": {"dsh": {"command": "pi-dsh", "args": ["mcp"], "exposure": "direct"}}}
`

func runMCP(ctx context.Context, in *invocation, args []string) error {
	if len(args) > 0 && slices.Contains([]string{"add", "remove", "list", "login", "logout"}, args[0]) {
		return usagef("pi-dsh does not have Pi's mcp %s command: pi-dsh mcp is a server; edit mcp.json in %s, and see the servers with pi-dsh -p /mcp", args[0], in.agentDir)
	}
	opts, err := in.parseServer("mcp", mcpHelp, args)
	if err != nil {
		return err
	}
	if opts.Preset != "" || len(opts.Extensions) > 0 {
		return usagef("pi-dsh mcp takes no preset or extension; --tools and --exclude-tools choose what it serves")
	}
	in.awaitClient("MCP")
	return mcpserver.Serve(ctx, host.NewToolServer(opts), opts.Version, mcpserver.Streams{Stdin: in.stdin, Stdout: in.stdout, Stderr: in.stderr})
}
