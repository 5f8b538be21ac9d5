package extension

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// An extension may start another pi-dsh through host/launcher.ts. The two share
// a folder: the session leaves its limits there, and the other reports its spend.
const (
	launchDirVariable = "PI_DSH_LAUNCHED_FROM"
	termsFile         = "terms.json"
	spendFile         = "spend.jsonl"
)

// launchTerms are what the launcher adds to a command line, or its reason to refuse.
type launchTerms struct {
	Args    []string `json:"args"`
	Refusal string   `json:"refusal,omitempty"`
}

// launchDir is the host's side of the folder.
type launchDir struct {
	path string

	mu      sync.Mutex
	terms   []byte // as last written
	counted int    // bytes of the spend file
}

// publishTerms brings the folder up to date. Without the file, the launcher refuses to start anything.
func (b *Binding) publishTerms() {
	terms := launchTerms{Args: []string{}}
	if mode := b.limits.Sandbox.Mode(); mode != sandbox.FullAccess {
		terms.Args = append(terms.Args, "--sandbox", string(mode))
	}
	if b.limits.AsksFirst {
		terms.Args = append(terms.Args, "--ask")
	}
	if !b.host.opts.App.Trusted() {
		terms.Args = append(terms.Args, "--no-approve")
	}
	for _, path := range b.registry().Gates {
		terms.Args = append(terms.Args, "--extension", path)
	}
	usd, tokens, err := b.limits.Budget()
	if err != nil {
		terms.Refusal = err.Error()
	}
	if usd > 0 {
		terms.Args = append(terms.Args, "--budget-usd", strconv.FormatFloat(usd, 'f', -1, 64))
	}
	if tokens > 0 {
		terms.Args = append(terms.Args, "--budget-tokens", strconv.Itoa(tokens))
	}
	encoded, _ := json.Marshal(terms) // it holds only strings
	dir := &b.host.launches
	dir.mu.Lock()
	defer dir.mu.Unlock()
	if bytes.Equal(encoded, dir.terms) {
		return
	}
	dir.terms = encoded
	if replaceFile(dir.path, termsFile, encoded) != nil {
		dir.terms = nil
		_ = os.Remove(filepath.Join(dir.path, termsFile)) // older terms may be wider
	}
}

// takeSpend returns what launched agents have reported since it was last called.
func (d *launchDir) takeSpend() (records []usageRecord) {
	d.mu.Lock()
	defer d.mu.Unlock()
	data, _ := os.ReadFile(filepath.Join(d.path, spendFile)) // there is none until an agent is launched
	for line := range bytes.Lines(data[min(d.counted, len(data)):max(bytes.LastIndexByte(data, '\n')+1, min(d.counted, len(data)))]) {
		var record usageRecord
		if d.counted += len(line); json.Unmarshal(line, &record) == nil {
			records = append(records, record)
		}
	}
	return records
}

// settleLaunches counts launched agents' spend in this session, and tells later ones what is left.
func (b *Binding) settleLaunches() {
	for _, record := range b.host.launches.takeSpend() {
		if err := b.appendUsage(record); err != nil {
			b.agent.Warn("the spend of an extension's agent was not recorded: %v", err)
		}
	}
	b.publishTerms()
}

// SpendReportPack reports each request's cost to the session whose extension launched this process. It is nil if none did.
func SpendReportPack() *agent.Pack {
	dir := os.Getenv(launchDirVariable)
	if dir == "" {
		return nil
	}
	report := func(s llm.Streamer) llm.Streamer { return spendReporter{s, filepath.Join(dir, spendFile)} }
	return &agent.Pack{Name: "spend-report", Inherited: agent.Hooks{BeforeRequest: func(_ context.Context, req *agent.Request) error {
		req.Around = append(req.Around, report)
		return nil
	}}}
}

type spendReporter struct {
	llm.Streamer
	path string
}

func (r spendReporter) Stream(ctx context.Context, req *llm.Request, emit func(llm.Delta)) (*llm.Message, error) {
	reply, err := r.Streamer.Stream(ctx, req, emit)
	if reply == nil || reply.Usage == nil {
		return reply, err
	}
	// The session may have ended, and then nobody is left to count.
	if file, openErr := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); openErr == nil {
		record := usageRecord{Provider: req.Model.Provider, Model: req.Model.ID, Usage: *reply.Usage}
		_ = errors.Join(json.NewEncoder(file).Encode(record), file.Close())
	}
	return reply, err
}
