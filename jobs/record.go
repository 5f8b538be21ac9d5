package jobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

// A job's files share a stem, FOLDER/ID. Each has one writer.
const (
	recordSuffix = ".json"  // by the owning session
	logSuffix    = ".log"   // by the supervisor
	tailSuffix   = ".tail"  // by the supervisor
	reportSuffix = ".state" // by the supervisor
	killSuffix   = ".kill"  // by whoever kills the job; holds the reason
)

// State is where a job is in its life.
type State string

// The states of a job. A nonzero exit is Completed; Failed means that the
// machinery, or a task, broke.
const (
	Running   State = "running"
	Completed State = "completed"
	Killed    State = "killed"
	Failed    State = "failed"
)

// KindShell is the kind of the jobs that outlive the program.
const KindShell = "bash"

// Status describes a job.
type Status struct {
	ID       string `json:"id"`
	Kind     string `json:"kind"`
	Label    string `json:"label"`
	State    State  `json:"status"`
	ExitCode *int   `json:"exitCode,omitempty"`
	// Reason says why the job was killed or failed, or what its completion does not show.
	Reason  string    `json:"reason,omitempty"`
	Started time.Time `json:"startedAt"`
	Ended   time.Time `json:"endedAt,omitzero"`
	// Sandbox is that of its [Shell].
	Sandbox string `json:"sandbox,omitempty"`
	// Promised marks a job that is expected to end, though it may not: a command
	// that outlasted its timeout, or a wait for a terminal to show something.
	Promised bool `json:"promised,omitempty"`
	// Awaited marks a task that a headless run should wait for.
	Awaited bool `json:"-"`
	// Lingers marks a completed job while something that it started runs on in its process group.
	Lingers bool `json:"-"`
}

// Summary is the state with its reason or exit code, as in "killed (cancelled)".
func (s Status) Summary() string {
	if s.Lingers {
		s.Lingers = false
		return s.Summary() + ", but processes that it started still run"
	}
	switch {
	case s.Reason != "":
		return fmt.Sprintf("%s (%s)", s.State, s.Reason)
	case s.ExitCode != nil:
		return fmt.Sprintf("%s (exit code %d)", s.State, *s.ExitCode)
	}
	return string(s.State)
}

func (s Status) String() string {
	return fmt.Sprintf("%s [%s] %s — %s", s.ID, s.Kind, s.Summary(), s.Label)
}

// record is a job as it is stored.
type record struct {
	Status
	Dir        string  `json:"dir,omitempty"`
	Process    proc.ID `json:"process,omitzero"`
	Supervisor proc.ID `json:"supervisor,omitzero"`
	// Children means that the job is what a shell left running, whose exit code nobody learns.
	Children bool `json:"children,omitempty"`
	// Result is what a task returned, until it has been read.
	Result string `json:"result,omitempty"`
	// Reported and MatchReported say what the owner has been told.
	Reported      bool `json:"reported,omitempty"`
	MatchReported bool `json:"matchReported,omitempty"`
}

// report is what a supervisor has seen.
type report struct {
	Match    *string   `json:"match,omitempty"` // the first line that matched
	Ended    time.Time `json:"endedAt,omitzero"`
	ExitCode *int      `json:"exitCode,omitempty"`
	LogError string    `json:"logError,omitempty"`
	// Left is what still ran of the job after its end.
	Left []proc.ID `json:"left,omitempty"`
}

// observe works out from a shell job's files and processes how it stands now.
func observe(stem string, r record) (Status, report) {
	// Asked first: a supervisor writes its last report before it goes.
	supervised := r.Supervisor.Alive()
	seen := readReport(stem)
	status := r.Status
	if status.State != Running || supervised && seen.Ended.IsZero() {
		return status, seen
	}
	status.Ended, status.ExitCode = seen.Ended, seen.ExitCode
	if seen.Ended.IsZero() {
		status.Ended = time.Now()
	}
	reason, err := os.ReadFile(stem + killSuffix)
	switch {
	case err == nil:
		status.State, status.Reason = Killed, string(reason)
	case seen.ExitCode != nil && r.Children:
		status.State, status.ExitCode, status.Reason = Completed, nil, "its shell did not wait for it, so its exit code is unknown and it may have failed"
	case seen.ExitCode != nil:
		status.State = Completed
	case !seen.Ended.IsZero():
		status.State, status.Reason = Killed, "by a signal from outside"
	default:
		status.State, status.Reason = Failed, "its supervisor is gone, perhaps with a restart of the machine, so its exit code is unknown"
	}
	return status, seen
}

// stopShell ends a shell job, or what a finished one left running.
func stopShell(stem string, r record, reason string, grace time.Duration) error {
	var err error
	if status, _ := observe(stem, r); status.State == Running {
		err = replaceFile(stem+killSuffix, []byte(reason))
	}
	if r.hasProcesses(stem) {
		r.Process.Stop(grace)
	}
	// The supervisor goes by itself, unless a daemon that got away holds the output.
	for limit := time.Now().Add(2 * time.Second); r.Supervisor.Alive() && time.Now().Before(limit); {
		time.Sleep(2 * time.Millisecond)
	}
	if r.Supervisor.Alive() {
		r.Supervisor.Stop(defaultGrace)
	}
	return err
}

// stems lists the jobs of a session's folder.
func stems(dir string) []string {
	entries, _ := os.ReadDir(dir) // a session without jobs has no folder
	var list []string
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), recordSuffix); ok {
			list = append(list, filepath.Join(dir, id))
		}
	}
	return list
}

// number returns the N of KIND-N, or 0.
func number(id string) int {
	n, _ := strconv.Atoi(id[strings.LastIndexByte(id, '-')+1:])
	return n
}

func readRecord(stem string) (record, error) {
	var r record
	err := readJSON(stem+recordSuffix, &r)
	if err == nil && r.ID != filepath.Base(stem) {
		err = errors.New("it does not name its job")
	}
	return r, err
}

func readReport(stem string) (seen report) {
	_ = readJSON(stem+reportSuffix, &seen) // there is none until something has happened
	return seen
}

func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return replaceFile(path, append(secret.MaskJSON(data), '\n'))
}

// replaceFile lets readers see the old content or the new, never a part.
func replaceFile(path string, data []byte) error {
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
