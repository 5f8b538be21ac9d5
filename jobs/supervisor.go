package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/debuglog"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// The supervisor is a copy of this program that reads a job's output from
// descriptor 3 and its exit status from 4. It writes a byte to its standard
// output after each report, for as long as anybody listens.
const supervisorRole proc.Role = "job-supervisor"

func init() { supervisorRole.Play(supervisorMain) }

type supervision struct {
	Stem     string  `json:"stem"`
	Process  proc.ID `json:"process"`
	LogCap   int64   `json:"logCap"`
	NotifyOn string  `json:"notifyOn,omitempty"`
	// Children means that the shell has exited, and the job is what it left running.
	Children bool `json:"children,omitempty"`
}

// start hands p's pipes to a new supervisor.
func (s supervision) start(p *process, masks masking) (supervisor *proc.Process, news *os.File, err error) {
	spec, err := json.Marshal(s)
	if err != nil {
		return nil, nil, err
	}
	input, err := json.Marshal(masks)
	if err != nil {
		return nil, nil, err
	}
	argv, err := supervisorRole.Argv(string(spec))
	if err != nil {
		return nil, nil, err
	}
	news, newsEnd, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer proc.CloseAll(newsEnd)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.ExtraFiles = "/", newsEnd, []*os.File{p.output, p.status}
	cmd.Stdin = bytes.NewReader(input)
	if crashes, err := debuglog.OpenPanicFile(); err == nil { // a job runs without it too
		defer proc.CloseAll(crashes)
		cmd.Stderr = crashes
	}
	if supervisor, err = proc.Start(cmd); err != nil {
		proc.CloseAll(news)
		return nil, nil, fmt.Errorf("start the job's supervisor: %w", err)
	}
	return supervisor, news, nil
}

func supervisorMain(args []string) int {
	var s supervision
	if len(args) != 1 || json.Unmarshal([]byte(args[0]), &s) != nil || syscall.SetNonblock(3, false) != nil || syscall.SetNonblock(4, false) != nil {
		return 2
	}
	signal.Ignore(syscall.SIGPIPE, syscall.SIGHUP)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	s.supervise(ctx, os.NewFile(3, "output"), os.NewFile(4, "status"), adoptMasking(os.Stdin))
	return 0
}

func (s supervision) supervise(ctx context.Context, output, status *os.File, masks masking) {
	log := newLogWriter(s.Stem, s.LogCap)
	log.resume()
	log.live = true
	var seen report
	send := func() {
		// With the disk full, keep trying at the end: the exit code is known nowhere else.
		for errors.Is(writeJSON(s.Stem+reportSuffix, seen), syscall.ENOSPC) && !seen.Ended.IsZero() && ctx.Err() == nil {
			time.Sleep(time.Second)
		}
		_, _ = os.Stdout.Write([]byte{0})
	}
	out := io.Writer(log)
	if pattern, err := compilePattern(s.NotifyOn); pattern != nil && err == nil {
		out = io.MultiWriter(log, &matcher{pattern: pattern, found: func(line string) {
			log.publish()
			seen.Match = &line
			send()
		}})
	}

	secret.KeepMasked(s.Stem + ".")
	masked := masks.resume(out)
	closeLog := func() error {
		_ = masked.Flush() // the log takes anything
		_, err := log.close()
		maskLog(s.Stem, masks.Dir)
		return err
	}

	var code int
	var codeErr error
	exit := make(chan struct{})
	go func() {
		_, codeErr = fmt.Fscan(status, &code)
		close(exit)
	}()
	open := copyUntil(masked, output, exit, ctx.Done())
	if s.Children {
		open = open && copyUntil(masked, output, nil, ctx.Done())
		s.Process.AwaitTree(ctx, pollEvery)
		if ctx.Err() != nil {
			_ = closeLog() // nobody is left to tell of a failure
			return
		}
	}
	select {
	case <-exit:
	case <-ctx.Done():
		_ = closeLog() // nobody is left to tell of a failure
		return
	}

	var logErr error
	if open {
		log.publish()
	} else {
		logErr = closeLog()
	}
	if seen.Ended = time.Now(); codeErr == nil {
		seen.ExitCode = &code
	}
	if logErr != nil {
		seen.LogError = logErr.Error()
	}
	send()
	if open {
		// What the command left running would die of a closed pipe.
		masks.Pending = masked.Suspend()
		masked = masks.resume(log)
		copyUntil(masked, output, nil, ctx.Done())
		_ = closeLog()
	}
	if seen.Left = slices.DeleteFunc(s.Process.Tree(), func(id proc.ID) bool { return id == s.Process }); len(seen.Left) > 0 {
		send()
	}
}

// compilePattern returns nil for an empty pattern.
func compilePattern(pattern string) (*regexp.Regexp, error) {
	if pattern == "" {
		return nil, nil
	}
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, fmt.Errorf("the pattern to notify on is not valid RE2: %w", err)
	}
	return regexp.Compile("(?m)" + pattern)
}

// matcher finds a pattern's first match in a stream, across chunks and through colours.
type matcher struct {
	pattern *regexp.Regexp
	found   func(line string)
	carried string // the line that is not finished yet
}

func (m *matcher) Write(p []byte) (int, error) {
	const maxCarried, maxQuoted = 8 << 10, 500
	if m.pattern == nil {
		return len(p), nil
	}
	window := m.carried + string(p)
	m.carried = text.Tail(window[strings.LastIndexByte(window, '\n')+1:], maxCarried)
	plain := text.Inert(window)
	if at := m.pattern.FindStringIndex(plain); at != nil {
		m.pattern = nil
		before := plain[strings.LastIndexByte(plain[:at[0]], '\n')+1 : at[0]]
		rest, _, _ := strings.Cut(plain[at[0]:], "\n")
		m.found(text.Tail(before, maxQuoted) + text.Head(rest, maxQuoted))
	}
	return len(p), nil
}
