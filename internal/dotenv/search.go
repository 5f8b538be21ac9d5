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

// searched holds each workspace that has been searched.
var searched sync.Map

var (
	// listings holds a listing for each folder that has been searched, until stored reaches the limit.
	listings sync.Map
	stored   atomic.Int64
)

type listing struct {
	changed    time.Time
	subfolders []string
}

// SearchOnce is [Search], unless that has been done.
func SearchOnce(workspace string) {
	if _, done := searched.Load(workspace); !done {
		Search(workspace)
	}
}

// Search covers the files in a workspace's subfolders, and above it in its repository.
// It reads only the folders that have changed since the last time.
func Search(workspace string) {
	defer searched.Store(workspace, true)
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
