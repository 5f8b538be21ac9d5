package secret

import (
	"io/fs"
	"os"
	"sync"
)

// watchedFile is a file of credentials, and how it looked when it was last read.
type watchedFile struct {
	read func()
	seen fs.FileInfo
}

var watched struct {
	sync.Mutex
	files map[string]*watchedFile
}

// Watch has read add the secrets of a file, now and whenever [Refresh] finds it changed.
func Watch(path string, read func()) {
	watched.Lock()
	defer watched.Unlock()
	if watched.files == nil {
		watched.files = map[string]*watchedFile{}
	}
	if watched.files[path] == nil {
		watched.files[path] = &watchedFile{read: read}
	}
	watched.files[path].refresh(path)
}

// Refresh reads the watched files that have changed, as when another process has renewed a token.
// It then applies any new secret to the logs of [KeepMasked].
func Refresh() {
	defer MaskKept()
	watched.Lock()
	defer watched.Unlock()
	for path, file := range watched.files {
		file.refresh(path)
	}
}

func (f *watchedFile) refresh(path string) {
	now, err := os.Stat(path)
	if err != nil || f.seen != nil && os.SameFile(now, f.seen) && now.ModTime().Equal(f.seen.ModTime()) && now.Size() == f.seen.Size() {
		return
	}
	f.seen = now
	f.read()
}
