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

// rewriteGuard stops the parts of one program from overwriting each other, as they do if each match of a search
// reads and writes its file. The file tools cannot tell, since to them the program has seen its own last write.
type rewriteGuard struct {
	mu sync.Mutex
	// lastRead holds, by path, the hash of the text that was read last.
	lastRead map[string][sha256.Size]byte
	// shared holds, by path, a text that was read more than once.
	shared map[string]*sharedText
}

type sharedText struct {
	read string
	// written is the program's last write since, if it has made one.
	written *string
}

func newRewriteGuard() *rewriteGuard {
	return &rewriteGuard{lastRead: map[string][sha256.Size]byte{}, shared: map[string]*sharedText{}}
}

func pathIn(args json.RawMessage) string { return filepath.Clean(gjson.GetBytes(args, "path").Str) }

// check is called as each call starts, in the program's order.
func (g *rewriteGuard) check(tool string, args json.RawMessage) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if gjson.GetBytes(args, "command").Exists() {
		// A program that tests one variant after another means each to replace the last.
		clear(g.shared)
	}
	file := g.shared[pathIn(args)]
	if tool != "write" || file == nil {
		return nil
	}
	content := gjson.GetBytes(args, "content").Str
	if file.written != nil && content != file.read && takesBack(file.read, *file.written, content) {
		return fmt.Errorf("%s was not written, because that would take back this program's last write of it: both began from the same text. Read and write each file once, or use edit", pathIn(args))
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
