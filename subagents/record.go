package subagents

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// Role says why a child was started.
type Role string

// The roles. Auditors, attempts and workflow children answer to the caller of [Tree.Run] alone.
const (
	RoleChild    Role = "child"
	RoleTeammate Role = "teammate"
	RoleAuditor  Role = "auditor"
	RoleWorkflow Role = "workflow"
	RoleAttempt  Role = "attempt"
)

// The providers that are not external products.
const (
	ProviderFresh = "spawn"
	ProviderFork  = "fork"
)

// Presence says whether a child is at work.
type Presence string

// A child is live from a start or a resume until it settles. That span is an activation.
const (
	Live    Presence = "live"
	Settled Presence = "settled"
)

// Status says how an activation ended.
type Status string

// How an activation can end.
const (
	Completed Status = "completed"
	Failed    Status = "failed"
	Killed    Status = "killed"
)

// StopReason repeats the status or refines it.
type StopReason string

// The reasons that say more than the status.
const (
	Timeout     StopReason = "timeout"
	Interrupted StopReason = "interrupted"
	HostExit    StopReason = "host-exit"
)

// Record is a child's entry in the catalog. Times are Unix milliseconds.
type Record struct {
	ID          string `json:"childId"`
	Provider    string `json:"provider"`
	Label       string `json:"label"`
	Owner       string `json:"owner"`
	ParentID    string `json:"parentId"`
	Depth       int    `json:"depth"`
	Role        Role   `json:"role"`
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	SessionFile string `json:"sessionFile,omitempty"`
	Cwd         string `json:"cwd"`
	// Workspace is the worktree in which it or an ancestor is isolated; empty for the root's workspace.
	Workspace string    `json:"workspace,omitempty"`
	Worktree  *Worktree `json:"worktree,omitempty"`
	// Changes is set if it has a place of its own.
	Changes *Changes `json:"changes,omitempty"`
	// Kept is set if it has left work on a runner that no merge carries.
	Kept *Kept `json:"kept,omitempty"`
	// Runner is where its files are, or an ancestor's that it shares; empty for this machine.
	Runner    string `json:"runner,omitempty"`
	CreatedAt int64  `json:"createdAt"`

	Model             string          `json:"modelLabel,omitempty"`
	Thinking          string          `json:"thinkingLevel,omitempty"`
	Preset            string          `json:"preset,omitempty"`
	Tools             []string        `json:"tools,omitzero"`
	Check             string          `json:"check,omitempty"`
	ReadOnly          bool            `json:"readOnly,omitempty"`
	TimeoutMs         int64           `json:"timeoutMs,omitempty"`
	OutputSchema      json.RawMessage `json:"outputSchema,omitempty"`
	RequireStructured bool            `json:"requireStructured,omitempty"`

	Presence    Presence `json:"status"`
	Continuable bool     `json:"continuable"`
	Activation  int      `json:"activation,omitempty"`
	ActivatedAt int64    `json:"activatedAt,omitempty"`
	// ReportTo is who is owed this activation's notice, if anybody is.
	ReportTo string `json:"reportTo,omitempty"`
	Progress
	Ending
}

// Kept tells what became of a child's ignored files, stashes and branches when its machine ended.
type Kept struct {
	// Dir has a copy, unless it is empty.
	Dir string `json:"dir,omitempty"`
	// Lost names what was not copied.
	Lost []string `json:"lost,omitempty"`
	// MachineLost says that a machine on which it had worked ended before anything could be named or copied.
	MachineLost bool `json:"machineLost,omitempty"`
}

// clone gives one to change, also for nil.
func (k *Kept) clone() *Kept {
	if k == nil {
		return &Kept{}
	}
	return new(*k)
}

// LostMachine reports whether work that no merge carries may have ended with one of the child's machines.
func (r Record) LostMachine() bool { return r.Kept != nil && r.Kept.MachineLost }

// Note says so for a report. It is empty for nil.
func (k *Kept) Note() string {
	var lines []string
	if k != nil && k.Dir != "" {
		lines = append(lines, "A copy is in "+k.Dir+", with any stash or branch as a patch, and any nested repository as a bare one.")
	}
	if k != nil && len(k.Lost) > 0 {
		lines = append(lines, "Lost with its machine, as out of reach or too large to copy: "+listPaths(k.Lost)+".")
	}
	if k != nil && k.MachineLost {
		lines = append(lines, "A machine that it worked on was lost, and with it any ignored files, commits and stashes that it had made there.")
	}
	return strings.Join(lines, "\n")
}

// Progress is what a child has done, over all its activations.
type Progress struct {
	Turns     int `json:"turns"`
	ToolCalls int `json:"toolCalls"`
	// Tokens and Cost, in US dollars, include its descendants'.
	Tokens     int        `json:"tokens,omitempty"`
	Cost       float64    `json:"cost,omitempty"`
	Activities Activities `json:"progress,omitempty"`
	// LatestText is the last that it said in this activation.
	LatestText string `json:"-"`
}

// Activities are a child's latest steps, oldest first.
type Activities []string

// With returns the last ten activities, the newest being what, on one short line.
func (a Activities) With(what string) Activities {
	return append(slices.Clone(a[max(len(a)-9, 0):]), text.Clip(text.OneLine(text.Head(what, 1000)), 120))
}

// UnmarshalJSON ignores other shapes, which are not worth losing a record for.
func (a *Activities) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, (*[]string)(a)) != nil {
		*a = nil
	}
	return nil
}

// Ending is how a settled child's last activation ended.
type Ending struct {
	SettledAt  int64      `json:"settledAt,omitempty"`
	Status     Status     `json:"lastStatus,omitempty"`
	StopReason StopReason `json:"stopReason,omitempty"`
	Error      string     `json:"error,omitempty"`
	// A result too long for the catalog is whole in the file beside it.
	ResultText string          `json:"resultText,omitempty"`
	ResultFile string          `json:"resultFile,omitempty"`
	ResultData json.RawMessage `json:"resultData,omitempty"`
	DataFile   string          `json:"dataFile,omitempty"`
	// The user's part in it, which its parent has not seen.
	SteeredByUser bool `json:"steeredByUser,omitempty"`
	StoppedByUser bool `json:"stoppedByUser,omitempty"`
	// Unread counts the messages that still wait for it.
	Unread int `json:"unread,omitempty"`
	// Stopped lists its own children that were cut short with it.
	Stopped []string `json:"stopped,omitempty"`
	// Unfinished names the processes that it had not waited for, and what became of each.
	Unfinished []string `json:"unfinished,omitempty"`
}

// Title is what people call the child.
func (r Record) Title() string { return cmp.Or(r.Name, r.Label) }

// Address is what messages to the child are sent to.
func (r Record) Address() string { return cmp.Or(r.Name, r.ID) }

// External reports whether the child is another vendor's product.
func (r Record) External() bool { return strings.HasPrefix(r.ID, externalPrefix) }

// State is "live", the status, or the status and reason, as in "killed/timeout".
func (r Record) State() string {
	switch {
	case r.Presence == Live:
		return string(Live)
	case r.StopReason == "" || string(r.StopReason) == string(r.Status):
		return cmp.Or(string(r.Status), string(Settled))
	}
	return string(r.Status) + "/" + string(r.StopReason)
}

// Started tells whoever has just started the child what to expect.
func (r Record) Started() string {
	told := "Started agent " + r.ID + " (" + r.Title() + ") in the background. A notice will bring its result."
	if w := r.Worktree; w != nil {
		if told += "\nWorktree: " + w.Path; w.Branch != "" {
			told += ", branch " + w.Branch
		}
		told += "."
	}
	if r.Changes.Recorded() {
		told += "\nIt has a copy of your files as they are now. merge_agent brings its changes back."
	} else if r.Changes != nil {
		told += "\nYour uncommitted changes are not in it, because " + r.Changes.Problem + "."
	}
	return told
}

// StartedGist is [Record.Started] for a person.
func (r Record) StartedGist() string {
	switch {
	case r.Changes != nil && !r.Changes.Recorded():
		return "Working in the background, without your uncommitted changes, because " + r.Changes.Problem
	case r.Changes != nil || r.Worktree != nil:
		return "Working in the background, on its own copy of the files"
	}
	return "Working in the background"
}

// HasUnmergeable reports whether the child left work that no merge carries.
func (r Record) HasUnmergeable() bool {
	c, w := r.Changes, r.Worktree
	if !c.Recorded() {
		return w != nil && !w.Removed
	}
	// Commits are merged only as far as the files that it ended with show them.
	onlyInGit := w != nil && (w.SetAside || w.Commits > 0 && (w.Head != "" || c.Count == 0))
	return !c.Dropped && (len(c.LeftOut) > 0 || c.Problem != "" || onlyInGit)
}

// Folder is the working folder of a child with a place of its own, relative to the top of that place.
func (r Record) Folder() string {
	relative, _ := below(cmp.Or(r.Workspace, r.Changes.Root), r.Cwd)
	return relative
}

func now() int64 { return time.Now().UnixMilli() }
