package checkpoint

import (
	"time"

	"golang.org/x/sys/unix"
)

// birthTime is when a file was made, which a move keeps. Not every file system knows it.
func birthTime(path string) (_ time.Time, known bool) {
	var info unix.Stat_t
	err := unix.Lstat(path, &info)
	return time.Unix(info.Btim.Unix()), err == nil && info.Btim.Sec > 0
}
