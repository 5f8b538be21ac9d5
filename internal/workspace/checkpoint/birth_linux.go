package checkpoint

import (
	"time"

	"golang.org/x/sys/unix"
)

// birthTime is when a file was made, which a move keeps and a copy does not. Not every file system knows it.
func birthTime(path string) (_ time.Time, known bool) {
	var info unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &info)
	return time.Unix(info.Btime.Sec, int64(info.Btime.Nsec)), err == nil && info.Mask&unix.STATX_BTIME != 0 && info.Btime.Sec > 0
}
