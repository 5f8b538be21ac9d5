package proc

import (
	"encoding/binary"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const stateZombie = 5 // SZOMB in sys/proc.h

var bootID = sync.OnceValue(func() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
})

func inspect(pid int) (info, bool) {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return info{}, false
	}
	return describe(p), true
}

func inspectAll() []info {
	list, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	all := make([]info, len(list))
	for i := range list {
		all[i] = describe(&list[i])
	}
	return all
}

func describe(p *unix.KinfoProc) info {
	session, _ := unix.Getsid(int(p.Proc.P_pid))
	return info{
		pid:     int(p.Proc.P_pid),
		parent:  int(p.Eproc.Ppid),
		group:   int(p.Eproc.Pgid),
		session: session,
		start:   uint64(p.Proc.P_starttime.Nano()),
		zombie:  p.Proc.P_stat == stateZombie,
	}
}

// Started is when the process began.
func (id ID) Started() time.Time { return time.Unix(0, int64(id.Start)) }

func allPIDs() []int {
	var pids []int
	for _, p := range inspectAll() {
		pids = append(pids, p.pid)
	}
	return pids
}

// environment holds the variables that a process started with, each ended by a NUL.
// Before them come the number of its arguments, its program's path, and the arguments.
func environment(pid int) []byte {
	data, _ := unix.SysctlRaw("kern.procargs2", pid) // it fails for another user's process
	return data
}

// lockLimit is zero, since macOS shows no limit of another process.
func lockLimit(int) uint64 { return 0 }

func arguments(pid int) []string {
	const countBytes = 4
	data := environment(pid)
	if len(data) < countBytes {
		return nil
	}
	_, afterPath, _ := strings.Cut(string(data[countBytes:]), "\x00")
	words := strings.Split(strings.TrimLeft(afterPath, "\x00"), "\x00")
	return words[:min(len(words), int(binary.NativeEndian.Uint32(data)))]
}

// Listens misses Unix sockets, since lsof does not say which of them listen.
func (id ID) Listens() bool { return id.ListensOnPort() }

// ListensOnPort reports whether the process waits for connections on a TCP socket.
func (id ID) ListensOnPort() bool {
	found, _ := exec.Command("/usr/sbin/lsof", "-t", "-a", "-p", strconv.Itoa(id.PID), "-iTCP", "-sTCP:LISTEN").Output() // it fails if there is none
	return len(found) > 0
}

// OpenForWriting lists the regular files that the process has open to write to.
func (id ID) OpenForWriting() (files []os.FileInfo) {
	fields, _ := exec.Command("/usr/sbin/lsof", "-nP", "-Fan", "-p", strconv.Itoa(id.PID)).Output() // it fails if the process has gone
	writes := false
	// Each file has a line for its access mode, and then one for its name. See "Output for other programs" in lsof(8).
	for line := range strings.SplitSeq(string(fields), "\n") {
		if name, isName := strings.CutPrefix(line, "n"); isName && writes {
			if file, err := os.Stat(name); err == nil && file.Mode().IsRegular() {
				files = append(files, file)
			}
		}
		writes = line == "aw" || line == "au"
	}
	return files
}
