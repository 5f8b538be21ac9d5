package files

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/leaf/toolcall"
)

const (
	diffContext = 4
	// maxDiffBytes keeps the rewrite of a large file from swelling the session.
	maxDiffBytes = 128 << 10
)

// changeDetails is what front ends show of a write or an edit, in Pi's fields.
type changeDetails struct {
	toolcall.Details
	added, removed int
}

func describeChange(name, before, after string) changeDetails {
	width := len(strconv.Itoa(max(strings.Count(before, "\n"), strings.Count(after, "\n")) + 1))
	before, after, skipped := changedPart(before, after)
	// The edits come from these very texts, so they are always consistent with them.
	unified, _ := udiff.ToUnifiedDiff(name, name, before, udiff.Lines(before, after), diffContext)

	var details changeDetails
	var diff strings.Builder
	gap := strings.Repeat(" ", width+2) + "...\n"
	for _, hunk := range unified.Hunks {
		hunk.FromLine += skipped
		hunk.ToLine += skipped
		if hunk.FromLine > 1 {
			diff.WriteString(gap)
		}
		from, to := hunk.FromLine, hunk.ToLine
		for _, line := range hunk.Lines {
			if line.Kind != udiff.Equal && details.FirstChangedLine == 0 {
				details.FirstChangedLine = to
			}
			sign, number := ' ', from
			switch line.Kind {
			case udiff.Insert:
				sign, number = '+', to
				to, details.added = to+1, details.added+1
			case udiff.Delete:
				sign = '-'
				from, details.removed = from+1, details.removed+1
			case udiff.Equal:
				from, to = from+1, to+1
			}
			if diff.Len() <= maxDiffBytes {
				fmt.Fprintf(&diff, "%c%*d %s\n", sign, width, number, strings.TrimRight(text.Head(line.Content, maxDiffBytes), "\r\n"))
			}
		}
	}
	if diff.Len() > maxDiffBytes {
		diff.WriteString(gap)
	} else {
		details.Patch = unified.String()
	}
	details.Diff = strings.TrimSuffix(diff.String(), "\n")
	return details
}

// changedPart drops the lines that both texts start and end with, except for
// context, so that a diff costs what the change costs and not what the file does.
func changedPart(a, b string) (_, _ string, skippedLines int) {
	head, tail := 0, 0
	for head < len(a) && head < len(b) && a[head] == b[head] {
		head++
	}
	for head+tail < len(a) && head+tail < len(b) && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	for range diffContext + 1 {
		head = strings.LastIndexByte(a[:max(head, 0)], '\n')
		_, rest, _ := strings.Cut(a[len(a)-tail:], "\n")
		tail = len(rest)
	}
	head++
	return a[head : len(a)-tail], b[head : len(b)-tail], strings.Count(a[:head], "\n")
}
