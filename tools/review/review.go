// Package review is the pack that has a read-only child look over changes.
package review

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// maxPatchBytes bounds the patch in the reviewer's task. It can read the rest from the files.
const maxPatchBytes = 120 << 10

// Options connect the pack to the session.
type Options struct {
	// SessionPatch is what the session has changed; empty if nothing.
	SessionPatch func(context.Context) (string, error)
	// Withheld reports whether the user's rules keep a file, given from the workspace's root, from models.
	Withheld func(path string) bool
	// Ask runs a child that cannot change anything, and returns its answer in the shape of schema.
	Ask func(ctx context.Context, task string, schema json.RawMessage) (json.RawMessage, error)
}

type report struct {
	Findings []finding `json:"findings" doc:"Empty if you found nothing wrong."`
	Summary  string    `json:"summary" doc:"One or two sentences."`
}

type finding struct {
	File     string `json:"file" doc:"From the workspace's root."`
	Line     int    `json:"line" doc:"In the file as it is now."`
	Severity string `json:"severity" enum:"high,medium,low"`
	Problem  string `json:"problem" doc:"What goes wrong, for which input, and the fix."`
}

const task = `Review the changes below. Read the files around them before you judge. Report only real faults that the changes bring in or leave: wrong results, lost data, security holes, missing cases, tests that prove nothing. Leave out matters of taste. Change nothing.

`

// Pack gives an agent /review.
func Pack(a *agent.Agent, opts Options) *agent.Pack {
	run := func(ctx context.Context, base string) (string, error) {
		patch, err := changes(ctx, a.Workspace(), base, opts)
		if err != nil || patch == "" {
			return "There are no changes to review.", err
		}
		dotenv.LearnPrinted(patch)
		if len(patch) > maxPatchBytes {
			patch = text.Head(patch, maxPatchBytes) + "\n(The patch is cut off here. Read these files yourself:)\n" + headings(patch[maxPatchBytes:])
		}
		answer, err := opts.Ask(ctx, task+patch, agent.SchemaOf[report]())
		var found report
		if err == nil {
			err = json.Unmarshal(answer, &found)
		}
		if err != nil {
			return "", fmt.Errorf("the review did not finish: %w", err)
		}
		// The model hears it too, so that "fix the first one" means something.
		return found.String(), a.AddMessage(llm.NewCustom("pi-dsh/review", "The user had the changes reviewed, and was shown this:\n"+found.String(), false))
	}
	return &agent.Pack{Name: "review", Commands: []agent.Command{{
		Name: "review", Usage: "[base]", Description: "Have a read-only agent review this session's changes, or all since a git ref", Run: run, Yields: true,
	}}}
}

func headings(patch string) string {
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(patch)), func(line string) bool { return !strings.HasPrefix(line, "diff --git ") }), "")
}

// changes are the session's own or, if it has none, those that are not committed. With a base they are all since the branch left it.
func changes(ctx context.Context, dir, base string, opts Options) (string, error) {
	if base == "" {
		if patch, err := opts.SessionPatch(ctx); patch != "" || err != nil {
			return patch, err
		}
	}
	since, err := proc.AskGit(ctx, dir, "merge-base", "--end-of-options", cmp.Or(base, "HEAD"), "HEAD")
	if err != nil && base == "" {
		return "", nil // there is no repository, or no commit
	} else if err != nil {
		return "", fmt.Errorf("cannot compare with %q; name a branch or commit: %w", base, err)
	}
	patch, err := patchSince(ctx, dir, strings.TrimSpace(since), opts.Withheld)
	if err != nil {
		return "", err
	}
	untracked, err := proc.AskGit(ctx, dir, "ls-files", "--others", "--exclude-standard")
	if untracked != "" {
		patch = "New files, which you must read:\n" + text.Head(untracked, 8<<10) + "\n" + patch
	}
	return patch, err
}

func patchSince(ctx context.Context, dir, commit string, withheld func(path string) bool) (string, error) {
	names, err := proc.AskGit(ctx, dir, "diff-index", "--name-only", "-z", "--relative", commit, "--")
	if err != nil {
		return "", err
	}
	args := []string{"diff-index", "-p", "--relative", "--no-ext-diff", "--no-textconv", commit, "--", "."}
	var hidden []string
	for name := range strings.SplitSeq(names, "\x00") {
		if name != "" && withheld(name) {
			hidden, args = append(hidden, name), append(args, ":(exclude,literal)"+name)
		}
	}
	patch, err := proc.AskGit(ctx, dir, args...)
	return checkpoint.NameWithheld(hidden) + patch, err
}

func (r report) String() string {
	if len(r.Findings) == 0 {
		return "No findings. " + r.Summary
	}
	var b strings.Builder
	for _, f := range slices.SortedStableFunc(slices.Values(r.Findings), func(a, b finding) int {
		return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line)
	}) {
		fmt.Fprintf(&b, "%s:%d: %s: %s\n", text.OneLine(f.File), f.Line, f.Severity, text.OneLine(f.Problem))
	}
	return b.String() + text.Count(len(r.Findings), "finding") + ". " + r.Summary
}
