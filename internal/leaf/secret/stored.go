package secret

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// kept holds, for each start of a path, how many secrets were known when its files were last masked.
var kept struct {
	sync.Mutex
	known map[string]int
}

// KeepMasked has [Refresh] call [MaskStored] for prefix whenever more secrets are known.
func KeepMasked(prefix string) {
	kept.Lock()
	defer kept.Unlock()
	if kept.known == nil {
		kept.known = map[string]int{}
	}
	if _, found := kept.known[prefix]; !found {
		kept.known[prefix] = 0
	}
}

// MaskKept applies any new secret to the logs of [KeepMasked].
func MaskKept() {
	kept.Lock()
	defer kept.Unlock()
	count := Count()
	for prefix, known := range kept.known {
		if known != count {
			kept.known[prefix] = count
			MaskStored(prefix)
		}
	}
}

// MaskStored overwrites the secrets in the logs whose paths begin with prefix, which for a whole folder ends with a slash.
// Every other byte keeps its place, so readers keep their offsets and another process may go on appending.
// JSON files are records, which are read back, and are left alone.
func MaskStored(prefix string) {
	dir, start := filepath.Split(prefix)
	entries, _ := os.ReadDir(dir) // then nothing is stored
	for _, entry := range entries {
		if name := entry.Name(); entry.Type().IsRegular() && strings.HasPrefix(name, start) && filepath.Ext(name) != ".json" {
			blotFile(dir + name)
		}
	}
}

func blotFile(path string) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return // it has expired
	}
	defer file.Close()
	f, overlap := current(), 0
	for _, s := range f.secrets {
		overlap = max(overlap, len(s.text))
	}
	const stride = 256 << 10
	window := make([]byte, stride+overlap)
	for at, done := int64(0), 0; ; at, done = at+stride, max(done-stride, 0) {
		n, _ := file.ReadAt(window, at) // an error ends the file
		text := view(window[:n])
		// A match that starts in the overlap may be cut short, and is left to the next window.
		for m, found := f.next(text, done); found && m.start < stride; m, found = f.next(text, done) {
			_, _ = file.WriteAt(blot(m.end-m.start), at+int64(m.start)) // nothing better can be done with a log that takes no writes
			done = m.end
		}
		if n <= stride {
			return
		}
	}
}

// blot is a mask of a given size that names no value.
func blot(size int) []byte {
	stars := bytes.Repeat([]byte("*"), size)
	if size > len(maskStart)+1 {
		copy(stars, maskStart)
		stars[size-1] = ']'
	}
	return stars
}
