package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
})

// inspect reads /proc/PID/stat, whose fields are listed in proc_pid_stat(5).
func inspect(pid int) (info, bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The command's name, in parentheses, may itself hold any character.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if err != nil || len(fields) < 20 {
		return info{}, false
	}
	// A main thread that has exited shows as a zombie while the others run on.
	p := info{pid: pid, zombie: fields[0] == "X" || fields[0] == "Z" && fields[17] == "1"}
	p.parent, _ = strconv.Atoi(fields[1])
	p.group, _ = strconv.Atoi(fields[2])
	p.session, _ = strconv.Atoi(fields[3])
	p.start, _ = strconv.ParseUint(fields[19], 10, 64)
	return p, true
}

// Started is when the process began, rounded up to the kernel's hundredths of a second.
func (id ID) Started() time.Time {
	const tick = 10 * time.Millisecond
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // every kernel that Go runs on has this clock
	return time.Now().Add(time.Duration(id.Start+1)*tick - time.Duration(uptime.Nano()))
}

func allPIDs() []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func inspectAll() []info {
	var all []info
	for _, pid := range allPIDs() {
		if p, ok := inspect(pid); ok {
			all = append(all, p)
		}
	}
	return all
}

// procFile is empty for a process that has gone, or that is another user's.
func procFile(pid int, name string) []byte {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name)
	return data
}

// environment holds the variables that a process started with, each ended by a NUL.
func environment(pid int) []byte { return procFile(pid, "environ") }

// lockLimit is the soft limit on file locks, or zero for another user's process.
func lockLimit(pid int) uint64 {
	var limit unix.Rlimit
	_ = unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit)
	return limit.Cur
}

func arguments(pid int) []string {
	return strings.Split(strings.TrimRight(string(procFile(pid, "cmdline")), "\x00"), "\x00")
}

// socketTable says how to read a table of proc_net(5).
type socketTable struct {
	name, listening string
	inodeColumn     int
}

var (
	tcp4Sockets = socketTable{"net/tcp", "0A", 9}
	tcp6Sockets = socketTable{"net/tcp6", "0A", 9}
	unixSockets = socketTable{"net/unix", "00010000", 6}
)

// Listens reports whether the process waits for connections on a TCP or Unix socket.
func (id ID) Listens() bool { return id.listensIn(tcp4Sockets, tcp6Sockets, unixSockets) }

// ListensOnPort leaves out Unix sockets.
func (id ID) ListensOnPort() bool { return id.listensIn(tcp4Sockets, tcp6Sockets) }

func (id ID) listensIn(tables ...socketTable) bool {
	dir := "/proc/" + strconv.Itoa(id.PID) + "/fd/"
	entries, _ := os.ReadDir(dir)
	open := map[string]bool{}
	for _, entry := range entries {
		target, _ := os.Readlink(dir + entry.Name())
		if inode, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
			open[strings.TrimSuffix(inode, "]")] = true
		}
	}
	if len(open) == 0 {
		return false
	}
	// The tables are those of the process's own network, which a sandbox may have made.
	const stateColumn = 3
	for _, table := range tables {
		for line := range strings.Lines(string(procFile(id.PID, table.name))) {
			row := strings.Fields(line)
			if len(row) > table.inodeColumn && row[stateColumn] == table.listening && open[row[table.inodeColumn]] {
				return true
			}
		}
	}
	return false
}

// OpenForWriting lists the regular files that the process has open to write to.
func (id ID) OpenForWriting() (files []os.FileInfo) {
	dir := "/proc/" + strconv.Itoa(id.PID) + "/fd/"
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		// The link's own mode tells how the file was opened. See proc_pid_fd(5).
		if link, err := entry.Info(); err != nil || link.Mode()&0o200 == 0 {
			continue
		}
		if file, err := os.Stat(dir + entry.Name()); err == nil && file.Mode().IsRegular() {
			files = append(files, file)
		}
	}
	return files
}
