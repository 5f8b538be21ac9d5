package checkpoint

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/walk"
)

// ErrHomeFolder means that the workspace is too broad to copy or to restore.
var ErrHomeFolder = errors.New("the workspace is the home folder, or holds it")

// IsLimit reports whether a checkpoint failed because of a stated limit, and not a fault.
func IsLimit(err error) bool {
	return errors.Is(err, ErrHomeFolder) || errors.Is(err, ErrTooLarge) || errors.Is(err, ErrNoGit)
}

// Workspace takes checkpoints of one folder. It is safe for concurrent use.
type Workspace struct {
	*Store
	root string
	// exclude holds absolute paths, and excluded those of them that lie in root.
	exclude, excluded []string
	// passingRoots are the spellings of root, if that is a copy which will be removed.
	passingRoots []string
	readRoot     func() (*walk.Folder, error)

	mu sync.Mutex
	// tree is the last checkpoint, and records is what it holds. records is nil before the first.
	tree    Tree
	records map[string]record
	// listings holds the folders as the last scan found them.
	listings map[string]listing
	// included paths are recorded although git ignores them.
	included map[string]bool
	// unsaved is set when the cache on disk is behind records.
	unsaved bool
	// scanned is when the last checkpoint was begun.
	scanned time.Time
	// movedIn holds the paths whose files came from where nothing is recorded.
	movedIn map[string]bool
	// movedOver holds what such a file has replaced, until [Workspace.WithMovedIn] has told of it.
	movedOver map[string]State
}

// Workspace returns the recorder of root. It never records the paths in exclude, nor the store.
// The last name of such a path may be a pattern for files, as in [path.Match].
func (s *Store) Workspace(root string, exclude ...string) *Workspace {
	root = disk.RealPath(root)
	w := &Workspace{Store: s, root: root, exclude: slices.Clip(exclude), readRoot: walk.Reader(root), included: map[string]bool{}, movedIn: map[string]bool{}, movedOver: map[string]State{}}
	for _, path := range append(exclude, s.dir) {
		if relative, inside := w.Relative(path); inside {
			w.excluded = append(w.excluded, relative)
		}
	}
	return w
}

// Root is the folder that is recorded, with links resolved.
func (w *Workspace) Root() string { return w.root }

// Relative gives the name that checkpoints use for an absolute path.
func (w *Workspace) Relative(path string) (relative string, inside bool) {
	relative, err := filepath.Rel(w.root, disk.RealPath(path))
	return relative, err == nil && filepath.IsLocal(relative)
}

// Ignores reports whether the last checkpoint left a path out because git ignores it.
func (w *Workspace) Ignores(p string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ; p != "."; p = path.Dir(p) {
		if w.records[p].State.Kind == Ignored {
			return true
		}
	}
	return false
}

// Include has later checkpoints record a path even if git ignores it.
func (w *Workspace) Include(p string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.include(p)
}

func (w *Workspace) include(p string) {
	for ; p != "." && p != "/"; p = path.Dir(p) {
		w.included[p] = true
	}
}

// Plan records the workspace as it is now, and replays spans on that.
func (w *Workspace) Plan(ctx context.Context, spans ...Span) (now Tree, _ *Replayed, err error) {
	differences, err := w.differencesOf(ctx, spans)
	if err != nil {
		return "", nil, err
	}
	return w.plan(ctx, differences)
}

// PlanMerge is [Workspace.Plan] for work that was done in a copy. It leaves the workspace's own repositories as they are.
func (w *Workspace) PlanMerge(ctx context.Context, span Span) (now Tree, _ *Replayed, err error) {
	changes, err := w.Differences(ctx, span.From, span.To)
	if err != nil {
		return "", nil, err
	}
	added := NewRepositories(changes)
	changes = slices.DeleteFunc(changes, func(c Change) bool { return c.InRepository() && !added[c.Repository()] })
	return w.plan(ctx, [][]Change{changes})
}

func (w *Workspace) plan(ctx context.Context, differences [][]Change) (now Tree, _ *Replayed, err error) {
	// What the spans recorded must be seen now too, whatever the ignore rules have become.
	for _, c := range slices.Concat(differences...) {
		if c.Recorded() && (c.Before.hasBlob() || c.After.hasBlob()) {
			w.Include(c.Path)
		}
	}
	if now, err = w.Snapshot(ctx); err != nil {
		return "", nil, err
	}
	replayed, err := w.replay(ctx, now, differences)
	return now, replayed, err
}

// Snapshot records the workspace as it is now. If nothing has changed it
// returns the same tree as before, and has only looked at the files' times.
func (w *Workspace) Snapshot(ctx context.Context) (Tree, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.records != nil {
		return w.update(ctx, false)
	}
	if home, err := os.UserHomeDir(); err == nil {
		if _, inside := w.Relative(home); inside {
			return "", ErrHomeFolder
		}
	}
	if _, err := exec.LookPath("git"); err != nil {
		return "", ErrNoGit
	}
	for _, p := range w.trackedButIgnored(ctx) {
		w.include(p)
	}
	if w.loadCache() {
		if tree, err := w.update(ctx, true); err == nil {
			return tree, nil
		}
	}
	w.tree, w.records = Empty, map[string]record{}
	tree, err := w.update(ctx, true)
	if err != nil {
		w.records = nil
	}
	return tree, err
}

// trackedButIgnored lists the files that the user's repository holds in spite of its ignore rules.
func (w *Workspace) trackedButIgnored(ctx context.Context) []string {
	out, _ := proc.AskGit(ctx, w.root, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard") // it fails outside a repository
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// update brings tree and records up to date. With claim it writes even an
// unchanged tree, so that this session keeps a tree that another one made.
func (w *Workspace) update(ctx context.Context, claim bool) (Tree, error) {
	s := &scan{
		w: w, ctx: ctx, started: time.Now(),
		seen: make([]string, 0, len(w.records)), suspects: map[string]record{}, listings: make(map[string]listing, len(w.listings)),
	}
	top, err := w.openRoot()
	if err == nil {
		err = s.folder(top, "", false)
	}
	if err != nil {
		return "", err
	}
	for _, pattern := range w.excluded {
		maps.DeleteFunc(s.suspects, func(p string, _ record) bool { return matchesName(pattern, p) })
	}
	s.noteMissing()
	w.listings = s.listings
	if w.isCopy() && s.followMovesOut() {
		return w.update(ctx, claim)
	}
	if claim || s.anyChanged() {
		tree, err := w.write(ctx, w.tree, s.writeSuspects)
		if err != nil {
			return "", err
		}
		w.tree = tree
	}
	s.noteMovedIn()
	w.scanned = s.started
	for path, found := range s.suspects {
		w.records[path], w.unsaved = found, true
		if found.State.Kind == Absent {
			delete(w.records, path)
		}
	}
	return w.tree, nil
}

// matchesName takes only the last name of pattern as one, since a folder's name may hold any character.
func matchesName(pattern, p string) bool {
	folder, name := path.Split(pattern)
	rest, inside := strings.CutPrefix(p, folder)
	matches, _ := path.Match(name, rest) // a name that is no pattern has been left out by the scan
	return inside && matches
}

// anyChanged spares starting git for files that were only touched, or were too fresh to trust last time.
func (s *scan) anyChanged() bool {
	for path, suspect := range s.suspects {
		found, _ := s.read(path, suspect)
		if found.State != s.w.records[path].State {
			return true
		}
		s.suspects[path] = found
	}
	return false
}

func (s *scan) writeSuspects(out writer) error {
	paths := slices.Sorted(maps.Keys(s.suspects))
	for _, path := range paths {
		out.remove(path, s.w.records[path].State)
	}
	for _, path := range paths {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		found, content := s.read(path, s.suspects[path])
		if old := s.w.records[path].State; old.hasBlob() && found.State.Content == old.Content {
			content = nil
		}
		out.add(path, found.State, content)
		s.suspects[path] = found
	}
	return nil
}

// read completes the record of a file or link, and returns its content.
func (s *scan) read(path string, found record) (record, []byte) {
	if !found.State.hasBlob() {
		return found, nil
	}
	content, err := readContent(s.w.root+"/"+path, found.State.Kind)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return record{}, nil
	case err != nil:
		return found.unrecorded(Unreadable), nil
	case len(content) > MaxFileBytes:
		return found.unrecorded(TooLarge), nil
	}
	if found.State.Kind == Link {
		content = s.w.portableTarget(path, content)
	}
	found.State.Content = blobID(content)
	if !found.Stamp.settled(s.started) {
		found.Stamp = stamp{Inode: found.Stamp.Inode} // matches no file, but still tells a renamed one
	}
	return found, content
}

// readContent never returns nil content without an error.
func readContent(path string, kind Kind) ([]byte, error) {
	if kind == Link {
		target, err := os.Readlink(path)
		return []byte(target), err
	}
	// The file may have become a link or a pipe since it was listed.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxFileBytes+1))
}
