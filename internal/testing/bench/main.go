// Command bench times whole processes of pi-dsh and its peers on one scripted
// model, and says which targets hold. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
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
	leastRuns   int
}

func main() {
	var opts options
	var rowNames []string
	for _, r := range allRows() {
		rowNames = append(rowNames, r.name)
	}
	pflag.StringSliceVar(&opts.rows, "rows", rowNames, "the work to measure")
	pflag.StringSliceVar(&opts.peers, "peers", []string{pi, codex, opencode, floor, cat}, "the programs to set beside pi-dsh")
	pflag.StringToStringVar(&opts.programs, "program", nil, "NAME=PATH, in place of the build or the program on PATH; before=PATH adds an earlier pi-dsh")
	pflag.DurationVar(&opts.budget, "budget", 3*time.Second, "how long to go on repeating one row with one program")
	pflag.IntVar(&opts.leastRuns, "runs", 3, "the fewest runs of one row with one program, whatever the budget")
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
	names := slices.AppendSeq(append([]string{ours}, opts.peers...), maps.Keys(opts.programs))
	contenders, err := pick(allContenders(), names, func(c *contender) string { return c.name })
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
		entrants := slices.DeleteFunc(slices.Clone(benches), func(b *bench) bool { return !slices.Contains(r.programs, b.name) })
		all[r.name] = measure(ctx, r, entrants, opts)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		report(out, r, entrants, all)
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
	installed := filepath.Join(scratch, "bin", c.name)
	switch {
	case chosen != "" && (c.source != "" || c.name == before):
		return installed, install(chosen, installed)
	case chosen != "":
		return filepath.Abs(chosen)
	case c.source == "":
		return exec.LookPath(c.name)
	}
	program := filepath.Join(scratch, "built", c.name)
	build := exec.CommandContext(ctx, "go", "build", "-o", program, module+"/"+c.source)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", c.name, err, output)
	}
	return installed, install(program, installed)
}

// install gives every build the same start. How a file was written decides in what pieces
// the kernel caches it, which moves the resident size of the same program by a tenth.
func install(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	// In a process of its own, because a child forked meanwhile would hold the copy open for writing.
	if output, err := exec.Command("cp", from, to).CombinedOutput(); err != nil {
		return fmt.Errorf("copying %s: %w\n%s", from, err, output)
	}
	return nil
}
