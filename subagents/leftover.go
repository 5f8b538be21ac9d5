package subagents

import (
	"encoding/json"
	"os"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/proc"
)

// processSuffix names the file that identifies a running product's process.
const processSuffix = ".process"

// stopLeftover ends a product that a crash left running, since nobody can hear its answer.
func (t *Tree) stopLeftover(r Record) {
	path := t.fileOf(r, processSuffix)
	var id proc.ID
	if stored, err := os.ReadFile(path); err == nil && json.Unmarshal(stored, &id) == nil {
		id.Stop(time.Second)
		_ = os.Remove(path) // a stale id never matches another process
	}
}
