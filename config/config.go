package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Config is pi-dsh.json. Where the default is null, the zero value means "no limit" or "none".
type Config struct {
	Preset         string   `json:"preset" enum:"standard,minimal,anchored,code,cordis" doc:"The set of packs that a session starts with."`
	FallbackModels []string `json:"fallbackModels" doc:"Models to go on with, in order, when retries or quota run out."`
	BudgetUSD      float64  `json:"budgetUsd" min:"0" doc:"The most that a session and its children may cost, in US dollars."`
	BudgetTokens   int      `json:"budgetTokens" min:"0" doc:"The most tokens that a session and its children may use."`
	NotifyCommand  string   `json:"notifyCommand" doc:"A shell command to run when a detached run ends or waits for you."`

	AllowParallelInProgress bool   `json:"allowParallelInProgress" doc:"Whether several todos may be in progress at once."`
	GoalBlockedThreshold    int    `json:"goalBlockedThreshold" min:"1" doc:"Rounds before the model may call a goal blocked."`
	SpillMaxInlineTokens    int    `json:"spillMaxInlineTokens" min:"0" doc:"A longer tool result is cut and saved to a file."`
	PruneAtContextPercent   int    `json:"pruneAtContextPercent" min:"0" max:"100" doc:"How full the context is when old tool results are pruned."`
	PruneThresholdChars     int    `json:"pruneThresholdChars" min:"0" doc:"The size of context, in characters, at which old tool results are pruned."`
	CompletionDelivery      string `json:"completionDelivery" enum:"wakeup,quiet" doc:"Whether a finished job or child wakes an idle agent."`
	MaxConsecutiveWakes     *int   `json:"maxConsecutiveWakes" min:"0" doc:"The most turns that notices may start without a word from the user."`
	NoticeCoalesce          Millis `json:"noticeCoalesceMs" min:"0" doc:"Notices this close together arrive as one."`
	UIWidgets               bool   `json:"uiWidgets" doc:"Whether the TUI shows the packs' widgets."`

	ToolTimeouts       map[string]Millis `json:"toolTimeoutMs" min:"0" doc:"A deadline for each named tool."`
	DefaultToolTimeout Millis            `json:"defaultToolTimeoutMs" min:"0" doc:"The deadline of every other tool."`
	ToolTimeoutAction  string            `json:"toolTimeoutAction" enum:"abort,notify" doc:"Whether a call past its deadline is stopped or only reported."`

	Permissions Permissions `json:"permissions" doc:"Rules that allow, ask about or deny calls, by tool, path and command."`

	SandboxMode          string   `json:"sandboxMode" enum:"read-only,workspace-write,danger-full-access" doc:"What commands and file tools may change."`
	SandboxNetwork       bool     `json:"sandboxNetwork" doc:"Whether commands may use the network."`
	SandboxRunnerCommand Command  `json:"sandboxRunnerCommand" doc:"A program that takes bubblewrap's arguments, to use in its place."`
	SandboxWritablePaths []string `json:"sandboxWritablePaths" doc:"More folders that workspace-write may change, such as build caches."`
	JobKillGrace         Millis   `json:"jobKillGraceMs" min:"0" doc:"The time between asking a job to end and killing it."`
	JobLogMaxBytes       int64    `json:"jobLogMaxBytes" min:"4096" doc:"The most disk space that one job's log takes."`
	JobLogRetentionDays  int      `json:"jobLogRetentionDays" min:"1" doc:"How long the logs of finished jobs are kept."`
	DurableTerminals     bool     `json:"durableTerminals" doc:"Whether terminals run in tmux by default, and so outlive pi-dsh."`
	KeepEnv              []string `json:"keepEnv" doc:"Variables that commands get although they hold a model's key or match dropEnv; * matches any text."`
	DropEnv              []string `json:"dropEnv" doc:"More variables to keep from commands; * matches any text."`

	DeferTools bool `json:"deferTools" doc:"Whether tools beyond the everyday ones are declared only once they are needed."`

	PTCOnly                 bool   `json:"ptcOnly" doc:"Whether the model reaches tools only through run_code."`
	PersistentPTC           bool   `json:"persistentPtc" doc:"Whether run_code keeps its variables between calls by default."`
	MaxParallelSubCalls     int    `json:"maxParallelSubCalls" min:"1" doc:"The most tool calls that one program runs at once."`
	PTCGrace                Millis `json:"ptcGraceMs" min:"0" doc:"The time between asking a program to end and killing it."`
	PTCMaxOutputBytes       int    `json:"ptcMaxOutputBytes" min:"1" doc:"The most that a program may print and return."`
	PTCMaxPendingCalls      int    `json:"ptcMaxPendingCalls" min:"1" doc:"The most tool calls that one program has waiting."`
	PTCMaxMessageBytes      int    `json:"ptcMaxMessageBytes" min:"1" doc:"The largest message between a program and pi-dsh."`
	WorkflowMaxAgents       int    `json:"workflowMaxAgents" min:"1" doc:"The most children that one workflow starts."`
	WorkflowMaxItemsPerCall int    `json:"workflowMaxItemsPerCall" min:"1" doc:"The most items in one parallel or pipeline call."`
	WorkflowSyncTimeout     Millis `json:"workflowSyncTimeoutMs" min:"1" doc:"How long a workflow may compute without awaiting."`

	MaxActiveSubagents int                         `json:"maxActiveSubagents" min:"1" doc:"The most children that run at once in a session's whole tree."`
	MaxSubagentDepth   int                         `json:"maxSubagentDepth" min:"0" doc:"How many levels of children there may be."`
	SubagentTimeout    Millis                      `json:"subagentTimeoutMs" min:"0" doc:"A child's deadline."`
	WorktreeSetup      string                      `json:"worktreeSetup" doc:"A command that runs first in each new worktree, or workspace on a runner."`
	SubagentModels     []string                    `json:"subagentModels" doc:"The only models that may be named for a child."`
	SubagentPresets    map[string]SubagentPreset   `json:"subagentPresets" doc:"Named ways to set up a child."`
	ExternalSubagents  map[string]ExternalSubagent `json:"externalSubagents" doc:"Other agent products to delegate to; each adds a tool."`
	Runners            map[string]Runner           `json:"runners" doc:"Other machines for children's files and commands, by name."`
	MaxTeamMembers     int                         `json:"maxTeamMembers" min:"1" doc:"The most teammates."`
	MaxTeamTasks       int                         `json:"maxTeamTasks" min:"1" doc:"The most tasks on the team's board."`

	Schedule               bool `json:"schedule" doc:"Whether the reminder tools exist."`
	ScheduleHistoryDays    int  `json:"scheduleHistoryDays" min:"0" doc:"How long delivered reminders are remembered."`
	ScheduleHistoryRecords int  `json:"scheduleHistoryRecords" min:"0" doc:"How many delivered reminders are remembered."`

	LanguageServers    map[string]LanguageServer `json:"languageServers" doc:"Language servers to add, change or turn off, by name."`
	LanguageServerWait Millis                    `json:"languageServerWaitMs" min:"0" doc:"How long an edit's result waits for a language server's errors; 0 turns the checks off."`

	WebFetchAllowPrivate bool            `json:"webFetchAllowPrivate" doc:"Whether web_fetch may reach private and loopback addresses."`
	WebSearch            WebSearch       `json:"webSearch" doc:"What web_search uses."`
	Extensions           ExtensionPolicy `json:"extensions" doc:"How Pi extensions are run."`
}

// SubagentPreset is a reusable way to set up a child.
type SubagentPreset struct {
	Description   string        `json:"description" doc:"Tells the model when to choose this preset."`
	SystemAppend  string        `json:"systemAppend" doc:"Added to the child's system prompt."`
	Tools         []string      `json:"tools" doc:"The only tools that the child gets."`
	Model         string        `json:"model" doc:"provider/id, or an id that only one provider has."`
	ThinkingLevel ThinkingLevel `json:"thinkingLevel" enum:"off,minimal,low,medium,high,xhigh,max" doc:"The child's thinking level."`
}

// ExternalSubagent is another agent product. Load fills in Type and Grace.
type ExternalSubagent struct {
	Type           string            `json:"type" enum:"claude-code,codex,acp" doc:"The kind of product; by default the entry's name."`
	Command        string            `json:"command" doc:"The program to run."`
	Args           []string          `json:"args" doc:"More arguments for the program."`
	Model          string            `json:"model" doc:"The model, by the product's own name for it."`
	PermissionMode string            `json:"permissionMode" doc:"Claude Code's permission mode."`
	Permission     string            `json:"permission" doc:"Codex's approval policy, or the answer to an ACP agent's permission requests."`
	Env            map[string]string `json:"env" doc:"Variables for the product, such as its API key."`
	Grace          Millis            `json:"graceMs" min:"1" doc:"The time between asking the product to end and killing it; 3000 by default."`
	Cwd            string            `json:"cwd" doc:"The folder that an ACP agent is told to work in, which may be on another machine."`
	WritablePaths  []string          `json:"writablePaths" doc:"Folders where a sandboxed ACP agent keeps its state."`
}

// ExtensionPolicy says how Pi extensions are run.
type ExtensionPolicy struct {
	StrictUI      bool   `json:"strictUi" doc:"Whether a dialog that nobody can answer is an error, not a cancellation."`
	OnUnsupported string `json:"onUnsupported" enum:"disable,fail" doc:"Whether an extension that asks for what pi-dsh lacks is quarantined or stops the run."`
	ToolPrefix    string `json:"toolPrefix" doc:"Put before the name of every extension tool."`
	Timeout       Millis `json:"timeoutMs" min:"1" doc:"How long an event handler may take, not counting dialogs."`
}

// Millis is a length of time as files state it.
type Millis int64

// Duration converts m; anything past a century is a century.
func (m Millis) Duration() time.Duration {
	const century = 100 * 365 * 24 * 3600 * 1000
	return time.Duration(min(m, century)) * time.Millisecond
}

// Command is a program and its arguments. A file may give a lone program as a string.
type Command []string

// UnmarshalJSON takes a string or a list of strings.
func (c *Command) UnmarshalJSON(data []byte) error {
	var program string
	if json.Unmarshal(data, &program) == nil && program != "" {
		*c = Command{program}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(c))
}

// Default returns the configuration of somebody who has no pi-dsh.json.
func Default() *Config {
	return &Config{
		Preset:                  "standard",
		AllowParallelInProgress: true,
		GoalBlockedThreshold:    3,
		SpillMaxInlineTokens:    12500,
		PruneAtContextPercent:   60,
		PruneThresholdChars:     400000,
		CompletionDelivery:      "wakeup",
		NoticeCoalesce:          100,
		DeferTools:              true,
		UIWidgets:               true,
		ToolTimeoutAction:       "abort",
		SandboxMode:             "danger-full-access",
		SandboxNetwork:          true,
		JobKillGrace:            3000,
		JobLogMaxBytes:          64 << 20,
		JobLogRetentionDays:     7,
		MaxParallelSubCalls:     10,
		PTCGrace:                3000,
		PTCMaxOutputBytes:       64 << 20,
		PTCMaxPendingCalls:      50_000,
		PTCMaxMessageBytes:      128 << 20,
		WorkflowMaxAgents:       1000,
		WorkflowMaxItemsPerCall: 4096,
		WorkflowSyncTimeout:     5000,
		MaxActiveSubagents:      8,
		MaxSubagentDepth:        1,
		MaxTeamMembers:          16,
		MaxTeamTasks:            256,
		Schedule:                true,
		ScheduleHistoryDays:     30,
		ScheduleHistoryRecords:  200,
		LanguageServerWait:      3000,
		WebSearch:               WebSearch{UseProvider: true},
		Extensions:              ExtensionPolicy{OnUnsupported: "disable", Timeout: 30000},
	}
}

// Load reads pi-dsh.json from the agent folder. Unknown keys are warnings. A
// wrong value is an error, because going on could drop a sandbox or a budget.
func Load(agentDir string) (cfg *Config, warnings []string, err error) {
	path := filepath.Join(agentDir, "pi-dsh.json")
	data, err := ReadJSON(path)
	if err != nil {
		return nil, nil, err
	}
	cfg = Default()
	if warnings, err = cfg.Apply(path, data); err != nil {
		return nil, warnings, err
	}
	return cfg, warnings, nil
}

// Apply lays a JSON object of pi-dsh.json's keys over c. Messages name source as its origin.
func (c *Config) Apply(source string, object []byte) (warnings []string, err error) {
	if object, err = checkObject(source, object); err != nil {
		return nil, err
	}
	d := decoder{file: source}
	d.decode(object, c)
	for _, name := range slices.Sorted(maps.Keys(c.ExternalSubagents)) {
		entry := c.ExternalSubagents[name]
		if entry.Type == "" {
			entry.Type = name
		}
		if entry.Grace == 0 {
			entry.Grace = 3000
		}
		key := "externalSubagents." + name
		if !slices.Contains([]string{"claude-code", "codex", "acp"}, entry.Type) {
			d.problems = append(d.problems, fmt.Sprintf("%s: %q must be one of claude-code, codex, acp", source, key+".type"))
		} else if entry.Type == "acp" && entry.Command == "" {
			d.problems = append(d.problems, fmt.Sprintf("%s: %q must name the ACP agent's program", source, key+".command"))
		}
		c.ExternalSubagents[name] = entry
	}
	d.problems = append(d.problems, completeRunners(source, c.Runners)...)
	for _, pattern := range slices.Concat(c.KeepEnv, c.DropEnv) {
		if _, err := filepath.Match(pattern, ""); err != nil || strings.ContainsAny(pattern, "$=, ") {
			d.problems = append(d.problems, fmt.Sprintf(`%s: %q in keepEnv or dropEnv must be one variable's name, or a pattern such as "AWS_*"`, source, pattern))
		}
	}
	if c.WebSearch.Service == "searxng" && c.WebSearch.URL == "" {
		d.problems = append(d.problems, source+`: "webSearch.url" must give the address of the SearXNG server`)
	}
	if len(d.problems) > 0 {
		return d.unknownWarnings(), errors.New(strings.Join(d.problems, "\n"))
	}
	return d.unknownWarnings(), nil
}
