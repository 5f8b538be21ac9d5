//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// In this role the program confines itself and becomes the command. It gets the
// descriptors of a ruleset and of a socket to the launcher, whether it is offline, then the command line.
const confineRole proc.Role = "confine"

func init() {
	confineRole.Play(func(args []string) int {
		warn("%v", confine(args))
		return launcherFailed
	})
}

// confine returns only if it fails.
func confine(args []string) error {
	if len(args) < 4 {
		return errors.New("no command")
	}
	rules, _ := strconv.Atoi(args[0])
	link, _ := strconv.Atoi(args[1])
	unix.CloseOnExec(rules)
	unix.CloseOnExec(link)
	program, err := exec.LookPath(args[3])
	if err != nil {
		return err
	}
	// All of this binds one thread, which is the one that survives exec.
	runtime.LockOSThread()
	for capability := uintptr(0); os.Geteuid() == 0 && capability < 64; capability++ {
		if capability != unix.CAP_CHOWN && capability != unix.CAP_DAC_OVERRIDE && capability != unix.CAP_FOWNER {
			_ = unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) // past the last one it fails
		}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(rules), 0, 0); errno != 0 {
		return fmt.Errorf("apply the ruleset: %w", errno)
	}
	filter := callFilter(args[2] == "true")
	spec := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// Killable only: a call restarted by a signal would be carried out twice.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&spec)))
	if errno != 0 {
		return fmt.Errorf("install the seccomp filter that guards protected paths: %w", errno)
	}
	if err := unix.Sendmsg(link, []byte{0}, unix.UnixRights(int(listener)), nil, 0); err != nil {
		return err
	}
	return unix.Exec(program, args[3:], os.Environ())
}

// callFilter sends the calls that may change a file to the broker. Offline, it also refuses network sockets.
func callFilter(offline bool) []unix.SockFilter {
	// Offsets in struct seccomp_data.
	const numberAt, archAt, argsAt = 0, 4, 16
	load := func(offset int) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(offset)}
	}
	unless := func(test uint16, value uint32, skip uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: skip}
	}
	answer := func(action uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: action}
	}
	allow, notify := answer(unix.SECCOMP_RET_ALLOW), answer(unix.SECCOMP_RET_USER_NOTIF)

	// Another architecture's calls are left to Landlock alone.
	otherArch := unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: auditArch, Jt: 1}
	filter := []unix.SockFilter{load(archAt), otherArch, allow, load(numberAt)}
	if offline {
		// Calls of another architecture, or of x32, have other numbers, and so would get past.
		const x32Bit = 0x40000000
		refuse := answer(unix.SECCOMP_RET_ERRNO | uint32(unix.ENETDOWN))
		filter = []unix.SockFilter{
			load(archAt), otherArch, answer(unix.SECCOMP_RET_KILL_PROCESS), load(numberAt), unless(unix.BPF_JSET, x32Bit, 1), refuse,
			unless(unix.BPF_JEQ, unix.SYS_SOCKET, 4), load(argsAt), unless(unix.BPF_JEQ, unix.AF_UNIX, 1), allow, refuse,
		}
	}
	// Programs fall back on the older forms of these, which the broker knows.
	for _, number := range []uint32{unix.SYS_OPENAT2, unix.SYS_IO_URING_SETUP, unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT} {
		filter = append(filter, unless(unix.BPF_JEQ, number, 1), answer(unix.SECCOMP_RET_ERRNO|uint32(unix.ENOSYS)))
	}
	for number := range handlers() {
		if arg, opens := openFlagsArg(number); opens {
			const writes = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC
			filter = append(filter, unless(unix.BPF_JEQ, number, 4), load(argsAt+8*arg), unless(unix.BPF_JSET, writes, 1), notify, allow)
		} else {
			filter = append(filter, unless(unix.BPF_JEQ, number, 1), notify)
		}
	}
	return append(filter, allow)
}

func receiveDescriptor(socket int) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 {
		return 0, errors.New("no descriptor came")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return fds[0], nil
}
