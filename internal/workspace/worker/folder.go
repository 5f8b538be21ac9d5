package worker

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/workspace/scratch"
)

// Prefixes of what workers keep in a runner's folder.
const (
	FolderPrefix  = "child-"
	ProgramPrefix = "worker-"
)

// abandonedAfter is when the folder of a killed worker, or an old copy of the program, is removed.
const abandonedAfter = 7 * 24 * time.Hour

// folder holds all that one worker has. It is named for the child, so the
// paths that the model knows stay right when one worker replaces another.
type folder string

func (f folder) workspace() string { return filepath.Join(string(f), "work") }
func (f folder) state() string     { return filepath.Join(string(f), "state") }
func (f folder) ownerFile() string { return filepath.Join(string(f), "owner.json") }

// mark is on the commands of every worker that has had the folder.
func (f folder) mark() proc.Mark { return proc.NewMark(filepath.Base(string(f))) }

func (f folder) owner() (id proc.ID) {
	data, _ := os.ReadFile(f.ownerFile()) // without one, the id is never alive
	_ = json.Unmarshal(data, &id)
	return id
}

// claim makes the folder anew, and returns its real path. A worker that has
// not yet noticed its broken connection may still be there, and is stopped.
func (f folder) claim() (folder, error) {
	if earlier := f.owner(); earlier.Alive() {
		earlier.Stop(10 * time.Second)
	}
	f.mark().Stop(time.Second) // one that was killed has left its daemons
	removeAbandoned(filepath.Dir(string(f)))
	if err := scratch.Remove(string(f)); err != nil {
		return "", err
	}
	// Only the outer folder is private, so that the workspace has ordinary permissions.
	if err := errors.Join(os.Mkdir(string(f), 0o700), os.Mkdir(f.state(), 0o700), os.Mkdir(f.workspace(), 0o755)); err != nil {
		return "", err
	}
	self, _ := json.Marshal(proc.Identify(os.Getpid())) // it holds only numbers and a string
	if err := os.WriteFile(f.ownerFile(), self, 0o600); err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(string(f))
	return folder(resolved), err
}

// touch shows that the folder is in use.
func (f folder) touch() error { return os.Chtimes(string(f), time.Time{}, time.Now()) }

// release removes the folder, unless a worker on another host that shares the disk has taken it over.
func (f folder) release() error {
	if f.owner() != proc.Identify(os.Getpid()) {
		return nil
	}
	return scratch.Remove(string(f))
}

func removeAbandoned(dir string) {
	entries, _ := os.ReadDir(dir) // tidying up is no reason to fail
	self, _ := os.Executable()
	for _, entry := range entries {
		isFolder, _ := filepath.Match(FolderPrefix+"????????-????-????-????-????????????", entry.Name())
		isProgram, _ := filepath.Match(ProgramPrefix+"????????????????????????*", entry.Name())
		info, err := entry.Info()
		if err == nil && (isFolder || isProgram) && entry.Name() != filepath.Base(self) && time.Since(info.ModTime()) > abandonedAfter {
			_ = scratch.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
