package terminal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
	"github.com/pi-dsh/pi-dsh/jobs"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/terminals"
	"github.com/pi-dsh/pi-dsh/tools/internal/permit"
)

const (
	quietTimeout   = 10 * time.Second
	patternTimeout = 30 * time.Second
	maxTimeout     = 600 * time.Second
)

func timeoutOf(milliseconds float64, standard time.Duration) time.Duration {
	if milliseconds <= 0 {
		return standard
	}
	return time.Duration(min(milliseconds*float64(time.Millisecond), float64(maxTimeout)))
}

type sendArgs struct {
	ID         string   `json:"terminal_id"`
	Input      *string  `json:"input,omitempty" doc:"Text to type; each newline is Enter. Omit it and keys to only wait"`
	Enter      *bool    `json:"enter,omitempty" doc:"Whether input ends in Enter; none is added to a final newline. Default: true if there is input and no keys"`
	Keys       []string `json:"keys,omitempty" doc:"Pressed in order, after input and its Enter: Down, Enter, Escape, Ctrl-X, q"`
	WaitFor    string   `json:"wait_for,omitempty" doc:"Regex; wait for it instead of for quiet"`
	TimeoutMs  float64  `json:"timeout_ms,omitempty" doc:"Longest wait; default 10000, or 30000 with wait_for. The program runs on"`
	Background bool     `json:"run_in_background,omitempty" doc:"A job collects the output until wait_for matches or the terminal exits"`
}

func (in sendArgs) input() terminals.Input {
	typed := *cmp.Or(in.Input, new(""))
	enter := *cmp.Or(in.Enter, new(in.Input != nil && len(in.Keys) == 0))
	if enter && !strings.HasSuffix(typed, "\n") && !strings.HasSuffix(typed, "\r") {
		typed += "\n"
	}
	return terminals.Input{Text: typed, Keys: in.Keys}
}

func (p pack) send(ctx context.Context, call *agent.Call, in sendArgs) (reading, error) {
	t, err := p.get(in.ID)
	if err != nil {
		return reading{}, err
	}
	input := in.input()
	if has, allowed := t.Info().Mode, call.Approved.(sandbox.Mode); has.Wider(allowed) && (input.Text != "" || len(input.Keys) > 0) {
		return reading{}, fmt.Errorf("nothing was typed: %s was opened under %s, but only %s is allowed now. Open a new terminal; this one can still be read", in.ID, has, allowed)
	}
	var pattern *regexp.Regexp
	timeout := timeoutOf(in.TimeoutMs, quietTimeout)
	if in.WaitFor != "" {
		if pattern, err = regexp.Compile("(?m)" + in.WaitFor); err != nil {
			return reading{}, fmt.Errorf("nothing was typed, because wait_for is not a regular expression: %w", err)
		}
		timeout = timeoutOf(in.TimeoutMs, patternTimeout)
	}
	if in.Background && p.Jobs == nil {
		return reading{}, errors.New("there are no background jobs here; use wait_for")
	}
	sent, err := t.Send(input)
	if err != nil {
		return reading{}, err
	}
	if in.Background {
		return p.follow(sent, in.ID+": "+text.Clip(text.OneLine(text.Head(input.Text, 1000)), 60), pattern)
	}
	outcome, err := sent.Wait(ctx, pattern, timeout)
	if err != nil {
		return reading{}, fmt.Errorf("the wait was interrupted; the input was typed, and %s runs on", in.ID)
	}
	r := readFrom(call, t, false)
	r.Matched, r.TimedOut = outcome.Matched, outcome.TimedOut
	switch {
	case pattern != nil && outcome.TimedOut:
		r.notes = append(r.notes, fmt.Sprintf("wait_for did not match within %s", timeout))
	case pattern != nil && !outcome.Matched:
		r.notes = append(r.notes, "wait_for did not match")
	case outcome.TimedOut:
		r.notes = append(r.notes, fmt.Sprintf("still printing after %s", timeout))
	}
	if r.Alive && outcome.Status != nil {
		if r.ExitCode = outcome.Status; *r.ExitCode != 0 {
			r.notes = append(r.notes, fmt.Sprintf("exit code: %d", *r.ExitCode))
		}
	}
	return r, nil
}

// follow makes a job of the output that comes of an input. Killing the job leaves the terminal alone.
func (p pack) follow(sent *terminals.Sent, label string, pattern *regexp.Regexp) (reading, error) {
	job, err := p.Jobs.Go(jobs.Task{Kind: "terminal", Label: label, Promised: pattern != nil}, func(ctx context.Context, out io.Writer) (string, error) {
		matched, err := sent.Follow(ctx, out, pattern)
		switch {
		case err != nil:
			return "", err
		case matched:
			return "[wait_for matched]", nil
		case pattern != nil:
			return "", errors.New("the terminal exited before wait_for matched")
		}
		return "[the terminal has exited]", nil
	})
	if err != nil {
		return reading{}, fmt.Errorf("the input was typed, but no job collects the output (%w); use terminal_read", err)
	}
	return reading{JobID: job.ID, Alive: true}, nil
}

type readArgs struct {
	ID     string `json:"terminal_id"`
	Screen bool   `json:"screen,omitempty" doc:"Show the screen instead"`
}

func (p pack) read(_ context.Context, call *agent.Call, in readArgs) (reading, error) {
	t, err := p.get(in.ID)
	if err != nil {
		return reading{}, err
	}
	return readFrom(call, t, in.Screen), nil
}

// reading is what a send or a read returns.
type reading struct {
	Output string `json:"output"`
	Screen string `json:"screen,omitempty"`
	Alive  bool   `json:"alive"`
	// ExitCode is that of the command that a send ran or, once it has exited, of the shell.
	ExitCode *int   `json:"exitCode,omitempty"`
	Matched  bool   `json:"matched,omitempty"`
	TimedOut bool   `json:"timedOut,omitempty"`
	JobID    string `json:"jobId,omitempty"`

	denial string
	notes  []string
}

func (r reading) Details() toolcall.Details {
	return toolcall.Details{ExitCode: r.ExitCode, TimedOut: r.TimedOut, JobID: r.JobID}
}

// readFrom consumes the unread output, unless only the screen is wanted. A
// full-screen program leaves no output, so its screen comes unasked.
func readFrom(call *agent.Call, t *terminals.Terminal, onlyScreen bool) reading {
	info := t.Info()
	r := reading{Alive: info.Alive, ExitCode: info.ExitCode}
	if !onlyScreen {
		r.Output = withMissed(t.Read())
		r.denial = permit.DenialNote(call, info.Mode, r.Output)
	}
	screen, err := t.Screen()
	switch {
	case err != nil:
		r.notes = append(r.notes, err.Error())
	case onlyScreen || screen.Full:
		r.Screen = cmp.Or(screen.Text, "(blank screen)")
		if info.Alive {
			r.notes = append(r.notes, fmt.Sprintf("screen; cursor at row %d, column %d", screen.Row, screen.Column))
		}
	case info.Busy:
		r.notes = append(r.notes, "a program is running")
	}
	if !info.Alive {
		r.notes = append(r.notes, "the terminal has "+describe(info).state())
	}
	return r
}

func withMissed(out terminals.Output) string {
	if out.Missed > 0 {
		return fmt.Sprintf("[%d earlier characters were dropped; redirect long output to a file]\n%s", out.Missed, out.Text)
	}
	return out.Text
}

func (r reading) String() string {
	if r.JobID != "" {
		return fmt.Sprintf("Typed. Background job %s collects the output; job_output reads it.", r.JobID)
	}
	parts := slices.DeleteFunc([]string{strings.TrimSuffix(r.Output, "\n"), r.Screen, r.denial}, func(part string) bool { return part == "" })
	shown := cmp.Or(strings.Join(parts, "\n"), "(no new output)")
	if len(r.notes) > 0 {
		shown += "\n[" + strings.Join(r.notes, "; ") + "]"
	}
	return shown
}
