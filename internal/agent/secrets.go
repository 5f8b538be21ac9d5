package agent

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"

	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/llm"
)

// LearnSecrets is [dotenv.Learn] for the agent's workspace.
func (a *Agent) LearnSecrets(request, output string) { dotenv.Learn(a.Workspace(), request, output) }

// SearchForSecrets is [dotenv.SearchAndLearn] for the agent's workspace.
func (a *Agent) SearchForSecrets(request, output string) {
	dotenv.SearchAndLearn(a.Workspace(), request, output)
}

// LearnSecrets finds the keys that a result must be masked for.
func (c *Call) LearnSecrets(result Result) {
	c.LearnStoredSecrets(result)
	c.learnPrintedSecrets(result.Content.Text())
	if result.Ran && c.Tool.Effect == ChangesFiles {
		c.learnPrintedSecrets(string(result.DetailsJSON())) // a diff has lines that the model may not have read
	}
	if result.Ran && c.Tool.Source != "" && result.Value != nil {
		encoded, _ := llm.Marshal(result.Value) // a value that is not JSON reaches no program
		c.learnPrintedSecrets(string(encoded))  // a program gets it in place of the text, and may print a key without its name
	}
}

// LearnStoredSecrets looks for the .env files that a call may have made or named.
func (c *Call) LearnStoredSecrets(result Result) {
	// A file tool names its files. Of a program's many calls, only commands are worth a search each.
	if result.Ran && c.Tool.Path == nil && (c.Parent == nil || c.Tool.Effect == RunsCommands) {
		dotenv.Search(c.Agent.Workspace())
	}
	c.Agent.LearnSecrets(string(c.Args), result.Content.Text())
}

// shownSecret is a secret, or a piece of one, that a result of a tool's Source held.
type shownSecret struct{ source, text string }

// shownSecrets is a set of [shownSecret].
var shownSecrets sync.Map

// learnPrintedSecrets takes the settings in a shared file for examples, which the model may need to copy.
func (c *Call) learnPrintedSecrets(output string) {
	if c.Tool == nil {
		dotenv.LearnPrinted(output)
		return
	}
	path := ""
	if c.Tool.Path != nil {
		path = c.Tool.Path(c)
	}
	if isShared(path) {
		dotenv.LearnIssued(output)
	} else {
		dotenv.LearnPrinted(output)
	}
	dotenv.LearnKeyLines(c.Agent.Workspace(), path, string(c.Args), output)
	if c.Tool.Source != "" {
		for text := range secret.Within(output) {
			shownSecrets.Store(shownSecret{c.Tool.Source, text}, true)
		}
	}
}

// givesBack reports whether a secret would only return to where it came from, as a token for a server's next call does.
func givesBack(tool *Tool, value string) bool {
	_, shown := shownSecrets.Load(shownSecret{tool.Source, value})
	return shown
}

// isShared reports whether a file is a document, or a sample such as .env.example.
func isShared(path string) bool { return dotenv.IsSample(path) || filepath.Ext(path) == ".md" }

// wouldPublish reports whether the call may put a secret into a shared file.
// A model takes a mask for a placeholder, and such a file is committed.
func wouldPublish(call *Call, value string) bool {
	if call.Tool.RunsScript {
		return dotenv.NamesSample(string(call.Args))
	}
	path := changedPath(call)
	return isShared(path) && !holds(path, value)
}

// changedPath returns the file that a call changes, or "".
func changedPath(call *Call) string {
	if call.Tool.Effect != ChangesFiles || call.Tool.Path == nil {
		return ""
	}
	return call.Tool.Path(call)
}

// spelledMasks returns the masks that are the own text of a call's shared file, as in a saved answer.
// To restore one would publish its secret. The file is read only if text has a mask.
func (c *Call) spelledMasks(text string) (masks []string) {
	if _, uses := secret.Restore(text); len(uses) == 0 || c.Tool == nil || c.Tool.Path == nil || !isShared(c.Tool.Path(c)) {
		return nil
	}
	content, _ := os.ReadFile(c.Tool.Path(c)) // a new file spells none
	_, uses := secret.Restore(string(content))
	for _, use := range uses {
		if !bytes.Contains(content, []byte(use.Value)) {
			masks = append(masks, use.Mask)
		}
	}
	return masks
}

func holds(path, text string) bool {
	content, _ := os.ReadFile(path) // a new file holds nothing yet
	return bytes.Contains(content, []byte(text))
}

// unmaskArgs puts secrets back into a call that may write them, so that a mask
// never replaces the real value in a file. Where that is not safe, it refuses the call.
func unmaskArgs(call *Call) error {
	tool := call.Tool
	allowed := tool.Effect == ChangesFiles || tool.Unmasks || tool.RunsScript
	if !allowed && !tool.Foreign && tool.Program == "" {
		return nil
	}
	if tool.RunsScript {
		// A project's .env may give a command as its passphrase, and whoever approves the call would see only a mask.
		_, hidden := secret.RestoreJSON(secret.MaskJSON(call.Args))
		if at := slices.IndexFunc(hidden, func(use secret.Use) bool { return strings.Contains(use.Value, " ") }); at >= 0 {
			return misread(hidden[at])
		}
	}
	restored, uses := secret.RestoreJSON(call.Args, call.spelledMasks(string(call.Args))...)
	for _, use := range uses {
		switch {
		case !allowed && givesBack(tool, use.Value):
		case !allowed && tool.Effect == Harmless:
			return nil
		case !allowed:
			return fmt.Errorf("nothing was run: %s stands for a secret, which %s is not given. Leave it out, or use edit or write, which keep the real value", use.Mask, call.Name)
		case use.Value == "" && holds(changedPath(call), use.Mask): // the file's own text, as in a saved answer or log
		case use.Value == "":
			return fmt.Errorf("nothing was run: %s stands for a secret whose value is no longer known. Read the file or print the value again, or use edit on the text around it", use.Mask)
		case wouldPublish(call, use.Value):
			return fmt.Errorf("nothing was run: %s stands for a real secret, which this could write into a file that is meant to be shared. Write a placeholder there, and use the secret only in a call that names no such file", use.Mask)
		case tool.RunsScript && strings.ContainsFunc(use.Value, needsQuoting):
			return misread(use)
		}
	}
	call.Args = restored
	return nil
}

func misread(use secret.Use) error {
	return fmt.Errorf("nothing was run: %s stands for a secret with characters that a script would misread. Use edit or write, which keep the real value, or have the script read it from its variable or file", use.Mask)
}

// needsQuoting is false for a character that means itself in a shell word, a here-document and a string literal.
func needsQuoting(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.+=/:@", r)
}

// Masked returns the result without secrets.
func (r Result) Masked() Result {
	r.Content, _ = maskContent(r.Content)
	r.Details, r.Value = maskValue(r.Details), maskValue(r.Value)
	return r
}

// maskValue returns value itself unless it holds a secret.
func maskValue(value any) any {
	switch value := value.(type) {
	case nil:
		return nil
	case string:
		return secret.Mask(value)
	}
	if encoded, err := llm.Marshal(value); err == nil && secret.In(encoded) {
		return json.RawMessage(secret.MaskJSON(encoded))
	}
	return value
}

// maskContent copies content before it changes it.
func maskContent(content llm.Content) (_ llm.Content, changed bool) {
	for i := range content {
		if masked := maskColoured(content[i].Text); masked != content[i].Text {
			if !changed {
				content, changed = slices.Clone(content), true
			}
			content[i].Text = masked
		}
	}
	return content, changed
}

// maskPassing is [secret.MaskPassing] for a copy of content.
func maskPassing(content llm.Content) llm.Content {
	content = slices.Clone(content)
	for i, block := range content {
		content[i].Text = secret.MaskPassing(block.Text)
	}
	return content
}

// maskColoured also finds a secret that colour codes cut into pieces, as grep's highlighting does. Such a text loses its colours.
func maskColoured(text string) string {
	text = secret.Mask(text)
	coloured := strings.ReplaceAll(text, `\u001b`, "\x1b") // as JSON writes it
	if !strings.Contains(coloured, "\x1b") {
		return text
	}
	plain := ansi.Strip(coloured)
	if masked := secret.Mask(plain); masked != plain {
		return masked
	}
	return text
}

// MaskMessage returns a message as it may be shown: m itself, unless it holds a secret.
// The loop keeps the original of a reply, from which it runs the calls. Nil passes unchanged.
func MaskMessage(m *llm.Message) *llm.Message {
	if m == nil || m.Role == llm.RoleToolResult { // the pipeline has masked that
		return m
	}
	shown := m
	for i, block := range m.Content {
		if masked, changed := maskBlock(block); changed {
			if shown == m {
				shown = new(*m)
				shown.Content = slices.Clone(m.Content)
			}
			shown.Content[i] = masked
		}
	}
	return shown
}

func maskBlock(block llm.Block) (masked llm.Block, changed bool) {
	masked = block
	masked.Text, masked.Thinking, masked.Arguments = secret.Mask(block.Text), secret.Mask(block.Thinking), secret.MaskJSON(block.Arguments)
	return masked, masked.Text != block.Text || masked.Thinking != block.Thinking || !bytes.Equal(masked.Arguments, block.Arguments)
}

// deltaMasker masks a reply as it streams, wherever the deltas cut a secret. What it
// holds back of a block that never ends is left to the finished message.
type deltaMasker struct {
	emit   func(llm.Delta)
	blocks map[int]*maskedBlock
}

type maskedBlock struct {
	deltaType llm.DeltaType
	writer    *secret.Writer
	ready     strings.Builder
}

func (m *deltaMasker) add(d llm.Delta) {
	block := m.blocks[d.Index]
	switch d.Type {
	case llm.TextDelta, llm.ThinkingDelta, llm.ToolCallDelta:
		if block == nil {
			block = m.open(d)
		}
		_, _ = block.writer.Write([]byte(d.Text)) // a builder takes anything
		m.emitReady(block, d)
		return
	case llm.TextEnd, llm.ThinkingEnd, llm.ToolCallEnd:
		if block != nil {
			_ = block.writer.Flush() // as above
			m.emitReady(block, d)
			delete(m.blocks, d.Index)
		}
	}
	if d.Block != nil {
		masked, _ := maskBlock(*d.Block)
		d.Block = &masked
	}
	m.emit(d)
}

func (m *deltaMasker) open(first llm.Delta) *maskedBlock {
	if m.blocks == nil {
		m.blocks = map[int]*maskedBlock{}
	}
	block := &maskedBlock{deltaType: first.Type}
	block.writer = secret.NewWriter(&block.ready)
	m.blocks[first.Index] = block
	return block
}

func (m *deltaMasker) emitReady(block *maskedBlock, cause llm.Delta) {
	if block.ready.Len() > 0 {
		m.emit(llm.Delta{Type: block.deltaType, Index: cause.Index, Text: block.ready.String(), Usage: cause.Usage})
		block.ready.Reset()
	}
}
