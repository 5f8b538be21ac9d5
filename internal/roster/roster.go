package roster

import (
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/extension"
	"github.com/pi-dsh/pi-dsh/tools/budget"
	"github.com/pi-dsh/pi-dsh/tools/inbox"
)

// row is one line of the roster.
type row struct {
	name, about string
	// build gives the row's pack, or nil if the session has no use for it.
	build func(*Session) *agent.Pack
	// keys are the keys of pi-dsh.json that configure it; needs, the packs that it cannot do without.
	keys, needs []string

	core     bool // it is in every preset and cannot be disabled
	optIn    bool // only a preset that names it has it
	children bool // children get it too
	reloads  bool // /reload builds it anew
}

// roster lists every pack in order. Hooks run, and tools are declared, in this
// order; packs close in the reverse.
func roster() []row {
	words := strings.Fields
	return slices.Concat([]row{
		{name: "context", about: "The system prompt, instruction files and skills", build: (*Session).contextPack, core: true, children: true, reloads: true},
		{name: "environment", about: "The date, the platform and the state of git", build: (*Session).environmentPack, children: true},
		{name: "instructions", about: "Folders' own instruction files, and loaded skills", build: (*Session).instructionsPack, children: true, reloads: true},
		// Early, so that notices go before a goal's next round, and can still be queued while others close.
		{name: "inbox", about: "Notices for the model", build: (*Session).inboxPack, core: true, children: true,
			keys: words("completionDelivery maxConsecutiveWakes noticeCoalesceMs")},
		{name: "sandbox", about: "Limits on what may be written", build: (*Session).sandboxPack, core: true, children: true,
			keys: words("sandboxMode sandboxNetwork sandboxRunnerCommand sandboxWritablePaths")},
		// Before the guards, so that waiting for a checkpoint does not count against a tool's deadline.
		{name: "checkpoints", about: "Records of the workspace, for /undo and /diff", build: (*Session).checkpointsPack},
		{name: "files", about: "Reading, searching and editing files", build: (*Session).filesPack, children: true},
		// Before the guards too, so that waiting for an edit's errors does not count against its deadline.
		{name: "lsp", about: "Language servers", build: (*Session).lspPack, children: true, reloads: true, keys: words("languageServers languageServerWaitMs")},
		{name: "shell", about: "bash and pwsh", build: (*Session).shellPack, children: true, needs: words("jobs"), keys: words("keepEnv dropEnv")},
		{name: "jobs", about: "Background jobs", build: (*Session).jobsPack, keys: words("jobKillGraceMs jobLogMaxBytes jobLogRetentionDays")},
		{name: "todo", about: "The todo list", build: (*Session).todoPack, keys: words("allowParallelInProgress")},
		{name: "open-work", about: "A reminder when the model stops with work open", build: (*Session).openWorkPack},
		{name: "plan", about: "Plan mode", build: (*Session).planPack},
		{name: "question", about: "Questions to the user", build: (*Session).questionPack},
		{name: "rules", about: "Standing rules", build: (*Session).rulesPack},
		{name: "goal", about: "Goals, with their check and audit", build: (*Session).goalPack, needs: words("files"), keys: words("goalBlockedThreshold")},
		{name: "receipt", about: "The account of a goal that has ended", build: (*Session).receiptPack},
		// After the goal, so that they have closed when it sees whether its check needed what ran in them.
		{name: "terminal", about: "Interactive terminals", build: (*Session).terminalPack, needs: words("jobs"), keys: words("durableTerminals")},
		{name: "persistent-shell", about: "Shells that keep their state", build: (*Session).persistentShellPack},
	}, delegationRows(), []row{
		{name: "review", about: "/review", build: (*Session).reviewPack, needs: words("files")},
		{name: "code", about: "Programs that call tools", build: (*Session).codePack,
			keys: words("ptcOnly persistentPtc maxParallelSubCalls ptcGraceMs ptcMaxOutputBytes ptcMaxPendingCalls ptcMaxMessageBytes")},
		{name: "workflow", about: "Scripts that send items through many children", build: (*Session).workflowPack, needs: words("jobs"),
			keys: words("workflowMaxAgents workflowMaxItemsPerCall workflowSyncTimeoutMs")},
		{name: "schedule", about: "Reminders", build: (*Session).schedulePack, keys: words("schedule scheduleHistoryDays scheduleHistoryRecords")},
		{name: "tool-web", about: "Searching the web and fetching pages", build: (*Session).webPack, keys: words("webFetchAllowPrivate webSearch")},
		{name: "mcp", about: "The tools of MCP servers", build: (*Session).mcpPack, reloads: true},
		{name: "cordis", about: "Tools that inspect the live packs", build: (*Session).inspectPack, optIn: true},
		{name: "budget", about: "Spend and its caps", build: (*Session).budgetPack, core: true, keys: words("budgetUsd budgetTokens")},
		{name: "session", about: "/dsh, /name and /session", build: (*Session).sessionPack, core: true, keys: words("uiWidgets fallbackModels")},
		{name: "title", about: "Names for new sessions", build: (*Session).titlePack},
		{name: "repeat-guard", about: "Nudges on repeated calls", build: (*Session).repeatPack, children: true},
		{name: "deadline-guard", about: "Deadlines for tools", build: (*Session).deadlinePack, children: true,
			keys: words("toolTimeoutMs defaultToolTimeoutMs toolTimeoutAction")},
		{name: "extensions", about: "Pi extensions", build: (*Session).extensionPack, children: true, reloads: true, keys: words("extensions")},
		// After extensions, which may switch tools off.
		{name: "loader", about: "Tools that are declared once they are needed", build: (*Session).loaderPack, children: true, keys: words("deferTools")},
		// After every other gate, so that it judges the final arguments, and nobody is asked about a call that is refused anyway.
		{name: "permissions", about: "Rules that allow, ask and deny", build: (*Session).permissionsPack, core: true, children: true, reloads: true, keys: words("permissions")},
		// After the packs that may send the model back to work.
		{name: "output-schema", about: "--output-schema", build: (*Session).outputSchemaPack, core: true},
		// After extensions, which see input as it was typed.
		{name: "prompts", about: "Prompt templates and skill commands", build: (*Session).promptsPack, reloads: true},
		// Late, so that they measure what every other pack has added.
		{name: "fold", about: "Progress redraws and repeated lines are folded", build: (*Session).foldPack, children: true},
		{name: "spill", about: "Large results go to files", build: (*Session).spillPack, children: true, keys: words("spillMaxInlineTokens")},
		{name: "compact", about: "Pruning and compaction", build: (*Session).compactPack, children: true, keys: words("pruneAtContextPercent pruneThresholdChars")},
		{name: "anchor", about: "A bare first request", build: (*Session).anchorPack, optIn: true},
	})
}

func (s *Session) installRoster() {
	cfg := s.Config()
	s.Inbox = inbox.New(s.Agent, inbox.Options{Quiet: cfg.CompletionDelivery == "quiet", MaxWakes: cfg.MaxConsecutiveWakes, Coalesce: cfg.NoticeCoalesce.Duration()})
	for _, r := range s.Project().rows {
		if r.children || !s.isChild() {
			s.Install(r.pack(s))
		}
	}
	if s.Goal != nil {
		s.Install(s.Goal.LastPack())
	}
	if shared := extension.SharedBudgetPack(budget.ErrSpent); shared != nil && !s.isChild() {
		s.Install(shared)
	}
}

// pack builds the row. An empty pack holds its place, for a reload that has something to put there.
func (r row) pack(s *Session) *agent.Pack {
	pack := r.build(s)
	if pack == nil {
		pack = &agent.Pack{}
	}
	pack.Name = r.name
	s.omitUnusableArguments(pack)
	return pack
}
