package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

const (
	patience = 2 * time.Minute
	answer   = "The scripted work is done."
)

// bench is one contender with a home, a workspace and a model of its own.
type bench struct {
	*contender
	program, home, workspace string
	model                    *modeltest.Server
}

func newBench(c *contender, program, dir string) (*bench, error) {
	model, err := modeltest.Start(modeltest.Replies(), modeltest.Options{Unparsed: true})
	if err != nil {
		return nil, err
	}
	b := &bench{contender: c, program: program, home: filepath.Join(dir, "home"), workspace: filepath.Join(dir, "project"), model: model}
	err = cmp.Or(os.MkdirAll(b.home, 0o700), save(filepath.Join(b.workspace, notesFile), prose(stepOutput)))
	for name, content := range c.files(model, b.workspace) {
		err = cmp.Or(err, save(filepath.Join(b.home, name), content))
	}
	if err != nil {
		model.Close()
		return nil, err
	}
	return b, nil
}

func save(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o600)
}

// warmUp lets a program fill its caches and do its first-run work, and returns its version.
func (b *bench) warmUp(ctx context.Context) string {
	if b.name == cat {
		return b.program
	}
	_, _ = b.converse(ctx, conversation{}) // a row reports the same failure
	if b.source != "" {
		return "built from " + b.source
	}
	version, _ := b.command(ctx, "--version").Output()
	return text.OneLine(text.Inert(string(version)))
}

// command is in a session of its own, which ends with the context.
func (b *bench) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, b.program, args...)
	cmd.Dir, cmd.WaitDelay = b.workspace, time.Second
	cmd.Env = append([]string{"HOME=" + b.home, "PATH=" + os.Getenv("PATH"), "TERM=xterm-256color", "LANG=C.UTF-8", "SHELL=/bin/bash"}, b.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// conversation is one run without a terminal.
type conversation struct {
	args     []string
	commands []string // the model asks for each in turn, and then answers
	// The last request must hold proof at least so many times, or the work was not done.
	proof string
	times int
}

// transcript is what the model saw of a conversation.
type transcript struct {
	mu          sync.Mutex
	requests    int
	first, last time.Time
	firstSize   int
	lastRequest *modeltest.Request
}

func (b *bench) converse(ctx context.Context, c conversation) (sample, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("not done after %v", patience))
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := b.command(ctx, slices.Concat(b.print(b.model), c.args, []string{"Do the scripted work."})...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr

	var seen transcript
	var memory memoryWatch
	b.model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		seen.mu.Lock()
		defer seen.mu.Unlock()
		if seen.requests++; seen.requests == 1 {
			seen.first, seen.firstSize = r.Time, len(r.Body)
		}
		if seen.requests <= len(c.commands) {
			return b.shell(c.commands[seen.requests-1])
		}
		seen.last, seen.lastRequest = r.Time, r
		memory.start(cmd.Process.Pid)
		return modeltest.Say(answer)
	})
	seen.mu.Lock() // the script needs cmd.Process
	began := time.Now()
	err := cmd.Start()
	seen.mu.Unlock()
	if err == nil {
		err = cmd.Wait()
	}
	took := time.Since(began)

	seen.mu.Lock()
	defer seen.mu.Unlock()
	s := sample{time: took, memory: memory.stop(), request: seen.firstSize}
	switch {
	case err != nil:
		return s, fmt.Errorf("%w after %d requests: %.300s", cmp.Or(context.Cause(ctx), err), seen.requests, text.OneLine(text.Inert(stderr.String())))
	case seen.requests != len(c.commands)+1 || !strings.Contains(stdout.String(), answer):
		return s, fmt.Errorf("made %d requests of %d and printed %.100q", seen.requests, len(c.commands)+1, stdout.String())
	}
	if found := bytes.Count(seen.lastRequest.Body, []byte(c.proof)); found < c.times {
		return s, fmt.Errorf("its last request held %q %d times, not %d", c.proof, found, c.times)
	}
	s.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	s.loop = seen.last.Sub(seen.first)
	return s, nil
}
