package proc

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// Mark is an environment variable that commands pass on to all that they start. It finds a
// daemon that has left both its session and its parent, also after this program has restarted.
// The owner is in the variable's name, so that a command under two owners bears both marks.
//
// On Linux the innermost mark is also a number in the limit on file locks, which the kernel
// passes on but no longer enforces. That finds a process that has cleared or overwritten its environment.
type Mark string

const ownerPrefix = "PI_DSH_OWNER"

// NewMark returns the same mark for the same owner.
func NewMark(owner string) Mark {
	return Mark(ownerPrefix).Within(owner)
}

// Within returns a mark for an owner inside m's. Whatever bears it also counts as bearing m.
func (m Mark) Within(owner string) Mark {
	return Mark(fmt.Sprintf("%s_%.8X", m, sha256.Sum256([]byte(owner))))
}

// Export is the shell command that marks what a shell starts from then on, but not the shell itself.
func (m Mark) Export() string {
	if m == "" {
		return ":"
	}
	export := "export " + string(m) + "=1"
	if limit, _ := m.limit(); runtime.GOOS == "linux" {
		export += fmt.Sprintf("; { ulimit -Sx %d || ulimit -Sw %[1]d || :; } 2>/dev/null", limit) // bash's name for it, then dash's
	}
	return export
}

// limit gives the mark as a number, with 31 bits each for the outermost owner and the one inside it.
// The lowest ignored bits may differ for what is within the mark. A third owner has no room in it.
func (m Mark) limit() (limit uint64, ignored int) {
	const ownerBits = 31
	owners, isOwner := strings.CutPrefix(string(m), ownerPrefix+"_")
	if !isOwner {
		return 0, 0
	}
	hash := func(text string) uint64 { return uint64(crc32.ChecksumIEEE([]byte(text)) >> (32 - ownerBits)) }
	outer, inner, nested := strings.Cut(owners, "_")
	if !nested {
		ignored = ownerBits
	}
	inner, _, _ = strings.Cut(inner, "_")
	return 1<<(2*ownerBits) | hash(outer)<<ownerBits | hash(inner), ignored
}

// isOn matches only at a variable's start, since another's value may hold the command that exports the mark.
func (m Mark) isOn(pid int) bool {
	variables, name := environment(pid), []byte("\x00"+m)
	if bytes.HasPrefix(variables, name[1:]) || bytes.Contains(variables, name) {
		return true
	}
	hasThirdOwner := strings.Count(strings.TrimPrefix(string(m), ownerPrefix), "_") > 2
	if limit, ignored := m.limit(); limit == 0 || hasThirdOwner || lockLimit(pid)>>ignored != limit>>ignored {
		return false
	}
	// The shell that was given [Mark.Export] has the limit too. A process that is exiting has no arguments.
	command := strings.Join(arguments(pid), " ")
	return command != "" && !strings.Contains(command+string(variables), "export "+string(m))
}

// Sessions returns, oldest first, the leader of each session that has a marked process.
// A leader may have exited; [ID.Tree] finds the rest. The caller's own session is left out.
func (m Mark) Sessions() []ID {
	if m == "" {
		return nil
	}
	var marked []info
	for _, pid := range allPIDs() {
		if !m.isOn(pid) {
			continue
		}
		if p, ok := inspect(pid); ok && !p.zombie {
			marked = append(marked, p)
		}
	}
	if len(marked) == 0 {
		return nil
	}
	slices.SortFunc(marked, byAge)
	self, _ := inspect(os.Getpid())
	var leaders []ID
	for _, p := range marked {
		if leader := Identify(p.session); p.session != self.session && !slices.Contains(leaders, leader) {
			leaders = append(leaders, leader)
		}
	}
	return leaders
}

// Stop ends each session that has a marked process, as [ID.Stop] does, and reports whether there was any.
func (m Mark) Stop(grace time.Duration) (found bool) {
	// A process may start another as it ends.
	const sweeps = 3
	for range sweeps {
		leaders := m.Sessions()
		if len(leaders) == 0 {
			break
		}
		found = true
		var stopping sync.WaitGroup
		for _, leader := range leaders {
			stopping.Go(func() { m.StopIn(leader, grace) })
		}
		stopping.Wait()
	}
	return found
}

// StopIn is [Mark.Stop] for one of [Mark.Sessions].
func (m Mark) StopIn(leader ID, grace time.Duration) {
	var stopping sync.WaitGroup
	for _, id := range m.shareOf(leader) {
		stopping.Go(func() { id.Stop(grace) })
	}
	stopping.Wait()
}

// shareOf gives the leader, or only the marked processes if the session began as somebody else's:
// a build server may run a command with the environment of its client.
func (m Mark) shareOf(leader ID) []ID {
	members := leader.Tree()
	slices.SortFunc(members, func(a, b ID) int { return byAge(info{pid: a.PID, start: a.Start}, info{pid: b.PID, start: b.Start}) })
	if len(members) > 0 && (m.isOn(members[0].PID) || m.isExportedBy(members[0].PID)) {
		return []ID{leader}
	}
	return slices.DeleteFunc(members, func(id ID) bool { return !m.isOn(id.PID) })
}

func (m Mark) isExportedBy(pid int) bool {
	return strings.Contains(strings.Join(arguments(pid), " "), "export "+string(m))
}

// Describe returns the number and command line of the oldest marked process among some.
func (m Mark) Describe(ids []ID) (pid int, command string) {
	var all []info
	for _, id := range ids {
		all = append(all, info{pid: id.PID, start: id.Start})
	}
	slices.SortFunc(all, byAge)
	for _, p := range all {
		if m.isOn(p.pid) {
			return p.pid, strings.Join(arguments(p.pid), " ")
		}
	}
	return 0, ""
}

func byAge(a, b info) int { return cmp.Or(cmp.Compare(a.start, b.start), a.pid-b.pid) }
