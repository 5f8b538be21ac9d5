//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// broker answers a confined command's system calls, as seccomp_unotify(2)
// describes. In a guarded tree, where Landlock grants nothing, it carries out
// what the policy allows, on its own copy of the arguments and through no link.
// Every other call goes on to the kernel, so a command that changes its
// arguments in mid-call gains nothing that Landlock covers.
type broker struct {
	areas
	guarded  []string
	listener int
}

// notification is struct seccomp_notif.
type notification struct {
	id         uint64
	pid, flags uint32
	number     uint32
	_          uint32
	_          uint64
	args       [6]uint64
}

// call is a system call that waits for its answer.
type call struct {
	*broker
	notification
}

// Besides nil and an errno, a handler can return these.
var (
	errToKernel = errors.New("left to the kernel")
	errAnswered = errors.New("already answered")
)

func (b *broker) serve() {
	table := handlers()
	defer blockSignals()()
	// Hands the processor straight to and fro; older kernels lack it.
	_ = unix.IoctlSetInt(b.listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		c := &call{broker: b}
		switch err := b.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&c.notification)); {
		case err == nil:
			c.answer(table[c.number](c))
		case errors.Is(err, unix.EINTR):
		case !errors.Is(err, unix.ENOENT) || b.deserted():
			return
		}
	}
}

// deserted reports whether no process is left to make calls.
func (b *broker) deserted() bool {
	state := []unix.PollFd{{Fd: int32(b.listener)}}
	_, _ = unix.Poll(state, 0)
	return state[0].Revents&unix.POLLHUP != 0
}

func (b *broker) ioctl(request uintptr, arg unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(b.listener), request, uintptr(arg)); errno != 0 {
		return errno
	}
	return nil
}

func (c *call) answer(err error) {
	response := struct { // struct seccomp_notif_resp
		id    uint64
		_     int64
		errno int32
		flags uint32
	}{id: c.id}
	switch errno, isErrno := errors.AsType[unix.Errno](err); {
	case errors.Is(err, errAnswered):
		return
	case isErrno:
		response.errno = -int32(errno)
	case err != nil:
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_ = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)) // the caller may have been killed
}

// answerWith makes a copy of fd the call's result.
func (c *call) answerWith(fd, openFlags int) error {
	request := struct { // struct seccomp_notif_addfd
		id                        uint64
		flags, source, _, fdFlags uint32
	}{id: c.id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, source: uint32(fd), fdFlags: uint32(openFlags & unix.O_CLOEXEC)}
	if err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request)); err != nil {
		return err
	}
	return errAnswered
}

// blockSignals shields answerWith, whose answer a signal would lose.
func blockSignals() (restore func()) {
	runtime.LockOSThread()
	all, before := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &all, &before)
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
		runtime.UnlockOSThread()
	}
}

func (c *call) number32(arg int) int { return int(int32(c.args[arg])) }

// memory reads up to size bytes at the address in an argument.
func (c *call) memory(arg, size int) []byte {
	data, address := make([]byte, size), uintptr(c.args[arg])
	// A read fails by whole parts, and the second page may not be mapped.
	first := min(size, os.Getpagesize()-int(address)%os.Getpagesize())
	n, _ := unix.ProcessVMReadv(int(c.pid), []unix.Iovec{{Base: &data[0], Len: uint64(size)}},
		[]unix.RemoteIovec{{Base: address, Len: first}, {Base: address + uintptr(first), Len: size - first}}, 0)
	return data[:max(n, 0)]
}

func (c *call) text(arg int) string {
	text, _, _ := bytes.Cut(c.memory(arg, unix.PathMax), []byte{0})
	return string(text)
}

// cwd stands for the folder argument of a call that has none.
const cwd = -1

// path returns the absolute path that a folder argument and a name stand for.
func (c *call) path(dirArg int, name string) string {
	switch {
	case filepath.IsAbs(name):
		return name
	case dirArg == cwd || c.number32(dirArg) == unix.AT_FDCWD:
		return "/proc/self/cwd/" + name
	}
	return fmt.Sprintf("/proc/self/fd/%d/%s", c.number32(dirArg), name)
}

// resolve resolves a path as the caller sees it, its last part only if follow is set.
func (c *call) resolve(path string, follow bool) string {
	if path = strings.TrimRight(path, "/"); !follow {
		dir, name := filepath.Split(path)
		return filepath.Join(c.resolve(dir, true), name)
	}
	return resolveWith(func(link string) (string, error) {
		if link == "/proc/self" || link == "/proc/thread-self" {
			return strconv.Itoa(int(c.pid)), nil
		}
		return os.Readlink(link)
	}, path)
}

// masked applies the caller's umask to the mode in an argument.
func (c *call) masked(arg int) uint32 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.pid))
	_, rest, _ := strings.Cut(string(status), "\nUmask:")
	umask := uint32(0o077)
	_, _ = fmt.Sscanf(rest, "%o", &umask)
	return uint32(c.args[arg]) &^ umask
}

// inFolder runs do with the folder and name of a resolved path. It follows no
// link, so a link swapped in since the path was checked leads nowhere.
func inFolder(path string, do func(dir int, name string) error) error {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	dir, err := unix.Openat2(unix.AT_FDCWD, filepath.Dir(path), &how)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return do(dir, filepath.Base(path))
}
