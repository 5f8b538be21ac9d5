package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/tools/files"
)

// maxSilence ends a worker whose connection broke without being closed.
const maxSilence = 20 * PingEvery

func init() {
	Role.Play(func(args []string) int {
		if len(args) != 1 {
			return 2
		}
		if err := serve(folder(args[0])); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return 0
	})
}

// server is a running worker. Hello and fill set its fields, before any other request is handled.
type server struct {
	folder   folder
	silence  *time.Timer
	settings Settings
	sandbox  *sandbox.Sandbox
	files    *checkpoint.Workspace
	// start and firstCommit hold the files as they were sent. The commit is empty if git could not make it.
	start       checkpoint.Tree
	firstCommit string
	// uploadErr is the first failure to save a chunk, which a notification cannot report.
	uploadErr error
	// readyAt is when the workspace was filled or set up, in Unix milliseconds.
	readyAt atomic.Int64

	// changing is held alone while a command's changes are due to be undone.
	changing  sync.RWMutex
	fileLocks files.Locks
	agentsMu  sync.Mutex
	agents    map[string]*caller
}

func serve(dir folder) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// A closed output must be a failed write, so that the workspace is still removed.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	dir, err := dir.claim()
	if err != nil {
		return err
	}
	s := &server{folder: dir, silence: time.AfterFunc(maxSilence, stop), agents: map[string]*caller{}}
	conn := jsonrpc.New(ctx, os.Stdin, os.Stdout, jsonrpc.Options{Handler: s.handle, CancelMethod: MethodCancel})
	err = conn.Wait()
	conn.Close()
	s.closeCallers()
	dir.mark().Stop(s.settings.KillGrace)
	return errors.Join(err, dir.release())
}

func (s *server) handle(ctx context.Context, req *jsonrpc.Request) (any, error) {
	s.silence.Reset(maxSilence)
	switch req.Method {
	case MethodHello:
		return answer(ctx, req, s.hello)
	case MethodPing:
		return nil, s.folder.touch()
	case MethodData:
		return answer(ctx, req, s.saveChunk)
	}
	req.Release()
	switch req.Method {
	case MethodFill:
		return answer(ctx, req, s.fill)
	case MethodCall:
		return answer(ctx, req, s.call)
	case MethodRun:
		return answer(ctx, req, s.run)
	case MethodRemnants:
		return answer(ctx, req, s.remnants)
	case MethodStop:
		return answer(ctx, req, s.stopRemnants)
	case MethodChanges:
		return answer(ctx, req, s.changes)
	case MethodReady:
		s.readyAt.Store(time.Now().UnixMilli())
		return nil, nil
	case MethodBeside:
		return answer(ctx, req, s.besideTree)
	case MethodAside:
		return s.namesSetAside(ctx), nil
	case MethodKeep:
		return answer(ctx, req, s.keep)
	case MethodReset:
		return answer(ctx, req, func(ctx context.Context, _ *jsonrpc.Conn, tree checkpoint.Tree) (bool, error) {
			return s.reset(ctx, tree)
		})
	}
	return nil, req.NotFound()
}

func answer[In, Out any](ctx context.Context, req *jsonrpc.Request, method func(context.Context, *jsonrpc.Conn, In) (Out, error)) (any, error) {
	var in In
	if err := req.Bind(&in); err != nil {
		return nil, err
	}
	return method(ctx, req.Conn, in)
}

func (s *server) hello(_ context.Context, _ *jsonrpc.Conn, settings Settings) (Greeting, error) {
	for name, value := range settings.Env {
		// Home masks too, but cannot recognise a secret that was cut in two with a long output.
		secret.AddSetting(name, value)
		if err := os.Setenv(name, value); err != nil {
			return Greeting{}, fmt.Errorf("cannot set the variable %q: %w", name, err)
		}
	}
	s.settings = settings
	s.sandbox = sandbox.New(sandbox.Policy{Workspace: s.folder.workspace()}, nil)
	host, _ := os.Hostname() // it is only shown
	return Greeting{Protocol: Protocol, Host: host, Root: s.folder.workspace()}, nil
}

func (s *server) uploaded(stream string) string {
	return filepath.Join(s.folder.state(), filepath.Base(stream))
}

func (s *server) saveChunk(_ context.Context, _ *jsonrpc.Conn, chunk Chunk) (any, error) {
	if s.uploadErr != nil {
		return nil, nil
	}
	file, err := os.OpenFile(s.uploaded(chunk.Stream), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		_, err = file.Write(chunk.Data)
		err = errors.Join(err, file.Close())
	}
	s.uploadErr = err
	return nil, nil
}
