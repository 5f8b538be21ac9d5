package proc

import (
	"context"
	"os"
	"slices"
	"syscall"
	"time"
)

// killWait bounds the wait after SIGKILL: a process stuck in the kernel, or one
// that belongs to another user, may never go.
const killWait = 5 * time.Second

const tidyTime = 2 * time.Second

// ID names one process for good. It can be stored, and never matches a later
// process that was given the same number.
type ID struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"`
	Boot  string `json:"boot"`
}

type info struct {
	pid, parent, group, session int
	start                       uint64
	zombie                      bool
}

// Identify returns the identity of the process that has pid now. If there is
// none, the result is never alive.
func Identify(pid int) ID {
	p, _ := inspect(pid)
	return ID{PID: pid, Start: p.start, Boot: bootID()}
}

// Alive reports whether the process still runs.
func (id ID) Alive() bool {
	p, ok := inspect(id.PID)
	return ok && !p.zombie && p.start == id.Start && id.Boot == bootID()
}

// DescendsFromSelf reports whether a line of living parents leads from the process to this one.
func (id ID) DescendsFromSelf() bool {
	for p, ok := inspect(id.PID); ok && p.parent > 0; p, ok = inspect(p.parent) {
		if p.parent == os.Getpid() {
			return os.Getpid() != 1 // which adopts every orphan
		}
	}
	return false
}

// OwnServers lists this process's descendants that listen on a socket.
func OwnServers() (servers []ID) {
	children := map[int][]info{}
	for _, p := range inspectAll() {
		children[p.parent] = append(children[p.parent], p)
	}
	below := children[os.Getpid()]
	for i := 0; i < len(below); i++ {
		p := below[i]
		below = append(below, children[p.pid]...)
		if id := (ID{p.pid, p.start, bootID()}); id.Listens() {
			servers = append(servers, id)
		}
	}
	return servers
}

// Tree returns the live processes of id's group and session with their
// descendants, id included. They are found even after id itself has exited.
func (id ID) Tree() []ID { return slices.Concat(id.tree(nil)) }

// GroupOutlasts reports whether the group of id, which has exited, still has a live process
// after patience. It costs one system call if the group is empty.
func (id ID) GroupOutlasts(patience time.Duration) bool {
	for limit := time.Now().Add(patience); syscall.Kill(-id.PID, 0) == nil; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(limit) {
			return len(id.Tree()) > 0 // a zombie takes signals too
		}
	}
	return false
}

// AwaitTree returns once id's tree is empty or ctx has ended.
func (id ID) AwaitTree(ctx context.Context, pollEvery time.Duration) {
	// Listing a tree reads every process, so that is done only when the known members have gone.
	for members := id.Tree(); len(members) > 0; members = id.Tree() {
		for slices.ContainsFunc(members, ID.Alive) {
			select {
			case <-time.After(pollEvery):
			case <-ctx.Done():
				return
			}
		}
	}
}

// tree returns the members of id's group and session, and apart from them the
// descendants that left. It also follows known ones, which may be orphans by now.
func (id ID) tree(known []ID) (inside, outside []ID) {
	boot := bootID()
	if id.PID <= 1 || id.Boot != boot {
		return nil, nil
	}
	// A number is not reused while a group or session still bears it.
	leader, exists := inspect(id.PID)
	reused := exists && leader.start != id.Start
	related := func(p info) bool { return !reused && (p.pid == id.PID || p.group == id.PID || p.session == id.PID) }

	var members []info
	children := map[int][]info{}
	for _, p := range inspectAll() {
		if related(p) || slices.Contains(known, ID{p.pid, p.start, boot}) {
			members = append(members, p)
		} else {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for i := 0; i < len(members); i++ {
		p := members[i]
		members = append(members, children[p.pid]...)
		switch {
		case p.zombie:
		case related(p):
			inside = append(inside, ID{p.pid, p.start, boot})
		default:
			outside = append(outside, ID{p.pid, p.start, boot})
		}
	}
	return inside, outside
}

// Stop sends SIGTERM to id's tree, SIGKILL to what is left after grace, and
// returns once all of it is gone. The caller need not be the parent.
func (id ID) Stop(grace time.Duration) {
	inside, outside := id.tree(nil)
	id.terminate(inside)
	killAt, outsideTold, delay := time.Now().Add(grace), false, time.Duration(0)
	for pause := time.Millisecond; len(inside)+len(outside) > 0; pause = min(2*pause, 50*time.Millisecond) {
		// Whoever put a child in a session of its own gets to end it first,
		// and a moment to tidy up after it has been killed.
		if len(outside) > 0 {
			delay = tidyTime
		}
		if len(inside) == 0 && !outsideTold {
			signalAll(outside, syscall.SIGTERM, syscall.SIGCONT)
			outsideTold = true
		}
		time.Sleep(pause)
		inside, outside = id.tree(outside)
		late := time.Since(killAt)
		if late >= 0 {
			signalAll(outside, syscall.SIGKILL)
		}
		if late >= delay {
			signalAll(inside, syscall.SIGKILL)
		}
		if late > killWait {
			return
		}
	}
}

// terminate signals the group as one, so that a child being forked is not missed.
func (id ID) terminate(members []ID) {
	targets := slices.DeleteFunc(slices.Clone(members), func(member ID) bool {
		group, err := syscall.Getpgid(member.PID)
		return err == nil && group == id.PID
	})
	if len(targets) < len(members) {
		// The leader goes first: a shell that saw its child end would exit 0, as if it had finished.
		targets = slices.Insert(targets, 0, ID{PID: -id.PID})
	}
	signalAll(targets, syscall.SIGTERM, syscall.SIGCONT) // a stopped process cannot act on SIGTERM
}

func signalAll(members []ID, signals ...syscall.Signal) {
	for _, signal := range signals {
		for _, member := range members {
			_ = syscall.Kill(member.PID, signal) // it may just have exited
		}
	}
}
