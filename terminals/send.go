package terminals

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
)

const (
	maxInputBytes = 1 << 20
	// A terminal is quiet after quietAfter without output, or after settleAfter
	// if there is reason to think that nothing more will come.
	quietAfter  = 500 * time.Millisecond
	settleAfter = 25 * time.Millisecond
	// settleLimit is the longest that a wait goes on once it has what it came for.
	settleLimit = 10 * settleAfter
	// escapePause lets a program tell Escape from the start of another key.
	escapePause = 60 * time.Millisecond
	// checkEvery bounds how often a flood of output is searched.
	checkEvery    = 10 * time.Millisecond
	startPatience = 30 * time.Second
)

// Input is what to type: Text, in which each line ending is Enter, and then
// Keys, such as "Escape", "Up" or "Ctrl-X".
type Input struct {
	Text string
	Keys []string
}

// Sent is input that has been typed. It can be waited on or followed.
type Sent struct {
	terminal *Terminal
	at       time.Time
	from     place
	echo     []string // the typed lines
	prompts  int      // the count of prompts that means the shell has dealt with all of it
	ended    int      // the terminal's count of finished commands, before it
	// ahead means that a command was running. If that does not read the input, the
	// shell will, so the next prompt and its exit code may not be the last.
	ahead bool
	// lastStroke is from just before the last write. A program may answer before that write returns, and so before at.
	lastStroke time.Time
}

// Send types. Empty input types nothing, and its Sent covers the unread output.
func (t *Terminal) Send(in Input) (*Sent, error) {
	if len(in.Text)+len(in.Keys) > maxInputBytes {
		return nil, fmt.Errorf("the input is over %d MiB; put it in a file", maxInputBytes>>20)
	}
	sent, strokes, err := t.prepare(in)
	if err != nil {
		return nil, err
	}
	for i, stroke := range strokes {
		if i > 0 {
			time.Sleep(escapePause)
		}
		sent.lastStroke = time.Now()
		if err := t.link.send([]byte(stroke)); err != nil {
			return nil, err
		}
	}
	sent.at = time.Now()
	return sent, nil
}

// prepare encodes all of the input before any is typed, in runs that end at each Escape key.
func (t *Terminal) prepare(in Input) (sent *Sent, strokes []string, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if in.Text == "" && len(in.Keys) == 0 && !t.record.Exited {
		return &Sent{terminal: t, from: t.unread, prompts: t.prompts + 1, ended: t.ended}, nil, nil
	}
	if err := t.usable(); err != nil {
		return nil, nil, err
	}
	run := strings.NewReplacer("\r\n", "\r", "\n", "\r").Replace(in.Text)
	sent = &Sent{terminal: t, from: t.transcript.end(), echo: strings.FieldsFunc(run, func(r rune) bool { return r == '\r' })}
	for _, name := range in.Keys {
		key, err := encodeKey(name, t.screen.modes[ansi.ModeCursorKeys])
		if err != nil {
			return nil, nil, err
		}
		if run += key; key == escape {
			strokes, run = append(strokes, run), ""
		}
	}
	if run != "" {
		strokes = append(strokes, run)
	}
	lines := strings.Count(strings.Join(strokes, ""), "\r")
	sent.prompts, sent.ended, sent.ahead = t.prompts+max(lines, 1), t.ended, t.busy && lines > 0
	return sent, strokes, nil
}

// Outcome says how a wait ended. If nothing is set, the output went quiet or the shell exited.
type Outcome struct {
	Matched, TimedOut bool
	// Status is the exit code of the last command, if the shell has finished one since the input.
	Status *int
}

// Wait returns when pattern matches or, if that is nil, when output goes quiet;
// at the latest after timeout, or when the shell exits. The pattern sees the
// output since the input without its echo, or the screen of a full-screen program.
func (s *Sent) Wait(ctx context.Context, pattern *regexp.Regexp, timeout time.Duration) (out Outcome, err error) {
	t := s.terminal
	deadline := time.Now().Add(timeout)
	err = t.watch(ctx, func() time.Duration {
		prompted, settle := t.prompts >= s.prompts && !t.busy, settleAfter
		if out.Status = nil; prompted && t.ended > s.ended {
			out.Status = new(t.lastStatus)
		}
		if prompted && s.ahead {
			settle = settleLimit
		}
		if pattern != nil && !out.Matched && s.matches(pattern) {
			out.Matched, deadline = true, time.Now().Add(settleLimit) // the rest of a line or a screen is on its way
		}
		silence := min(time.Since(s.at), time.Since(t.lastOutput))
		left := time.Until(deadline)
		switch {
		case t.record.Exited:
			return 0
		case out.Matched, pattern == nil && prompted && len(t.transcript.line) > 0:
			return min(left, settle-silence)
		case pattern == nil && silence >= quietAfter:
			return 0
		case pattern == nil:
			out.TimedOut = left <= 0
			return min(left, quietAfter-silence)
		}
		out.TimedOut = left <= 0
		return left
	})
	return out, err
}

// watch calls check, with the lock held, at each change and when the time that
// it returned has passed, until that is none.
func (t *Terminal) watch(ctx context.Context, check func() time.Duration) error {
	for {
		t.mu.Lock()
		wait, changed := check(), t.changed
		t.mu.Unlock()
		if wait <= 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		case <-changed:
			time.Sleep(min(wait, checkEvery))
		}
	}
}

func (s *Sent) matches(pattern *regexp.Regexp) bool {
	t := s.terminal
	if t.transcript.fullScreen && t.screen != nil && t.console == nil {
		untouched := s.from == t.unread && len(s.echo) == 0
		if (untouched || t.lastOutput.After(cmp.Or(s.lastStroke, s.at))) && pattern.MatchString(t.screen.snapshot().Text) {
			return true
		}
	}
	return pattern.MatchString(withoutEcho(t.transcript.since(s.from).Text, s.echo))
}

// withoutEcho masks typed lines where they first appear, so that waiting for
// "done" after typing "make; echo done" does not end at once.
func withoutEcho(output string, typed []string) string {
	const mask = "\x00"
	var out strings.Builder
	for _, line := range typed {
		start, end := findEcho(output, line)
		if start < 0 {
			// It may have been echoed only in part so far.
			open := output[strings.LastIndexByte(output, '\n')+1:]
			for i := range len(open) {
				if strings.HasPrefix(line, strings.TrimRight(open[i:], " ")) && (i == 0 || len(open)-i > 3) {
					return out.String() + output[:len(output)-len(open)+i] + mask
				}
			}
			continue
		}
		out.WriteString(output[:start] + mask)
		output = output[end:]
	}
	return out.String() + output
}

// findEcho locates typed text in output, or gives -1. A line editor puts a space
// before a wide character that does not fit at the end of a row.
func findEcho(output, typed string) (start, end int) {
	wide := strings.IndexFunc(typed, func(r rune) bool { return r >= utf8.RuneSelf })
	if start = strings.Index(output, typed); start >= 0 || wide < 0 {
		return start, start + len(typed)
	}
	for start := range len(output) {
		end, matched := start, 0
		for ; end < len(output) && matched < len(typed); end++ {
			if output[end] == typed[matched] {
				matched++
			} else if output[end] != ' ' || matched == 0 || typed[matched] < utf8.RuneSelf {
				break
			}
		}
		if matched == len(typed) {
			return start, end
		}
	}
	return -1, -1
}

// Follow copies the output since the input to w until the shell exits or
// pattern, if there is one, matches. It leaves the unread output unread.
func (s *Sent) Follow(ctx context.Context, w io.Writer, pattern *regexp.Regexp) (matched bool, err error) {
	t := s.terminal
	for from, exited := s.from, false; !exited && !matched && err == nil; {
		var news Output
		err = t.watch(ctx, func() time.Duration {
			news, exited = t.transcript.since(from), t.record.Exited
			from, matched = t.transcript.end(), pattern != nil && s.matches(pattern)
			if news.Text != "" || exited || matched {
				return 0
			}
			return time.Hour
		})
		switch {
		case news.Missed > 0:
			news.Text = fmt.Sprintf("\n[%d characters were dropped]\n%s", news.Missed, news.Text)
		case news.rewritten:
			news.Text = "\n" + news.Text
		}
		if err == nil {
			_, err = io.WriteString(w, news.Text)
		}
	}
	return matched, err
}

func (t *Terminal) awaitFirstPrompt(ctx context.Context) error {
	deadline := time.Now().Add(startPatience)
	var failure error
	err := t.watch(ctx, func() time.Duration {
		if t.prompts > 0 && len(t.transcript.line) > 0 {
			return 0
		}
		if t.record.Exited || time.Now().After(deadline) {
			failure = fmt.Errorf("the shell did not start: %s", strings.TrimSpace(t.transcript.since(place{}).Text))
			return 0
		}
		return time.Second
	})
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	return t.findShell()
}
