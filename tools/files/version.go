package files

import (
	"bufio"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/internal/agent"
)

// maxLoadedBytes is the largest file that is hashed, or held in memory to be changed.
const maxLoadedBytes = 64 << 20

// version is the SHA-256 of a file's content.
type version [sha256.Size]byte

// versionOfLarge stands in for the hash of a file over maxLoadedBytes, so that
// reading the top of a huge log does not cost a pass over all of it.
func versionOfLarge(info fs.FileInfo) version {
	return sha256.Sum256(fmt.Appendf(nil, "%d %d", info.Size(), info.ModTime().UnixNano()))
}

// checkSeen refuses a change to content that this agent has not seen.
func (w *workspace) checkSeen(name, path string, now version) error {
	seen, ok := w.seen.Load(path)
	switch {
	case !ok:
		return fmt.Errorf("%w: %s exists, but you have not read it since this session was opened or rewound; read it (a part will do), then try again", errNotObserved, name)
	case seen != now:
		return fmt.Errorf("%w: %s has changed since you last read it; read it again, then redo your change", errStale, name)
	}
	return nil
}

// followReplacement counts what an extension's own read, write or edit has
// seen. Otherwise replacing one of them would lock the others out for good.
func (w *workspace) followReplacement(ctx context.Context, call *agent.Call, result *agent.Result) {
	if !result.Ran || result.IsError || !call.Tool.Foreign || !slices.Contains([]string{"read", "write", "edit"}, call.Name) {
		return
	}
	// Its path may not be on this machine, and then there is nothing to record.
	_, _ = w.observe(ctx, gjson.GetBytes(call.Args, "path").Str, func(*bufio.Reader, int64) (agent.Result, error) { return agent.Result{}, nil })
}
