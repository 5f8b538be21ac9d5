// Package prompt asks a sign-in's questions on a plain terminal, or reads the answers from a pipe, a line each.
package prompt

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muesli/cancelreader"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm/signin"
)

// Prompter is a [signin.User]. It takes one question at a time.
type Prompter struct {
	in, out *os.File
	// input is swapped for each question, since a cancelled reader cannot be used again.
	input struct{ io.Reader }
	piped *bufio.Scanner // nil on a terminal
}

// New makes a prompter that reads from in and writes to out.
func New(in, out *os.File) *Prompter {
	p := &Prompter{in: in, out: out}
	if !term.IsTerminal(int(in.Fd())) {
		p.piped = bufio.NewScanner(transform.NewReader(&p.input, unicode.BOMOverride(transform.Nop)))
	}
	return p
}

// Tell implements [signin.User].
func (p *Prompter) Tell(message string) { fmt.Fprintln(p.out, text.Inert(message)) }

// Choose implements [signin.User]. It takes an option's number or its first word, and never reads a pipe.
func (p *Prompter) Choose(ctx context.Context, title string, options []string) (int, error) {
	if p.piped != nil {
		return 0, signin.ErrNoAnswer
	}
	p.Tell(title)
	for i, option := range options {
		p.Tell(fmt.Sprintf("%3d  %s", i+1, option))
	}
	for {
		answer, err := p.Ask(ctx, signin.Question{Title: fmt.Sprintf("Choose 1 to %d", len(options))})
		if err != nil {
			return 0, err
		}
		answer = strings.ToLower(strings.TrimSpace(answer))
		if n, err := strconv.Atoi(answer); err == nil && n >= 1 && n <= len(options) {
			return n - 1, nil
		}
		if at := slices.IndexFunc(options, func(option string) bool { return strings.HasPrefix(strings.ToLower(option)+" ", answer+" ") }); at >= 0 {
			return at, nil
		}
	}
}

// Ask implements [signin.User].
func (p *Prompter) Ask(ctx context.Context, q signin.Question) (answer string, err error) {
	p.input.Reader = p.in
	// This fails for a regular file, which never keeps a reader waiting.
	if cancellable, err := cancelreader.NewReader(p.in); err == nil {
		p.input.Reader = cancellable
		defer cancellable.Close()
		defer context.AfterFunc(ctx, func() { cancellable.Cancel() })()
	}
	if p.piped == nil {
		answer, err = p.askTerminal(q)
	} else if p.piped.Scan() {
		answer = p.piped.Text()
	} else if err = p.piped.Err(); err == nil {
		err = signin.ErrNoAnswer
	}
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	return answer, err
}

func (p *Prompter) askTerminal(q signin.Question) (string, error) {
	if q.Detail != "" {
		p.Tell(q.Detail)
	}
	// Raw mode, because a terminal's own line editing cuts a long token short.
	before, err := term.MakeRaw(int(p.in.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(p.in.Fd()), before) }() // fails only if the terminal is gone
	editor := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{p.input, p.out}, text.Inert(q.Title)+": ")
	var answer string
	if q.Secret {
		answer, err = editor.ReadPassword(text.Inert(q.Title) + " (input is hidden): ")
	} else {
		answer, err = editor.ReadLine()
	}
	if err != nil {
		fmt.Fprint(p.out, "\r\n")
	}
	if errors.Is(err, io.EOF) { // Ctrl-C or Ctrl-D
		return "", context.Canceled
	}
	return answer, err
}
