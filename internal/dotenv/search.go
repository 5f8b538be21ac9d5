package dotenv

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
)

const (
	// maxFolders bounds a search, which takes the folders nearest the top first.
	maxFolders = 5000
	// maxListings bounds the memory, since every isolated child has a workspace of its own.
	maxListings = 4 * maxFolders
	// clockStep is how long a folder may change without its time showing it.
	clockStep = 2 * time.Second
)

// searches holds, by workspace, the function that searches it once.
var searches sync.Map

var (
	// listings holds a listing for each folder that has been searched, until stored reaches the limit.
	listings sync.Map
	stored   atomic.Int64
)

type listing struct {
	changed    time.Time
	subfolders []string
}

// Search covers the files in a workspace's subfolders, and above it in its repository. Only the first call takes time.
func Search(workspace string) {
	once, _ := searches.LoadOrStore(workspace, sync.OnceFunc(func() { SearchAgain(workspace) }))
	once.(func())()
}

// SearchAgain is [Search] for when a file may have appeared. It reads only the folders that have changed.
func SearchAgain(workspace string) {
	above := config.Ancestors(workspace)
	if top := slices.IndexFunc(above, isRepository); top >= 0 {
		for _, dir := range above[:top+1] {
			watchInChanged(dir)
		}
	}
	folders := []string{workspace}
	for i := 0; i < min(len(folders), maxFolders); i++ {
		// Below a hidden folder there is mostly a tool's cache.
		if below := watchInChanged(folders[i]); i == 0 || filepath.Base(folders[i])[0] != '.' {
			folders = append(folders, below...)
		}
	}
}

// watchInChanged is [watchIn], unless the folder is as it was at the last time.
func watchInChanged(dir string) (subfolders []string) {
	info, err := os.Stat(dir)
	if err != nil {
		return nil
	}
	if last, found := listings.Load(dir); found && last.(listing).changed.Equal(info.ModTime()) {
		return last.(listing).subfolders
	}
	settled := time.Since(info.ModTime()) > clockStep
	if subfolders = watchIn(dir); settled {
		if stored.Add(1)%maxListings == 0 {
			listings.Clear()
		}
		listings.Store(dir, listing{info.ModTime(), subfolders})
	}
	return subfolders
}
