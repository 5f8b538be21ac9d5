package lsp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/jsonrpc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// quietPeriod ends a burst of reports, since the protocol does not mark the last.
const quietPeriod = 100 * time.Millisecond

// The codes with which a server says that a request is worth repeating.
const (
	codeContentModified = -32801
	codeServerCancelled = -32802
)

// problem is an error in a file.
type problem struct {
	path    string
	at      position
	message string
	// line is the text of its line, if the file is open.
	line string
}

// problems returns every error that the server knows of once it has checked path, that file's first.
func (c *client) problems(ctx context.Context, path string) ([]problem, error) {
	if err := c.awaitReport(ctx, path); err != nil {
		return nil, err
	}
	if c.pulls.Load() {
		if err := c.pullReports(ctx); err != nil {
			return nil, err
		}
	}
	var own, others []problem
	c.mu.Lock()
	defer c.mu.Unlock()
	for file, r := range c.reports {
		if file == path {
			own = c.errorsIn(file, r)
		} else {
			others = append(others, c.errorsIn(file, r)...)
		}
	}
	slices.SortStableFunc(others, func(a, b problem) int { return cmp.Compare(a.path, b.path) })
	return append(own, others...), nil
}

func (c *client) errorsIn(path string, r report) (found []problem) {
	var lines []string
	if open := c.documents[path]; open != nil && len(r.Diagnostics) > 0 {
		lines = strings.Split(open.text, "\n")
	}
	for _, d := range r.Diagnostics {
		if d.isError() {
			found = append(found, problem{path, d.Range.Start, text.OneLine(d.Message), lineAt(lines, d.Range.Start)})
		}
	}
	slices.SortStableFunc(found, func(a, b problem) int { return a.at.Line - b.at.Line })
	return found
}

func lineAt(lines []string, at position) string {
	if at.Line < 0 || at.Line >= len(lines) {
		return ""
	}
	return strings.TrimSpace(lines[at.Line])
}

// awaitReport waits for a report on the file's present version, or to learn that the server must be asked.
func (c *client) awaitReport(ctx context.Context, path string) error {
	for !c.pulls.Load() {
		c.mu.Lock()
		r, reported := c.reports[path]
		c.mu.Unlock()
		var quiet <-chan time.Time
		if reported && (r.Version == 0 || r.Version >= c.documents[path].version) {
			quiet = time.After(quietPeriod)
		}
		select {
		case <-c.news:
		case <-quiet:
			return nil
		case <-c.conn.Done():
			return jsonrpc.ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// pullReports replaces the reports with new ones on the open files.
func (c *client) pullReports(ctx context.Context) error {
	reports := map[string]report{}
	for path := range c.documents {
		var answer struct{ Items []diagnostic }
		if err := c.request(ctx, "textDocument/diagnostic", documentAt(path), &answer); err != nil {
			return err
		}
		reports[path] = report{Diagnostics: answer.Items}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reports = reports
	return nil
}

// request asks again for as long as the server says that it is not ready.
func (c *client) request(ctx context.Context, method string, params, result any) error {
	for {
		err := c.conn.Call(ctx, method, params, result)
		refusal, refused := errors.AsType[*jsonrpc.Error](err)
		if !refused || !slices.Contains([]int{codeContentModified, codeServerCancelled, jsonrpc.CodeCancelled}, refusal.Code) {
			return err
		}
		select {
		case <-time.After(quietPeriod):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// without takes one match of each known problem out of all. Line numbers move with
// an edit, so problems match by their message, first those whose lines read the same.
func without(all, known []problem) []problem {
	type key struct{ path, message, line string }
	all, known = slices.Clone(all), slices.Clone(known)
	for _, keyOf := range []func(problem) key{
		func(p problem) key { return key{p.path, p.message, p.line} },
		func(p problem) key { return key{p.path, p.message, ""} },
	} {
		wanted, matched := map[key]int{}, map[key]int{}
		for _, p := range known {
			wanted[keyOf(p)]++
		}
		all = slices.DeleteFunc(all, func(p problem) bool {
			k := keyOf(p)
			if matched[k] == wanted[k] {
				return false
			}
			matched[k]++
			return true
		})
		known = slices.DeleteFunc(known, func(p problem) bool {
			matched[keyOf(p)]--
			return matched[keyOf(p)] >= 0
		})
	}
	return all
}
