package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

const (
	notesFile  = "notes.txt"
	stepOutput = 1024
)

// row is one piece of work, with what pi-dsh must reach on it.
type row struct {
	name, title string
	run         func(*bench, context.Context) (sample, error)
	targets     []target
}

// skipped is why a program does not take part in a row.
type skipped string

func (s skipped) Error() string { return string(s) }

func allRows() []row {
	return []row{
		{"reply", "One reply with -p", reply, []target{faster(pi, 12), faster(codex, 4), lighter(pi, 50), requestAtMost(24_000)}},
		{"steps", "Each of 200 shell steps, 1 KB of output", steps(200), []target{faster(pi, 3), lighter(pi, 25)}},
		{"long", "Each of 2,000 such steps, no compaction", steps(2000), []target{under(2, "steps")}},
		{"tui", "TUI ready for typing", typing(true), []target{faster(pi, 6)}},
		{"tui-silent", "The same on a terminal that answers no queries", typing(false), []target{faster(pi, 6)}},
		{"resume", "Continue a 50 MB session of 10,000 turns, compacted to its last 40", resume(40), []target{faster(pi, 6), lighter(pi, 100.0/3)}},
		{"resume-whole", "The same never compacted, so that all of it is sent", resume(sessionTurns), []target{faster(pi, 6), lighter(pi, 100.0/3)}},
		{"flood", "A command prints 500 MB", flood, []target{faster(pi, 3), lighter(pi, 40)}},
	}
}

func reply(b *bench, ctx context.Context) (sample, error) { return b.converse(ctx, conversation{}) }

// steps leaves start-up out: its time runs from the first request to the last.
func steps(count int) func(*bench, context.Context) (sample, error) {
	return func(b *bench, ctx context.Context) (sample, error) {
		if count > 200 && b.source == "" {
			return sample{}, skipped("not run: it would take minutes, and no target depends on it")
		}
		c := conversation{proof: proseMark, times: count}
		for i := range count {
			// No two are alike, or guards against loops would step in.
			c.commands = append(c.commands, fmt.Sprintf("cat %s # step %d", notesFile, i))
		}
		s, err := b.converse(ctx, c)
		s.time, s.cpu = s.loop/time.Duration(count), s.cpu/time.Duration(count)
		return s, err
	}
}

func typing(answersQueries bool) func(*bench, context.Context) (sample, error) {
	return func(b *bench, ctx context.Context) (sample, error) { return b.readyForTyping(ctx, answersQueries) }
}

func resume(kept int) func(*bench, context.Context) (sample, error) {
	sizes := map[string]int64{}
	return func(b *bench, ctx context.Context) (sample, error) {
		if !b.piSessions {
			return sample{}, skipped("does not read Pi's sessions")
		}
		path := filepath.Join(b.home, fmt.Sprintf("kept-%d.jsonl", kept))
		if sizes[path] == 0 {
			if err := writeSession(path, b.workspace, kept); err != nil {
				return sample{}, err
			}
			info, err := os.Stat(path)
			if err != nil {
				return sample{}, err
			}
			sizes[path] = info.Size()
		}
		// What the run before added is cut off.
		if err := os.Truncate(path, sizes[path]); err != nil {
			return sample{}, err
		}
		return b.converse(ctx, conversation{args: []string{"--session", path}, proof: turnMark, times: kept})
	}
}

func flood(b *bench, ctx context.Context) (sample, error) {
	// The proof is a sum, so that the command's own text does not hold it.
	const command = "yes 'a line of output from a build that has far too much to say about its work' | head -c 500000000; echo; echo end-$((40+2))"
	return b.converse(ctx, conversation{commands: []string{command}, proof: "end-42", times: 1})
}
