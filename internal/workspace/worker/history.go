package worker

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const stashRef = "refs/stash"

// aside is work that only the workspace's repository has.
type aside struct{ name, revision string }

// shownCommit is the commit whose work the files show. That is HEAD, unless it has none yet, or the files have been put back as they were sent.
func (s *server) shownCommit(ctx context.Context) string {
	treeOf := func(commit string) string {
		return string(askGit(ctx, s.folder.workspace(), "rev-parse", "--verify", "--quiet", commit+"^{tree}"))
	}
	switch head := treeOf("HEAD"); {
	case head == "":
		return s.firstCommit
	case head == treeOf(s.firstCommit):
		return "HEAD"
	}
	now, err := s.snapshot(ctx)
	if err == nil {
		if changes, err := s.files.Changes(ctx, s.start, now); err == nil && len(changes) == 0 {
			return s.firstCommit
		}
	}
	return "HEAD"
}

// namesSetAside is [setAside] for the child and its report.
func (s *server) namesSetAside(ctx context.Context) (names []string) {
	for _, work := range setAside(ctx, s.folder.workspace(), s.shownCommit(ctx)) {
		names = append(names, work.name)
	}
	return names
}

// setAside lists the stash, the branches and the detached heads that hold commits which shown lacks.
func setAside(ctx context.Context, root, shown string) (found []aside) {
	for _, ref := range askGitWords(ctx, root, "for-each-ref", "--no-merged="+shown, "--format=%(refname)", "refs/heads", stashRef) {
		found = append(found, aside{ref, ref})
	}
	for _, commit := range detachedHeads(ctx, root, shown) {
		found = append(found, aside{"commit " + shortID(commit) + " of a detached HEAD", commit})
	}
	return found
}

// leftCommit matches the reflog's entry for leaving a detached HEAD, by which git itself resolves @{-1}.
var leftCommit = regexp.MustCompile(`(?m)^checkout: moving from ([0-9a-f]{40,}) to `)

// detachedHeads lists the commits on no branch that are checked out, or that a checkout has left. What an amend, a reset or a rebase replaces is meant to go.
func detachedHeads(ctx context.Context, root, shown string) []string {
	left := askGitWords(ctx, root, "rev-parse", "--verify", "--quiet", "HEAD")
	for _, match := range leftCommit.FindAllSubmatch(askGit(ctx, root, "log", "--walk-reflogs", "--no-show-signature", "--format=%gs", "HEAD", "--"), -1) {
		left = append(left, string(match[1]))
	}
	stranded := askGitWords(ctx, root, slices.Concat([]string{"rev-list"}, left, []string{"--not", shown, "--branches", "--remotes", "--"})...)
	if len(stranded) == 0 {
		return nil
	}
	left = slices.DeleteFunc(left, func(commit string) bool { return !slices.Contains(stranded, commit) })
	return askGitWords(ctx, root, append([]string{"merge-base", "--independent"}, left...)...)
}

func askGitWords(ctx context.Context, root string, args ...string) []string {
	return strings.Fields(string(askGit(ctx, root, args...)))
}

func shortID(commit string) string { return commit[:min(len(commit), 12)] }

// patches has one for each stash, branch and detached head that is set aside. The repository
// shares no commit with the user's, so only a patch is of use at home.
func (s *server) patches(ctx context.Context) (parcels []parcel, _ error) {
	root, shown := s.folder.workspace(), s.shownCommit(ctx)
	diff := func(revisions ...string) []byte {
		return askGit(ctx, root, append([]string{"diff-tree", "-p", "--binary", "--root", "--no-commit-id"}, revisions...)...)
	}
	for _, work := range setAside(ctx, root, shown) {
		list := []string{"rev-list", "--max-count=1", work.revision, "--"}
		if work.revision == stashRef {
			list[1] = "--walk-reflogs"
		}
		for _, commit := range askGitWords(ctx, root, list...) {
			var patch []byte
			if work.revision == stashRef {
				patch = append(diff(commit+"^", commit), diff(commit+"^3")...) // the third parent, if any, has the untracked files
			} else {
				base := strings.TrimSpace(string(askGit(ctx, root, "merge-base", shown, commit)))
				patch = diff(cmp.Or(base, shown), commit)
			}
			if len(patch) == 0 {
				continue
			}
			name := path.Base(work.name) + "-" + shortID(commit) + ".patch"
			if work.revision == commit {
				name = "detached-" + shortID(commit) + ".patch"
			}
			if err := os.WriteFile(s.uploaded(name), patch, 0o600); err != nil {
				return nil, err
			}
			parcels = append(parcels, parcel{name: work.name, files: map[string]string{"patches/" + name: s.uploaded(name)}, bytes: int64(len(patch))})
		}
	}
	return parcels, nil
}

// historyOf gathers a nested repository as a bare one, without its settings and hooks, which could run commands at home.
// name is the path of its .git. The result is empty unless the repository has gained an object since the setup.
func (s *server) historyOf(ctx context.Context, name string) parcel {
	p, root := parcel{name: name, files: map[string]string{}}, s.folder.workspace()
	// A submodule's .git only says where the history is.
	gitDir := strings.TrimSuffix(string(askGit(ctx, filepath.Join(root, path.Dir(name)), "rev-parse", "--absolute-git-dir")), "\n")
	if !strings.HasPrefix(gitDir, root+"/") {
		return parcel{}
	}
	gained := false
	for _, part := range []string{"HEAD", "packed-refs", "shallow", "refs", "logs", "objects"} {
		_ = filepath.WalkDir(filepath.Join(gitDir, part), func(file string, entry fs.DirEntry, err error) error {
			// Git knows a repository by its refs folder, even an empty one.
			if err == nil && (entry.Type().IsRegular() || file == filepath.Join(gitDir, "refs")) {
				size, written := s.stat(file)
				p.add("repositories/"+path.Dir(name)+".git"+strings.TrimPrefix(file, gitDir), file, size)
				gained = gained || written && part == "objects"
			}
			return nil // what cannot be read cannot be sent
		})
	}
	if !gained {
		return parcel{}
	}
	return p
}
