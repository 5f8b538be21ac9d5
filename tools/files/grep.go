package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/leaf/walk"
)

type grepArgs struct {
	Pattern    string `json:"pattern"`
	Path       string `json:"path,omitempty"`
	Glob       string `json:"glob,omitempty"`
	IgnoreCase bool   `json:"ignoreCase,omitempty"`
	Literal    bool   `json:"literal,omitempty"`
	Context    int    `json:"context,omitempty"`
	Limit      int    `json:"limit,omitempty"`
}

// grepResult is what programs get from grep.
type grepResult struct {
	Matches   []grepMatch `json:"matches"`
	Truncated bool        `json:"truncated"`
	Skipped   []string    `json:"skipped,omitempty"`
}

type grepMatch struct {
	Path string `json:"path"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// search is one call of grep.
type search struct {
	listing
	pattern     *pattern
	root        string
	context     int
	value       grepResult
	passed      skipped
	quoted      []fileHits             // the files that the result has lines of
	withheld    func(path string) bool // nil if every file may be read
	anyWanted   bool                   // some file fitted the glob
	beyondASCII bool                   // the pattern could miss text in another encoding
}

func (w *workspace) grep(ctx context.Context, call *agent.Call, in grepArgs) (agent.Result, error) {
	s := &search{root: w.absolute(in.Path), context: min(max(in.Context, 0), maxReadLines), value: grepResult{Matches: []grepMatch{}}}
	limitErr := s.setLimits(call, in.Limit, 100)
	var patternErr error
	s.pattern, patternErr = compilePattern(in.Pattern, in.Literal, in.IgnoreCase)
	wanted, globErr := w.globIn(s.root, in.Glob)
	if err := cmp.Or(limitErr, patternErr, globErr); err != nil {
		return agent.Result{}, err
	}
	s.from, s.withheld = w.nameFor(s.root), call.Withheld
	s.beyondASCII = strings.ContainsFunc(in.Pattern, func(r rune) bool { return r >= utf8.RuneSelf })
	info, err := os.Stat(s.root)
	switch {
	case err != nil:
	case info.IsDir():
		err = s.tree(ctx, w.dir, wanted)
	case info.Mode().IsRegular():
		name := filepath.Base(s.root)
		s.root, s.from = filepath.Dir(s.root), filepath.Dir(s.from)
		found := s.scan(ctx, &scanner{matcher: matcher{pattern: s.pattern}}, name)
		if err = found.err; err == nil {
			s.report(found)
		}
	default:
		err = errors.New("it is a pipe, socket or device")
	}
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return agent.Result{}, failure("search", in.Path, err)
	}
	if s.details.LinesTruncated {
		s.note("Lines are cut at %d characters; read shows them whole.", maxLineChars)
	}
	if info.IsDir() && in.Glob != "" && !s.anyWanted {
		s.note("No file was searched, because none fits the glob; it is written as *.ts, *.{ts,js} or src/**.")
		s.skipped = append(s.skipped, s.notes[len(s.notes)-1])
	}
	if s.lines == 0 && !in.Literal && strings.Contains(in.Pattern, `\|`) {
		s.note(`Here \| is a plain bar; write | for "or".`)
	}
	s.noteSkipped(s.passed, wanted)
	s.value.Skipped = s.skipped
	for _, file := range s.quoted {
		if path, err := resolve(s.pathOf(file.path)); err == nil {
			w.searched.Store(path, file.version)
		}
	}
	return s.result(s.value, "No matches.")
}

// batch is files that one worker scans in a row, which costs less than handing over each.
type batch struct {
	paths []string
	found chan []fileHits
}

const batchSize = 32

// tree scans files in parallel but reports them in the walk's order, so that a
// search gives the same answer each time, even when it stops at its limit.
func (s *search) tree(ctx context.Context, workspace string, wanted func(string) bool) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	workers := runtime.GOMAXPROCS(0)
	todo, inOrder := make(chan batch, 4*workers), make(chan batch, 4*workers)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			sc := &scanner{matcher: matcher{pattern: s.pattern}}
			for b := range todo {
				b.found <- s.scanBatch(ctx, sc, b.paths)
			}
		})
	}
	running.Go(func() {
		for b := range inOrder {
			for _, found := range <-b.found {
				if ctx.Err() == nil && !s.report(found) {
					stop()
				}
			}
		}
	})
	var paths []string
	flush := func() {
		b := batch{paths, make(chan []fileHits, 1)}
		todo <- b
		inOrder <- b
		paths = make([]string, 0, batchSize)
	}
	passed, err := walk.Tree(ctx, s.root, workspace, func(e walk.Entry) bool {
		if e.Type&fs.ModeSymlink != 0 {
			s.passed.addLink(s.root, e.Path, wanted)
		}
		if e.Type.IsRegular() && wanted(e.Path) {
			s.anyWanted = true
			if s.withheld != nil && s.withheld(s.pathOf(e.Path)) {
				s.passed.withheld = append(s.passed.withheld, e.Path)
			} else if paths = append(paths, e.Path); len(paths) == batchSize {
				flush()
			}
		}
		return true
	})
	flush()
	close(todo)
	close(inOrder)
	running.Wait()
	s.passed.Unreadable, s.passed.Ignored = append(s.passed.Unreadable, passed.Unreadable...), passed.Ignored
	if s.value.Truncated {
		return nil // the walk was only stopped
	}
	return err
}

func (s *search) scanBatch(ctx context.Context, sc *scanner, paths []string) (all []fileHits) {
	size := 0
	for _, path := range paths {
		if found := s.scan(ctx, sc, path); len(found.lines) > 0 || found.err != nil || found.binary || found.otherEncoding {
			if all, size = append(all, found), size+found.size; size > s.maxBytes {
				break // the result ends within these
			}
		}
	}
	return all
}

// report adds one file's lines to the result and says whether there is room for more.
func (s *search) report(found fileHits) bool {
	switch {
	case found.err != nil:
		s.passed.Unreadable = append(s.passed.Unreadable, found.path)
	case found.binary:
		s.passed.binary = append(s.passed.binary, found.path)
	case found.otherEncoding:
		s.passed.otherEncoding = append(s.passed.otherEncoding, found.path)
	}
	path := s.usablePath(found.path)
	name, last := displayName(path), -s.context
	for i, line := range found.lines {
		atLimit := len(s.value.Matches) == s.limit
		if atLimit && line.matches {
			s.details.MatchLimitReached, s.value.Truncated = s.limit, true
			s.noteLimit(s.limit, "matches")
			return false
		}
		if atLimit && line.number > last+s.context {
			continue
		}
		separator := "-"
		if line.matches {
			separator, last = ":", line.number
		}
		if !s.add(fmt.Sprintf("%s%s%d%[2]s %[4]s", name, separator, line.number, line.text)) {
			s.value.Truncated = true
			return false
		}
		if i == 0 {
			s.quoted = append(s.quoted, found)
		}
		s.details.LinesTruncated = s.details.LinesTruncated || line.cut
		if line.matches {
			s.value.Matches = append(s.value.Matches, grepMatch{path, line.number, line.text})
		}
	}
	return true
}

func (s *search) pathOf(relative string) string {
	return strings.TrimSuffix(s.root, "/") + "/" + relative
}
