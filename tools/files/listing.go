package files

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/tools/internal/spill"
)

// cutDetails tells front ends, in Pi's fields, which limit a result ran into.
type cutDetails struct {
	Truncation         *truncation `json:"truncation,omitempty"`
	MatchLimitReached  int         `json:"matchLimitReached,omitempty"`
	ResultLimitReached int         `json:"resultLimitReached,omitempty"`
	EntryLimitReached  int         `json:"entryLimitReached,omitempty"`
	LinesTruncated     bool        `json:"linesTruncated,omitempty"`
}

// listing gathers the lines of a result, within its limits.
type listing struct {
	from string // the name of the folder that is searched
	// limit bounds the matches or paths, and maxBytes the text.
	limit, maxBytes int
	// forProgram has the result fail instead of stopping at a limit that was not asked for. A program would act on the part as if it were all.
	forProgram bool

	text    strings.Builder
	lines   int
	notes   []string
	skipped []string // the notes on what was not searched
	details cutDetails
}

// setLimits takes the limit that a call gives, and the one that the model has by default.
func (l *listing) setLimits(call *agent.Call, given, standard int) error {
	if given < 0 {
		return fmt.Errorf("limit is %d, but must be 1 or more", given)
	}
	l.limit, l.maxBytes = cmp.Or(given, standard), maxResultBytes
	if l.forProgram = call.Parent != nil; l.forProgram {
		l.limit, l.maxBytes = cmp.Or(given, math.MaxInt), spill.ProgramLimit
	}
	return nil
}

// add reports whether the line still fitted.
func (l *listing) add(line string) bool {
	if l.text.Len()+len(line) > l.maxBytes && !l.full() {
		l.details.Truncation = &truncation{Truncated: true, TruncatedBy: "bytes", OutputLines: l.lines, MaxBytes: l.maxBytes}
		l.note("Stopped at the 50 KiB limit; ask for less.")
	}
	if l.full() {
		return false
	}
	l.text.WriteString(line + "\n")
	l.lines++
	return true
}

func (l *listing) full() bool { return l.details.Truncation != nil }

func (l *listing) note(format string, args ...any) {
	l.notes = append(l.notes, fmt.Sprintf(format, args...))
}

func (l *listing) noteLimit(limit int, what string) {
	l.note("Stopped at the limit of %d %s; there are more. Raise limit or ask for less.", limit, what)
}

// usablePath turns a path from the search's root into one that the other tools take.
func (l *listing) usablePath(path string) string {
	path = filepath.Join(l.from, path)
	if path == "~" || strings.HasPrefix(path, "~/") {
		return "./" + path
	}
	return path
}

func (l *listing) result(value any, ifEmpty string) (agent.Result, error) {
	if l.forProgram && l.full() {
		return agent.Result{}, fmt.Errorf("the results are over %d MiB; ask for less, or give a limit", l.maxBytes>>20)
	}
	shown := strings.TrimSuffix(l.text.String(), "\n")
	if l.lines == 0 {
		shown = ifEmpty
	}
	if len(l.notes) > 0 {
		shown += "\n\n[" + strings.Join(l.notes, " ") + "]"
	}
	result := agent.Result{Content: llm.Text(shown), Value: value}
	if l.details != (cutDetails{}) {
		result.Details = l.details
	}
	return result, nil
}

// displayName quotes a name that could otherwise pass for several lines of a result.
func displayName(name string) string {
	if strings.ContainsFunc(name, unicode.IsControl) || !utf8.ValidString(name) {
		return strconv.Quote(name)
	}
	return name
}

// withValue declares what programs get from a tool that builds its own result.
func withValue[T any](tool *agent.Tool) *agent.Tool {
	tool.Returns = reflect.TypeFor[T]()
	return tool
}
