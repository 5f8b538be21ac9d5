package goal

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/jobs"
)

// A server may answer a check from code that it loaded before the last change, so no audit rests on such a check.
// A change is any edit, and any recorded file that is not the server's own output. Little tells
// who wrote a file, so that mostly goes by when it was written, and never by what it is called:
//
//   - What a server keeps open for writing is output, such as its log or its database.
//   - So is what changes while the check runs.
//   - So is a new file that appears as a server starts, which also moves the date of any deleted file beside it.
//   - What changes during a later command is that command's doing.
//   - Any other counts once. If it changes so under the next server too, it is output.

// serverHistory is what this process has seen of servers, and of the calls beside them.
type serverHistory struct {
	// since is when it began to look.
	since time.Time
	// dated is how the files stood before the first command that followed the newest server's start.
	dated atomic.Pointer[dating]

	mu       sync.Mutex
	lastEdit time.Time
	// upSince holds, by remnant, the start of the first command that found it up.
	upSince  map[string]time.Time
	commands []period
	// doubted holds the files that have counted once.
	doubted map[string]bool
	// filesAtStop holds the work's files as a server was last stopped. It is nil until then.
	filesAtStop map[string]bool
}

type period struct{ from, to time.Time }

// datedChange is a file of the work, with the time of its last change.
type datedChange struct {
	Change
	at       time.Time
	occasion occasion
}

// occasion is what went on as a file changed.
type occasion int

const (
	atOtherTime occasion = iota
	atStart
	inCommand
)

// clockSlack is how far a process's start and a file's time may be out of order. Each is known to a hundredth of a second.
const clockSlack = 20 * time.Millisecond

// outdatedServer may also be a command that the check has failed without.
type outdatedServer struct {
	jobs.Remnant
	// by is empty if only an edit tells of the change, as in an ignored file.
	by []datedChange
}

// servers lists what a check may rest on.
func (k *Keeper) servers() []jobs.Remnant {
	return slices.DeleteFunc(k.opts.Jobs.Remnants(), func(r jobs.Remnant) bool { return !k.serves(r) })
}

func (k *Keeper) serves(r jobs.Remnant) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return r.Server || slices.Contains(k.needed, r.Label)
}

// timeCall notes a call that may change things. The caller calls ended when it is over.
func (k *Keeper) timeCall(ctx context.Context, g *goal, call *agent.Call) (ended func()) {
	var up []jobs.Remnant
	isEdit := call.Tool.Effect == agent.ChangesFiles
	if !isEdit && g != nil && g.Check != "" && !k.isOver(g) {
		up = k.servers()
	}
	h := &k.serverHistory
	if start := k.Proof().Start; len(up) > 0 && start != nil && !h.dated.Load().follows(up) {
		h.dated.Store(k.dateFiles(ctx, start.Workspace, g.Check))
	}
	from := time.Now() // after the look, during which a server may still have been starting
	h.mu.Lock()
	defer h.mu.Unlock()
	if isEdit {
		h.lastEdit = from
	}
	h.noteUp(up, from, true)
	return func() {
		if len(up) == 0 {
			return
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.commands = append(h.commands, period{from, time.Now()})
		h.noteUp(up, time.Now(), false) // one that does not listen has no sign of being ready, and gets this command's time
	}
}

// noteUp needs the lock.
func (h *serverHistory) noteUp(servers []jobs.Remnant, at time.Time, onlyListening bool) {
	for _, r := range servers {
		if _, known := h.upSince[remnantID(r)]; !known && (r.Server || !onlyListening) {
			h.upSince[remnantID(r)] = at
		}
	}
}

// outdatedServers lists those that began before the work last changed, and gives the work's files.
func (k *Keeper) outdatedServers(ctx context.Context, g *goal) (outdated []outdatedServer, files []datedChange) {
	start := k.Proof().Start
	if start == nil || g.Check == "" {
		return nil, nil
	}
	servers := k.servers()
	if len(servers) == 0 {
		return nil, nil
	}
	h, now := &k.serverHistory, k.dateFiles(ctx, start.Workspace, g.Check)
	if earlier := h.dated.Load(); earlier.follows(servers) {
		k.keepDates(ctx, earlier, now, g.Check)
	}
	files = k.withoutOpenOutput(now.files, servers)
	checkWrites := map[string]bool{}
	for path := range k.checkWrites.Range {
		checkWrites[path.(string)], checkWrites[seriesOf(path.(string))] = true, true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for i, c := range files {
		files[i].occasion = h.occasionOf(c.at, servers)
	}
	for _, r := range servers {
		by := slices.DeleteFunc(slices.Clone(files), func(c datedChange) bool { return !c.at.After(servingSince(r)) || h.isOutput(c, checkWrites) })
		if len(by) > 0 || servingSince(r).Before(h.lastEdit) {
			outdated = append(outdated, outdatedServer{r, by})
		}
	}
	return outdated, files
}

func (k *Keeper) withoutOpenOutput(files []datedChange, servers []jobs.Remnant) []datedChange {
	var written []os.FileInfo
	for _, r := range servers {
		written = append(written, r.OpenForWriting()...)
	}
	return slices.DeleteFunc(files, func(c datedChange) bool {
		file, err := os.Lstat(config.ResolvePath(c.Path, k.agent.Workspace()))
		return err == nil && slices.ContainsFunc(written, func(w os.FileInfo) bool { return os.SameFile(file, w) })
	})
}

// occasionOf needs the lock. Any server's start counts, or two servers would keep outdating each other.
func (h *serverHistory) occasionOf(at time.Time, servers []jobs.Remnant) occasion {
	starting := func(r jobs.Remnant) bool {
		up, seenUp := h.upSince[remnantID(r)]
		return r.Started.After(h.since) && at.After(r.Started.Add(-clockSlack)) && (!seenUp || at.Before(up))
	}
	switch {
	case slices.ContainsFunc(servers, starting):
		return atStart
	case slices.ContainsFunc(h.commands, func(p period) bool { return at.After(p.from) && at.Before(p.to) }):
		return inCommand
	}
	return atOtherTime
}

// isOutput applies the rules at the top of this file. It needs the lock.
func (h *serverHistory) isOutput(c datedChange, checkWrites map[string]bool) bool {
	// A server may give each file a new name. Only after a restart is such a file taken for one more of a series.
	isIn := func(names map[string]bool) bool {
		return names[c.Path] || h.filesAtStop != nil && !h.filesAtStop[c.Path] && names[seriesOf(c.Path)]
	}
	return isIn(checkWrites) || c.occasion == atStart && (c.Verb == added || c.Verb == deleted) || c.occasion != inCommand && isIn(h.doubted)
}

func (h *serverHistory) noteStop(servers []outdatedServer, files []datedChange) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.filesAtStop = map[string]bool{}
	for _, c := range files {
		h.filesAtStop[c.Path] = true
	}
	for _, server := range servers {
		for _, c := range server.by {
			if c.occasion != inCommand {
				h.doubted[c.Path], h.doubted[seriesOf(c.Path)] = true, true
			}
		}
	}
}

// seriesOf names the files that share a folder and a suffix with path.
func seriesOf(path string) string { return filepath.Join(filepath.Dir(path), "*"+filepath.Ext(path)) }

func servingSince(r jobs.Remnant) time.Time {
	if r.Server {
		return r.ServerStarted
	}
	return r.Started
}

// stopOutdatedServers follows a check that has passed. If it stops any, the check is to run again, and told is for the model.
func (k *Keeper) stopOutdatedServers(ctx context.Context, g *goal) (told string) {
	k.mu.Lock()
	leaving := k.leaving
	k.mu.Unlock()
	if leaving && !k.opts.Unattended() { // the model could not start one again
		return ""
	}
	outdated, files := k.outdatedServers(ctx, g)
	work := k.running()
	outdated = slices.DeleteFunc(outdated, func(s outdatedServer) bool {
		// No verdict is a success before promised work has ended, and its end calls for another check.
		return k.predatesGoal(s.Remnant) || slices.ContainsFunc(work, func(w agent.Work) bool { return w.ID == s.JobID && w.Awaited })
	})
	if len(outdated) == 0 || ctx.Err() != nil {
		return ""
	}
	k.serverHistory.noteStop(outdated, files)
	var stopped []jobs.Remnant
	var changes []Change
	for _, s := range outdated {
		stopped = append(stopped, s.Remnant)
	}
	for _, c := range outdated[0].by {
		changes = append(changes, c.Change)
	}
	k.stopAll(ctx, stopped, "it may run old code")
	told = listRemnants(stopped) + " may run old code, and was stopped: it began before the last change: " + cmp.Or(listChanges(changes, 3, ", "), "an edit")
	k.agent.Warn("%s", told)
	return "\n" + told + ". If the check or the user needs it, start it again, and then run nothing that makes a file change. If it wrote those files itself, first have git ignore them."
}
