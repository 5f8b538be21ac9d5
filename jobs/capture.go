package jobs

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

const (
	progressEvery = 100 * time.Millisecond
	progressBytes = 8 << 10
)

// capture holds a foreground command's output: in memory while it is short,
// and in a log once it is too long to return.
type capture struct {
	table *Table
	limit int
	began time.Time
	// masked is where the command writes; it passes its output on to the capture.
	masked *secret.Writer

	mu       sync.Mutex
	head     []byte     // all of the output, or its start once there is a log
	log      *logWriter // nil while the output is short
	progress func(string)
	copy     io.Writer
	timer    *time.Timer
}

func (t *Table) newCapture(dir string, how Foreground) *capture {
	c := &capture{table: t, limit: cmp.Or(how.MaxOutput, maxTail), progress: how.Progress, copy: how.Copy, began: time.Now()}
	c.masked = maskOutput(c, dir)
	return c
}

func (c *capture) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.copy != nil {
		_, _ = c.copy.Write(p) // the output is kept whatever becomes of the copy
	}
	if c.progress != nil && c.timer == nil {
		c.timer = time.AfterFunc(progressEvery, c.showProgress)
	}
	if c.log == nil && len(c.head)+len(p) > c.limit {
		c.spill(filepath.Join(c.table.dir, "output-"+strings.ToLower(rand.Text()[:12])))
	}
	c.head = append(c.head, p[:min(len(p), c.limit-len(c.head))]...)
	if c.log != nil {
		return c.log.Write(p)
	}
	return len(p), nil
}

// spill starts the log. If its file cannot be made, it still holds the tail.
func (c *capture) spill(stem string) {
	c.log = newLogWriter(stem, c.table.opts.LogCap)
	if c.log.err = c.table.prepare(); c.log.err == nil {
		_ = c.log.create() // kept in c.log.err
	}
	_, _ = c.log.Write(c.head)
	secret.MaskStored(stem + ".") // for the secrets that have become known while it was in memory
}

func (c *capture) showProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timer = nil
	newest := c.head
	if c.log != nil {
		newest = c.log.tail.last(progressBytes + secret.MaxSetting)
	}
	if c.progress != nil {
		c.progress(validText(wholeEnd(lastPart(newest, progressBytes))))
	}
}

// mute ends the progress reports. From then on only the caller uses c.
func (c *capture) mute() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress, c.copy = nil, nil
	if c.timer != nil {
		c.timer.Stop()
	}
}

// handOver moves the output to a job's log, for a supervisor to go on with, and
// returns how much of it render will have shown.
func (c *capture) handOver(stem string) (shown int64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.log == nil {
		c.spill(stem)
	} else if c.log.err == nil {
		c.log.err = os.Rename(c.log.stem+logSuffix, stem+logSuffix)
		c.log.stem = stem
	}
	if c.log.err != nil {
		return 0, c.log.err
	}
	c.log.suspend()
	tail := c.log.tail.all()
	finished := firstPart(tail, len(tail))
	c.log.tail.replace(finished)
	c.log.size -= int64(len(tail) - len(finished))
	c.head = c.head[:min(int64(len(c.head)), c.log.size)]
	return c.log.size, nil
}

// finish closes the log, if there is one, and renders the output.
func (c *capture) finish() (output, file string, cut bool) {
	_ = c.masked.Flush() // a capture takes anything
	if c.log == nil {
		return validText(c.head), "", false
	}
	switch dropped, err := c.log.close(); {
	case err != nil:
		return c.render("", "the rest could not be saved: "+err.Error())
	case dropped > 0:
		return c.render(c.log.stem+logSuffix, fmt.Sprintf("%s holds its head and tail, all but %d bytes, within the cap of %s",
			c.log.stem+logSuffix, dropped, sizeName(c.table.opts.LogCap)))
	}
	return c.render(c.log.stem+logSuffix, "")
}

// render gives the output, or its two ends around a line that says where the rest is.
func (c *capture) render(file, where string) (output, cutTo string, cut bool) {
	if c.log.size <= int64(c.limit) {
		return validText(c.head), "", false
	}
	if where == "" {
		where = fmt.Sprintf("all of it, up to %s, is in %s", sizeName(c.table.opts.LogCap), file)
	}
	head := firstPart(c.head, c.limit/2)
	tail := lastPart(c.log.tail.last(c.limit/2+secret.MaxSetting), c.limit/2)
	return fmt.Sprintf("%s\n[… output cut: %d of %d bytes are left out here; %s …]\n%s",
		validText(head), c.log.size-int64(len(head)+len(tail)), c.log.size, where, validText(tail)), file, true
}

func sizeName(bytes int64) string {
	if bytes%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d bytes", bytes)
}
