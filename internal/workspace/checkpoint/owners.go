package checkpoint

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// KeepOnce has the store's owner hold trees that another session wrote, as a
// fork must. It does nothing if the owner has written to the store before.
func (s *Store) KeepOnce(ctx context.Context, trees func() []Tree) error {
	if refs, err := s.refs(ctx, ownerRefs(s.owner)); err != nil || len(refs) > 0 {
		return err
	}
	return s.Keep(ctx, trees())
}

// Keep has the store's owner hold trees. Those that the store does not have are passed over.
func (s *Store) Keep(ctx context.Context, trees []Tree) error {
	var ids strings.Builder
	for _, tree := range trees {
		if tree.check() == nil && tree != Empty {
			fmt.Fprintln(&ids, tree)
		}
	}
	if ids.Len() == 0 {
		return nil
	}
	_, err := s.write(ctx, Empty, func(w writer) error {
		cmd := s.command(ctx, "cat-file", "--batch-check=%(objectname) %(objecttype)")
		cmd.Stdin = strings.NewReader(ids.String())
		out, err := cmd.Output()
		for line := range strings.Lines(string(out)) {
			if id, found := strings.CutSuffix(line, " tree\n"); found {
				w.graft(id, Tree(id))
			}
		}
		return failure(cmd, err)
	})
	return err
}

type ownedRef struct{ name, owner string }

func (s *Store) refs(ctx context.Context, prefix string) ([]ownedRef, error) {
	if !s.exists() {
		return nil, nil
	}
	out, err := s.git(ctx, "for-each-ref", "--format=%(refname) %(contents)%00", prefix)
	var refs []ownedRef
	for line := range strings.SplitSeq(string(out), "\x00\n") {
		if name, owner, found := strings.Cut(line, " "); found {
			refs = append(refs, ownedRef{name, owner})
		}
	}
	return refs, err
}

// unsavedOwner holds the trees of a session that has no file, for as long as its process runs.
const unsavedOwner = "process %d"

// OwnerExists reports whether an owner may still need its trees.
func OwnerExists(owner string) bool {
	var pid int
	if _, err := fmt.Sscanf(owner, unsavedOwner, &pid); err == nil {
		return proc.Identify(pid).Alive()
	}
	_, err := os.Stat(owner)
	return !os.IsNotExist(err)
}

// Owners lists the sessions that hold trees.
func (s *Store) Owners(ctx context.Context) ([]string, error) {
	refs, err := s.refs(ctx, "refs/sessions/")
	var owners []string
	for _, ref := range refs {
		owners = append(owners, ref.owner)
	}
	slices.Sort(owners)
	return slices.Compact(owners), err
}

// Release lets go of some owners' trees, removes whatever no other owner holds, and packs the rest.
func (s *Store) Release(ctx context.Context, owners ...string) error {
	refs, err := s.refs(ctx, "refs/sessions/")
	if err != nil || len(refs) == 0 {
		return err
	}
	lock, err := s.lock(ctx, syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.unlock()
	var deletions strings.Builder
	for _, ref := range refs {
		if slices.Contains(owners, ref.owner) {
			fmt.Fprintln(&deletions, "delete", ref.name)
		}
	}
	if err := lock.run(ctx, deletions.String(), "update-ref", "--stdin"); err != nil {
		return err
	}
	if err := lock.run(ctx, "", "gc", "--quiet", "--prune=now"); err != nil {
		return err
	}
	return os.RemoveAll(s.cacheDir()) // it names files, which the user may have wanted gone too
}
