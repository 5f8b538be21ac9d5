// Command bench times whole processes of pi-dsh and its peers on one scripted
// model, and says which targets hold. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

const module = "github.com/pi-dsh/pi-dsh"

type options struct {
	rows, peers []string
	programs    map[string]string
	budget      time.Duration
}

func main() {
	var opts options
	var rowNames []string
	for _, r := range allRows() {
		rowNames = append(rowNames, r.name)
	}
	pflag.StringSliceVar(&opts.rows, "rows", rowNames, "the work to measure")
	pflag.StringSliceVar(&opts.peers, "peers", []string{pi, codex, opencode, floor}, "the programs to set beside pi-dsh")
	pflag.StringToStringVar(&opts.programs, "program", nil, "NAME=PATH, in place of the build or the program on PATH")
	pflag.DurationVar(&opts.budget, "budget", 3*time.Second, "how long to go on repeating one row with one program")
	pflag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout, opts)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run fails when pi-dsh cannot do a row. A missed target is only reported, since a busy machine misses any.
func run(ctx context.Context, out io.Writer, opts options) error {
	rows, err := pick(allRows(), opts.rows, func(r row) string { return r.name })
	if err != nil {
		return err
	}
	contenders, err := pick(allContenders(), append(opts.peers, ours), func(c *contender) string { return c.name })
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "pi-dsh-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	var benches []*bench
	for _, c := range contenders {
		program, err := locate(ctx, c, opts.programs[c.name], scratch)
		if errors.Is(err, exec.ErrNotFound) {
			fmt.Fprintf(out, "%s: not on PATH, so left out\n", c.name)
			continue
		} else if err != nil {
			return err
		}
		b, err := newBench(c, program, filepath.Join(scratch, c.name))
		if err != nil {
			return err
		}
		defer b.model.Close()
		fmt.Fprintf(out, "%s: %s\n", c.name, b.warmUp(ctx))
		benches = append(benches, b)
	}
	all := results{}
	var failures error
	for _, r := range rows {
		all[r.name] = measure(ctx, r, benches, opts.budget)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		report(out, r, benches, all)
		if err := all[r.name][ours].err; err != nil {
			failures = errors.Join(failures, fmt.Errorf("pi-dsh failed the row %s", r.name))
		}
	}
	return failures
}

// pick keeps the named items, in their own order.
func pick[T any](items []T, names []string, nameOf func(T) string) ([]T, error) {
	var known []string
	for _, item := range items {
		known = append(known, nameOf(item))
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(items, func(item T) bool { return !slices.Contains(names, nameOf(item)) }), nil
}

func locate(ctx context.Context, c *contender, chosen, scratch string) (string, error) {
	switch {
	case chosen != "":
		return filepath.Abs(chosen)
	case c.source == "":
		return exec.LookPath(c.name)
	}
	program := filepath.Join(scratch, "bin", c.name)
	build := exec.CommandContext(ctx, "go", "build", "-o", program, module+"/"+c.source)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", c.name, err, output)
	}
	return program, nil
}
