package subagents

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
)

// initRepository gives the folder a repository of its own, on its branch. It borrows the objects, settings and hooks
// of Repo, and has a copy of its refs. One that git links to Repo would share the stash and the branches, and could delete the user's.
func (w *Worktree) initRepository(ctx context.Context) error {
	format := "sha1"
	if len(w.Base) > 40 {
		format = "sha256"
	}
	if _, err := git(ctx, w.Path, "init", "--quiet", "--template=", "--object-format="+format); err != nil {
		return err
	}
	if err := w.borrowSettings(ctx); err != nil {
		return err
	}
	own := filepath.Join(w.Path, ".git")
	theirs, common := disk.GitFolders(w.Repo)
	for name, folder := range map[string]string{"shallow": common, "info/exclude": common, "info/attributes": common, "info/sparse-checkout": theirs} {
		data, _ := os.ReadFile(filepath.Join(folder, name)) // most repositories lack some
		if err := appendTo(filepath.Join(own, name), string(data)); err != nil {
			return err
		}
	}
	// Repo may itself be a worktree, and be removed first. So what it borrows is named too.
	lenders := []string{filepath.Join(common, "objects")}
	borrowed, _ := os.ReadFile(filepath.Join(common, "objects/info/alternates")) // most borrow nothing
	lenders = append(lenders, slices.DeleteFunc(strings.Split(string(borrowed), "\n"), func(line string) bool { return !filepath.IsAbs(line) })...)
	if err := appendTo(filepath.Join(own, "objects/info/alternates"), strings.Join(lenders, "\n")); err != nil {
		return err
	}
	if err := w.copyRefs(ctx); err != nil {
		return err
	}
	_, err := git(ctx, w.Path, "symbolic-ref", "-m", "start", "HEAD", "refs/heads/"+w.Branch)
	return err
}

const refFormat = "--format=%(objectname) %(refname)"

// digestRefs sums up the tags and the other branches in a listing.
func (w *Worktree) digestRefs(listing string) string {
	sum := sha256.New()
	for line := range strings.SplitSeq(listing, "\n") {
		if _, ref, _ := strings.Cut(line, " "); strings.HasPrefix(ref, "refs/tags/") || strings.HasPrefix(ref, "refs/heads/") && ref != "refs/heads/"+w.Branch {
			sum.Write([]byte(line))
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

func (w *Worktree) copyRefs(ctx context.Context) error {
	refs, err := git(ctx, w.Repo, "for-each-ref", refFormat, "refs/heads", "refs/remotes", "refs/tags", "refs/notes", "refs/replace")
	if err != nil {
		return err
	}
	w.Refs = w.digestRefs(refs)
	// Git would write a file for each ref, unless it keeps them in a table.
	if !disk.Exists(filepath.Join(w.Path, ".git/reftable")) {
		return appendTo(filepath.Join(w.Path, ".git/packed-refs"), refs)
	}
	_, err = git(ctx, w.Path, "fetch", "--quiet", "--update-head-ok", "--no-recurse-submodules", w.Repo, "refs/*:refs/*", "^refs/stash")
	return err
}

// borrowSettings includes each file of settings that applies only in Repo, as one that the user includes by folder does.
func (w *Worktree) borrowSettings(ctx context.Context) error {
	hooks, err := git(ctx, w.Repo, "config", "--get-all", "core.hooksPath")
	if err != nil {
		return err
	}
	theirs, err := settingsFiles(ctx, w.Repo)
	if err != nil {
		return err
	}
	ours, err := settingsFiles(ctx, w.Path)
	if err != nil {
		return err
	}
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	settings := "[include]\n"
	for _, file := range theirs {
		if !slices.Contains(ours, file) {
			settings += "\tpath = \"" + quote(file) + "\"\n"
		}
	}
	settings += "[core]\n\tbare = false\n\tlogAllRefUpdates = true\n"
	if onlyOurOwn := hooks == os.DevNull; onlyOurOwn {
		_, common := disk.GitFolders(w.Repo)
		settings += "\thooksPath = \"" + quote(filepath.Join(common, "hooks")) + "\"\n"
	}
	return appendTo(filepath.Join(w.Path, ".git/config"), settings)
}

// settingsFiles lists the files that git reads for the checkout at top, in their order.
func settingsFiles(ctx context.Context, top string) (files []string, err error) {
	listing, err := git(ctx, top, "config", "--list", "-z", "--show-origin", "--name-only")
	for field := range strings.SplitSeq(listing, "\x00") {
		file, isFile := strings.CutPrefix(field, "file:")
		if !filepath.IsAbs(file) {
			file = filepath.Join(top, file)
		}
		if isFile && !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files, err
}

// appendTo adds whole lines to a file, and makes none for no lines.
func appendTo(path, lines string) error {
	if lines == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	old, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(path, append(old, strings.TrimSuffix(lines, "\n")+"\n"...), 0o644)
}

// publish brings the branch in Repo up to date. It is rewound only from a commit that is among those visited here.
func (w *Worktree) publish(ctx context.Context, visited []string) error {
	ref := "refs/heads/" + w.Branch
	here, err := git(ctx, w.Path, "rev-parse", ref)
	there, _ := git(ctx, w.Repo, "rev-parse", "--verify", "--quiet", ref) // the user may have deleted it
	if err != nil || here == there {
		return err
	}
	if err := w.publishLargeFiles(); err != nil {
		return err
	}
	refspec := ref + ":" + ref
	if slices.Contains(visited, there) {
		refspec = "+" + refspec
	}
	_, err = git(ctx, w.Repo, "-c", "fetch.writeCommitGraph=false", "-c", "protocol.file.allow=always",
		"fetch", "--quiet", "--no-tags", "--no-prune", "--no-auto-gc", "--no-recurse-submodules", "--no-write-fetch-head", w.Path, refspec)
	return err
}

// publishLargeFiles copies what Git LFS has stored here, since a fetch brings only the pointers to it.
func (w *Worktree) publishLargeFiles() error {
	own, err := os.OpenRoot(w.Path)
	if err != nil {
		return err
	}
	defer own.Close()
	stored, err := fs.Glob(own.FS(), ".git/lfs/objects/*/*/*")
	if err != nil || len(stored) == 0 {
		return err
	}
	_, common := disk.GitFolders(w.Repo)
	for _, name := range stored {
		target := filepath.Join(common, strings.TrimPrefix(name, ".git/"))
		if info, err := own.Lstat(name); err != nil || !info.Mode().IsRegular() || disk.Exists(target) {
			continue
		}
		if err := copyWhole(own, name, target); err != nil {
			return err
		}
	}
	return nil
}

// copyWhole never leaves half a file at target.
func copyWhole(from *os.Root, name, target string) error {
	in, err := from.Open(name)
	if err != nil {
		return err
	}
	defer in.Close()
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	out, err := renameio.NewPendingFile(target, renameio.WithPermissions(0o644))
	if err != nil {
		return err
	}
	defer func() { _ = out.Cleanup() }()
	if _, err := io.Copy(out, in); err != nil {
		return err
	}
	return out.CloseAtomicallyReplace()
}
