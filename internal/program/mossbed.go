package program

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// mcpVersion is the first revision of MCP with structured results.
const mcpVersion = "2025-06-18"

type mcpInitialize struct {
	ProtocolVersion string   `json:"protocolVersion"`
	Capabilities    struct{} `json:"capabilities"`
	ClientInfo      struct {
		Name    string `json:"name"`
		Version string `json:"version"`
	} `json:"clientInfo"`
}

type runJSCall struct {
	Name      string `json:"name"`
	Arguments struct {
		Code   string `json:"code"`
		Module bool   `json:"module"`
	} `json:"arguments"`
}

type runJSResult struct {
	Content    llm.Content `json:"content"`
	Structured struct {
		Status json.RawMessage `json:"status"`
		Stdout string          `json:"stdout"`
		Stderr string          `json:"stderr"`
	} `json:"structuredContent"`
}

func findMossbed() (string, error) {
	home, _ := os.UserHomeDir() // without one, only the variables can name it
	path, err := exec.LookPath(cmp.Or(os.Getenv("MOSSBED_BIN"), os.Getenv("TARDIGRADE_BIN"), filepath.Join(home, "/.local/bin/mossbed")))
	if err != nil {
		return "", fmt.Errorf(`mossbed is not installed (%w); set MOSSBED_BIN or TARDIGRADE_BIN, or use backend "js"`, err)
	}
	return filepath.Abs(path)
}

// runMossbed runs a program in mossbed, which is a sandbox itself and keeps its own ceilings.
func runMossbed(ctx context.Context, req Request, c *compiled) Outcome {
	path, err := findMossbed()
	if err != nil {
		return Outcome{Failure: failf(WorkerExit, "%v", err)}
	}
	ctx, cancel := withTimeout(ctx, req.Limits)
	defer cancel()
	bridge, err := openBridge(ctx, req)
	if err != nil {
		return Outcome{Failure: failf(WorkerExit, "cannot open the tool bridge: %v", err)}
	}
	e := bridge.execution

	cmd := exec.Command(path)
	cmd.Dir, cmd.Env = req.Dir, proc.Environ("MOSSBED_ALLOW_CALL=tools="+bridge.url+",POST", "MOSSBED_NET_ALLOW_PRIVATE=1")
	var stderr tail
	cmd.Stderr = &stderr
	marker := newMarker()
	quoted, _ := json.Marshal(marker) // strings always encode
	// The program comes first, so that its lines keep their numbers.
	module := fmt.Sprintf("const __program = %s{%s%s%s\nawait serveMossbed(vm, %s, __program);}", c.code, valuesSource, guestSource, mossbedSource, quoted)
	result, err := callRunJS(e.ctx, cmd, req.Limits, module)

	demultiplex(strings.NewReader(result.Structured.Stdout+"\n"), marker, e)
	_, _ = stderr.Write([]byte(result.Structured.Stderr))
	last := &message{Failure: &report{Failure: *failf(WorkerExit, "mossbed ended before the program did (status %s)", result.Structured.Status)}}
	select {
	case last = <-e.done:
	default:
		if err != nil {
			last.Failure.Message = "mossbed failed: " + err.Error()
		}
	}
	outcome := e.conclude(c, last)
	bridge.close()
	// A runner's complaint about a failed request could quote the address.
	conceal := strings.NewReplacer(bridge.url, "<bridge>", bridge.secret, "<bridge>").Replace
	outcome.Logs, outcome.Stderr = conceal(strings.TrimSuffix(e.finish(), "\n")), conceal(stderr.String())
	if outcome.Failure != nil {
		outcome.Failure.Message = conceal(outcome.Failure.Message)
	}
	return outcome
}

// callRunJS starts the MCP server, makes the one call and stops the server.
func callRunJS(ctx context.Context, cmd *exec.Cmd, limits Limits, module string) (result runJSResult, err error) {
	readers, writers, err := pipes(2)
	if err != nil {
		return result, err
	}
	cmd.Stdin, cmd.Stdout = readers[0], writers[1]
	process, untie, err := proc.StartTied(cmd, limits.Grace)
	proc.CloseAll(readers[0], writers[1])
	// The answer holds the output twice, as text and as structure, each escaped.
	conn := jsonrpc.New(ctx, readers[1], writers[0], jsonrpc.Options{MaxFrame: 4*limits.OutputBytes + 4*maxCodeBytes, OnJunk: func([]byte) {}})
	defer conn.Close()
	if err != nil {
		return result, err
	}
	defer untie()
	defer process.Stop(limits.Grace)

	hello := mcpInitialize{ProtocolVersion: mcpVersion}
	hello.ClientInfo.Name, hello.ClientInfo.Version = "pi-dsh", "1"
	if err := conn.Call(ctx, "initialize", hello, nil); err != nil {
		return result, err
	}
	if err := conn.Notify(ctx, "notifications/initialized", nil); err != nil {
		return result, err
	}
	call := runJSCall{Name: "run_js"}
	call.Arguments.Code, call.Arguments.Module = module, true
	if err = conn.Call(ctx, "tools/call", call, &result); err == nil && result.Structured.Status == nil {
		err = errors.New(cmp.Or(result.Content.Text(), "run_js gave no structured result"))
	}
	return result, err
}
