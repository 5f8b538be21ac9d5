package jobs

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// widen makes a pipe as large as the system allows, and reports whether it could.
func widen(pipe *os.File) bool {
	raw, err := pipe.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) { _, err = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, maxPipeBytes) }) == nil && err == nil
}

// pause sleeps in the kernel, because Go's timers round a short sleep up to a millisecond.
func pause(d time.Duration) {
	_ = unix.Nanosleep(new(unix.NsecToTimespec(d.Nanoseconds())), nil) // a shorter pause does no harm
}
