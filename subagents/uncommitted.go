package subagents

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/workspace/checkpoint"
)

// commitStart commits the uncommitted work that the folder begins with. Otherwise
// git reset, checkout or clean would discard it there, and the merge then in Repo.
func (w *Worktree) commitStart(ctx context.Context) error {
	if err := w.hideEnvFiles(ctx); err != nil {
		return err
	}
	// What it cannot add, such as a repository without a commit, git does not discard either.
	_, _ = git(ctx, w.Path, "-c", "core.safecrlf=false", "add", "--all", "--ignore-errors")
	tree, err := git(ctx, w.Path, "write-tree")
	if err != nil {
		return err
	}
	if committed, err := git(ctx, w.Path, "rev-parse", "HEAD^{tree}"); err != nil || tree == committed {
		return err
	}
	w.Start, err = git(ctx, w.Path, "-c", "user.name=pi-dsh", "-c", "user.email=pi-dsh@localhost",
		"commit-tree", "--no-gpg-sign", "-p", "HEAD", "-m", "Work that was uncommitted when this copy was made", tree)
	if err == nil {
		_, err = git(ctx, w.Path, "update-ref", "HEAD", w.Start)
	}
	return err
}

// hideEnvFiles has git neither commit nor discard the keys that are not committed, since the branch may be pushed.
func (w *Worktree) hideEnvFiles(ctx context.Context) error {
	listing, err := git(ctx, w.Path, "ls-files", "-z", "-t", "--others", "--modified", "--exclude-standard", "--", "*.env*")
	escape := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`, "\n", "?").Replace
	for line := range strings.SplitSeq(listing, "\x00") {
		switch tag, name, _ := strings.Cut(line, " "); {
		case err != nil || !dotenv.HoldsSecrets(name):
		case tag == "?":
			err = appendTo(filepath.Join(w.Path, ".git/info/exclude"), "/"+escape(name))
		default:
			_, err = git(ctx, w.Path, "update-index", "--skip-worktree", "--", name)
		}
	}
	return err
}

// StartNote tells whoever works in the folder of its first commit. It is empty if there is none.
func (w *Worktree) StartNote() string {
	if w == nil || w.Start == "" {
		return ""
	}
	return "The commit " + text.Head(w.Start, 12) + " holds the user's uncommitted work. Keep it in your branch's history, and push it only if the user agrees."
}

// checkStartKept refuses to merge a file of Start once the checkout has left that commit,
// as git reset or a change of branch does: the file may have lost work that only Repo still has.
func (p *Places) checkStartKept(ctx context.Context, w *Worktree, span checkpoint.Span) error {
	if w == nil || w.Start == "" || !w.exists() {
		return nil
	}
	if _, err := git(ctx, w.Path, "merge-base", "--is-ancestor", w.Start, "HEAD"); err == nil {
		return nil
	}
	listing, err := git(ctx, w.Path, "diff-tree", "-r", "-z", "--name-only", "--no-commit-id", w.Start)
	if err != nil {
		return fmt.Errorf("nothing was merged, because the repository in %s is damaged; copy what you need from there: %w", w.Path, err)
	}
	uncommitted := strings.Split(listing, "\x00")
	changes, err := p.Files.Changes(ctx, span.From, span.To)
	for _, c := range changes {
		if slices.Contains(uncommitted, c.Path) {
			return fmt.Errorf("nothing was merged, because that could discard the user's uncommitted work, as in %s: the checkout has left the commit that holds it. Run git merge %s in %s, then merge again",
				checkpoint.Printable(c.Path), text.Head(w.Start, 12), w.Path)
		}
	}
	return err
}
