package files

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// maxLoadedBytes is the largest file that is hashed, or held in memory to be changed.
const maxLoadedBytes = 64 << 20

// version is the SHA-256 of a file's content.
type version [sha256.Size]byte

// quickVersion stands in for the hash where a pass over the whole file would
// cost too much: in reading the top of a huge log, and in a search.
func quickVersion(info fs.FileInfo) version {
	return sha256.Sum256(fmt.Appendf(nil, "%d %d", info.Size(), info.ModTime().UnixNano()))
}

// lineRange runs from one line up to, but not including, another.
type lineRange struct{ from, to int }

// endOfFile ends a range that reaches the last line.
const endOfFile = math.MaxInt

var allLines = lineRange{1, endOfFile}

// sighting is what an agent has been shown of one version of a file.
type sighting struct {
	version version
	// What a program has read stays out of the model's context, so the two are counted apart.
	model, programs coverage
}

// of gives the lines to which a call's result adds.
func (s *sighting) of(call *agent.Call) *coverage {
	if call.Parent != nil {
		return &s.programs
	}
	return &s.model
}

// knownTo gives the lines that a call's content can have come from. The model writes the programs, so they know what it does.
func (s *sighting) knownTo(call *agent.Call) coverage {
	if own := s.of(call); own.whole() || !s.model.whole() {
		return *own
	}
	return s.model
}

// coverage is the lines that one reader has been shown.
type coverage struct {
	shown []lineRange // exactly as the file has them
	calls []string    // the ids of the model's calls that showed them
	// completedBy is the call that first showed the last of the lines, unless the reader wrote them.
	completedBy string
}

// add counts the lines that a call has shown.
func (c *coverage) add(lines lineRange, call *agent.Call) {
	wasWhole := c.whole()
	if lines == allLines {
		c.shown, c.calls = nil, nil
	}
	if !c.whole() {
		c.shown, c.calls = append(slices.Clip(c.shown), lines), append(slices.Clip(c.calls), call.OriginID())
	}
	if !wasWhole && c.whole() && call.Name != "write" {
		c.completedBy = call.ID
	}
}

// firstUnseen returns the first line that has not been shown, or endOfFile.
func (c *coverage) firstUnseen() int {
	line := 1
	for _, r := range slices.SortedFunc(slices.Values(c.shown), func(a, b lineRange) int { return a.from - b.from }) {
		if r.from <= line {
			line = max(line, r.to)
		}
	}
	return line
}

func (c *coverage) whole() bool { return c.firstUnseen() == endOfFile }

func (w *workspace) sightingOf(path string) (sighting, bool) {
	stored, _ := w.seen.Load(path)
	s, known := stored.(sighting)
	return s, known
}

func (w *workspace) hasRead(path string) bool {
	resolved, _ := resolve(path) // a path that fails has not been read
	_, known := w.sightingOf(resolved)
	return known
}

// checkSeen refuses a change to content that this agent has not seen, and returns what it has seen.
func (w *workspace) checkSeen(name, path string, old original) (sighting, error) {
	seen, read := w.sightingOf(path)
	searched, found := w.searched.Load(path)
	switch {
	case read && seen.version == old.version:
		return seen, nil
	case found && searched == quickVersion(old.info):
		return sighting{version: old.version}, nil
	case read || found:
		return seen, fmt.Errorf("%w: %s has changed since you last read it; read it again, then redo your change", errStale, name)
	}
	return seen, fmt.Errorf("%w: %s exists, but you have not read it since this session was opened or rewound; read it (a part will do for edit), then try again", errNotObserved, name)
}

// checkReplaceable refuses to replace all of a file of which the caller has not been shown a part.
func checkReplaceable(call *agent.Call, name string, old original) error {
	const otherwise = "use edit; to discard the file, delete it first"
	known := old.seen.knownTo(call)
	showedIt := func(b llm.Block) bool { return b.ID == known.completedBy }
	switch {
	case old.info == nil || old.info.Size() == 0:
		return nil
	case known.whole() && old.text != "" && known.completedBy != "" && slices.ContainsFunc(call.Agent.LastCalls(), showedIt):
		return fmt.Errorf("%w: you wrote this before you saw what %s holds, so it is unchanged; look at what read has now returned, then write or edit", errNotObserved, name)
	case known.whole():
		return nil
	case old.tooLarge() || !old.isText():
		return fmt.Errorf("%w: read cannot show all of %s as it is (it is too large, binary, or not UTF-8), so write would lose some of it; %s", errNotObserved, name, otherwise)
	case old.seen.programs.whole():
		return fmt.Errorf("%w: only a program has seen all of %s as it is now, so write could lose some of it; read it yourself, or %s", errNotObserved, name, otherwise)
	}
	return fmt.Errorf("%w: only part of %s, or none, is in your context, so write would lose the rest; read on from offset=%d, or %s", errNotObserved, name, known.firstUnseen(), otherwise)
}

// forget drops all that the agent has seen.
func (w *workspace) forget() {
	w.seen.Clear()
	w.searched.Clear()
}

// forgetLost drops the lines that pruning or a summary has taken from the model, which would rewrite the file from memory.
func (w *workspace) forgetLost(_ context.Context, req *agent.Request) error {
	log := req.Agent.Log()
	if reshaped := log.Reshaped(); w.reshaped.Swap(reshaped) != reshaped {
		w.keepOnly(log.IntactResults())
	}
	return nil
}

// keepOnly drops the lines that any other call has shown.
func (w *workspace) keepOnly(intact map[string]bool) {
	for path, stored := range w.seen.Range {
		seen := stored.(sighting)
		for _, lines := range []*coverage{&seen.model, &seen.programs} {
			if slices.ContainsFunc(lines.calls, func(id string) bool { return !intact[id] }) {
				*lines = coverage{}
				w.seen.Store(path, seen)
			}
		}
	}
}

// followReplacement counts what an extension's own read, write or edit has
// seen. Otherwise replacing one of them would lock the others out for good.
func (w *workspace) followReplacement(ctx context.Context, call *agent.Call, result *agent.Result) {
	if !result.Ran || result.IsError || !call.Tool.Foreign || !slices.Contains([]string{"read", "write", "edit"}, call.Name) {
		return
	}
	args := gjson.ParseBytes(call.Args)
	name := args.Get("path").Str
	path, _ := resolve(lookalike(w.absolute(name))) // a path that fails has not been seen
	before, _ := w.sightingOf(path)
	known := before.knownTo(call)
	// Its path may not be on this machine, and then there is nothing to record.
	_, _ = w.observe(ctx, call, name, func(file io.Reader, size int64) (agent.Result, lineRange, error) {
		switch {
		case call.Name == "read":
			// It is taken to page as Pi's read does, and so as ours does.
			_, shown, err := showText(file, size, readArgs{name, int(args.Get("offset").Int()), int(args.Get("limit").Int())})
			return agent.Result{}, shown, err
		case call.Name == "write" || known.whole():
			return agent.Result{}, allLines, nil
		}
		return agent.Result{}, lineRange{}, nil
	})
}
