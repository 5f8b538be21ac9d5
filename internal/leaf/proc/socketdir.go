package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

// SocketDir is where sessions and durable terminals listen, which a sandbox must hide.
// It is not in the state folder, whose path may be too long for a socket.
func SocketDir() string { return fmt.Sprintf("/tmp/pi-dsh-%d", os.Getuid()) }

// MakeSocketDir creates [SocketDir] if need be, and makes sure that only this user can enter it.
func MakeSocketDir() error {
	if err := os.Mkdir(SocketDir(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return CheckPrivate(SocketDir())
}

// CheckPrivate refuses a folder in which another user could have put a socket.
func CheckPrivate(dir string) error {
	info, err := os.Lstat(dir)
	if err == nil && (!info.IsDir() || info.Mode().Perm()&0o077 != 0 || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid()) {
		return fmt.Errorf("%s, where sessions and durable terminals listen, is not a private folder of this user; remove it", dir)
	}
	return err
}
