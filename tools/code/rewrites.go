package code

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// maxSharedBytes bounds the texts that the guard holds, or two passes over a project would keep all of it in memory.
const maxSharedBytes = 16 << 20

// rewriteGuard stops the parts of one program from overwriting each other, as they do if each match of a search
// reads and writes its file. The file tools cannot tell, since to them the program has seen its own last write.
type rewriteGuard struct {
	// turns holds a lock for each path. Only the goroutine that starts the calls uses the map.
	turns map[string]*sync.RWMutex

	mu sync.Mutex
	// lastRead holds, by path, the hash of the text that was read last, unless a write has followed.
	lastRead map[string][sha256.Size]byte
	// shared holds, by path, a text that was read more than once.
	shared      map[string]*sharedText
	sharedBytes int
}

type sharedText struct {
	read string
	// written is the program's last write since, if it has made one.
	written *string
}

func newRewriteGuard() *rewriteGuard {
	return &rewriteGuard{turns: map[string]*sync.RWMutex{}, lastRead: map[string][sha256.Size]byte{}, shared: map[string]*sharedText{}}
}

func pathIn(args json.RawMessage) string { return filepath.Clean(gjson.GetBytes(args, "path").Str) }

// awaitTurn has the reads and writes of one file take effect in the order in which the program started them.
func (g *rewriteGuard) awaitTurn(tool string, args json.RawMessage) (endTurn func()) {
	if tool != "read" && tool != "write" {
		return func() {}
	}
	path := pathIn(args)
	if g.turns[path] == nil {
		g.turns[path] = &sync.RWMutex{}
	}
	var turn sync.Locker = g.turns[path]
	if tool == "read" {
		turn = g.turns[path].RLocker()
	}
	turn.Lock()
	return turn.Unlock
}

// check is called as each call starts, in its turn.
func (g *rewriteGuard) check(tool string, args json.RawMessage) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	// A program that tests one variant after another means each to replace the last.
	if gjson.GetBytes(args, "command").Exists() || g.sharedBytes > maxSharedBytes {
		g.shared, g.sharedBytes = map[string]*sharedText{}, 0
	}
	if tool != "write" {
		return nil
	}
	path := pathIn(args)
	delete(g.lastRead, path)
	file := g.shared[path]
	if file == nil {
		return nil
	}
	content := gjson.GetBytes(args, "content").Str
	if file.written != nil && content != file.read && takesBack(file.read, *file.written, content) {
		return fmt.Errorf("%s was not written, because that would take back this program's last write of it: both began from the same text. Read and write each file once, or use edit", path)
	}
	file.written = &content
	return nil
}

func (g *rewriteGuard) note(tool string, args json.RawMessage, result agent.Result) {
	g.mu.Lock()
	defer g.mu.Unlock()
	path := pathIn(args)
	if tool == "write" && result.IsError {
		delete(g.shared, path)
	}
	if tool != "read" || result.IsError {
		return
	}
	text := result.Content.Text()
	hash := sha256.Sum256([]byte(text))
	if g.lastRead[path] != hash {
		g.lastRead[path] = hash
		delete(g.shared, path)
	} else if g.shared[path] == nil {
		g.shared[path] = &sharedText{read: text}
		g.sharedBytes += len(text)
	}
}

// takesBack reports whether first added or removed lines of base, and second has all of those as base does.
func takesBack(base, first, second string) (changed bool) {
	counts := map[string][3]int{}
	for i, text := range []string{base, first, second} {
		for line := range strings.SplitSeq(text, "\n") {
			n := counts[line]
			n[i]++
			counts[line] = n
		}
	}
	for line, n := range counts {
		if n[0] == n[1] || strings.TrimSpace(line) == "" {
			continue
		}
		if n[2] != n[0] {
			return false
		}
		changed = true
	}
	return changed
}
