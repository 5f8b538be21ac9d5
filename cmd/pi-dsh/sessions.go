package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/dotenv"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
	"github.com/pi-dsh/pi-dsh/internal/llm"
	"github.com/pi-dsh/pi-dsh/internal/session"
	"github.com/pi-dsh/pi-dsh/internal/session/claudelog"
	"github.com/pi-dsh/pi-dsh/internal/session/export"
	"github.com/pi-dsh/pi-dsh/internal/session/saved"
)

const sessionsUsage = "sessions list [--all] | search WORDS [--all] | show SESSION | export SESSION [FILE] [--format pi|claude|html] | import FILE, each with [--json];\n" +
	"       or sessions diff SESSION [--turn N] | bisect SESSION --check CMD | delete SESSION | prune [--older-than DAYS] [--dry-run];\n" +
	"       or sessions send SESSION TEXT | wait SESSION [--json] | stop SESSION"

type sessionsCommand struct {
	*invocation
	store       saved.Store
	format      string
	all, asJSON bool

	turn, check   string
	olderThanDays int
	dryRun        bool
}

func runSessions(ctx context.Context, in *invocation, args []string) error {
	c := sessionsCommand{invocation: in, store: saved.Store{AgentDir: in.agentDir, Workspace: in.workspace}}
	args, err := in.parseFlags(sessionsUsage, args, func(flags *pflag.FlagSet) {
		flags.BoolVar(&c.asJSON, "json", false, "print JSON")
		flags.BoolVar(&c.all, "all", false, "list or search the sessions of every folder")
		flags.StringVar(&c.format, "format", "", "what export writes: pi, claude or html")
		flags.StringVar(&c.turn, "turn", "", `the one turn that diff shows: a number, or "last"`)
		flags.StringVar(&c.check, "check", "", "the command that bisect runs")
		flags.IntVar(&c.olderThanDays, "older-than", 0, "have prune delete the sessions, of every folder, that have not changed for this many days")
		flags.BoolVar(&c.dryRun, "dry-run", false, "have prune only show")
		flags.StringVar(&c.store.Override, "session-dir", "", "keep and look for sessions here")
	})
	switch {
	case err != nil:
		return err
	case c.dryRun && !slices.Equal(args, []string{"prune"}):
		return usagef("--dry-run goes only with prune, so nothing was done")
	case len(args) == 1 && args[0] == "list":
		return c.list(ctx)
	case len(args) > 1 && args[0] == "search":
		return c.search(args[1:])
	case len(args) > 2 && args[0] == "send":
		return c.send(ctx, args[1], args[2:])
	case len(args) == 2 && args[0] == "wait":
		return c.wait(ctx, args[1])
	case len(args) == 2 && args[0] == "stop":
		return c.stop(ctx, args[1])
	case len(args) == 2 && args[0] == "diff":
		return c.reading(args[1], func(log *session.Log) error { return c.diff(ctx, log) })
	case len(args) == 2 && args[0] == "bisect":
		return c.reading(args[1], func(log *session.Log) error { return c.bisect(ctx, log) })
	case len(args) == 2 && args[0] == "delete":
		return c.delete(ctx, args[1])
	case len(args) == 1 && args[0] == "prune":
		return c.prune(ctx)
	case len(args) == 2 && args[0] == "import":
		return c.importFile(args[1])
	case len(args) == 2 && args[0] == "show":
		return c.reading(args[1], c.show)
	case (len(args) == 2 || len(args) == 3) && args[0] == "export":
		return c.reading(args[1], func(log *session.Log) error { return c.export(log, strings.Join(args[2:], "")) })
	}
	return usagef("use pi-dsh %s", sessionsUsage)
}

func (c sessionsCommand) reading(reference string, use func(*session.Log) error) error {
	log, err := c.store.Read(reference)
	if err != nil {
		return err
	}
	defer log.Close()
	dotenv.Search(log.Header().Cwd) // it may hold a key from before that was known
	err = use(log)
	c.warn(log.TakeDamage()...)
	return err
}

type listedSession struct {
	ID           string       `json:"id"`
	Path         string       `json:"path"`
	Cwd          string       `json:"cwd"`
	Name         string       `json:"name"`
	FirstMessage string       `json:"firstMessage"`
	Messages     int          `json:"messages"`
	Created      string       `json:"created"`
	Modified     time.Time    `json:"modified"`
	Live         *liveSession `json:"live,omitempty"`
	Excerpt      string       `json:"excerpt,omitempty"`
}

func listingOf(s session.Summary) listedSession {
	return listedSession{ID: s.ID, Path: s.Path, Cwd: s.Cwd, Name: s.Name, FirstMessage: s.FirstMessage, Messages: s.Messages, Created: s.Timestamp, Modified: s.Modified.UTC()}
}

func (c sessionsCommand) list(ctx context.Context) error {
	listed := []listedSession{}
	for _, s := range c.store.Summaries(c.all) {
		listing := listingOf(s)
		listing.Live = probe(ctx, s.Path)
		listed = append(listed, listing)
	}
	if c.all {
		return c.printListed(listed, "No sessions.")
	}
	return c.printListed(listed, "No sessions in this folder; --all lists those of every folder.")
}

func (c sessionsCommand) search(words []string) error {
	for i, word := range words {
		if !strings.HasPrefix(words[0], "re:") && strings.Contains(word, " ") && !strings.Contains(word, `"`) {
			words[i] = `"` + word + `"` // the shell has taken its quotes
		}
	}
	query, err := text.ParseQuery(strings.Join(words, " "))
	if err != nil {
		return usagef("%v", err)
	}
	if query.Empty() {
		return usagef("say what to look for, as in pi-dsh sessions search parser")
	}
	listed := []listedSession{}
	for _, found := range c.store.Search(c.all, query) {
		listing := listingOf(found.Summary)
		listing.Excerpt = found.Excerpt
		listed = append(listed, listing)
	}
	if c.all {
		return c.printListed(listed, "No session matches.")
	}
	return c.printListed(listed, "No session in this folder matches; --all searches every folder.")
}

func (c sessionsCommand) printListed(listed []listedSession, ifNone string) error {
	if c.asJSON {
		return c.printJSON(listed)
	}
	table := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	if len(listed) == 0 {
		fmt.Fprintln(table, ifNone)
	}
	for _, s := range listed {
		cells := []string{s.ID, s.Modified.Local().Format("2006-01-02 15:04"), text.Count(s.Messages, "message"), text.Clip(cmp.Or(s.Name, s.FirstMessage), 60)}
		if c.all {
			cells = append(cells, s.Cwd)
		}
		if s.Live != nil {
			cells = append(cells, "["+s.Live.String()+"]")
		}
		if s.Excerpt != "" {
			cells = append(cells, s.Excerpt)
		}
		for i, cell := range cells {
			cells[i] = text.Inert(text.OneLine(cell))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

type shownSession struct {
	ID       string         `json:"id"`
	Path     string         `json:"path"`
	Cwd      string         `json:"cwd"`
	Name     string         `json:"name"`
	Usage    llm.Usage      `json:"usage"`
	Messages []*llm.Message `json:"messages"`
}

func (c sessionsCommand) show(log *session.Log) error {
	shown := shownSession{log.ID(), log.Path(), log.Header().Cwd, log.Name(), log.Usage(), []*llm.Message{}}
	for _, e := range log.Branch() {
		if !e.HasMessage() {
			continue
		}
		if m, err := log.Message(e); err != nil {
			c.warn(err.Error())
		} else if m != nil && (m.Role != llm.RoleCustom || m.Display) {
			shown.Messages = append(shown.Messages, m)
		}
	}
	if c.asJSON {
		return c.printJSON(shown)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "Id: %s\nName: %s\nFolder: %s\nFile: %s\nSpent: %d tokens, $%.4f\n",
		shown.ID, cmp.Or(shown.Name, "(none)"), shown.Cwd, shown.Path, shown.Usage.Tokens(), shown.Usage.Cost.Total)
	for _, m := range shown.Messages {
		describeMessage(&out, m)
	}
	_, err := io.WriteString(c.stdout, text.Inert(out.String()))
	return err
}

func describeMessage(out io.Writer, m *llm.Message) {
	heading := strings.TrimSpace(string(m.Role) + " " + m.ToolName + m.CustomType)
	if m.IsError || m.Failed() {
		heading += ", " + cmp.Or(m.ErrorMessage, "failed")
	}
	fmt.Fprintf(out, "\n[%s]\n", heading)
	for _, b := range m.UserContent() {
		switch b.Type {
		case llm.BlockText:
			fmt.Fprintln(out, strings.TrimRight(b.Text, "\n"))
		case llm.BlockImage:
			fmt.Fprintf(out, "(%s)\n", b.MimeType)
		case llm.BlockToolCall:
			fmt.Fprintf(out, "→ %s %s\n", b.Name, b.Arguments)
		}
	}
}

type exportedSession struct {
	ID     string `json:"id"`
	Format string `json:"format"`
	Path   string `json:"path,omitempty"`
	// Content stands in for a file when none was named.
	Content string `json:"content,omitempty"`
}

func (c sessionsCommand) export(log *session.Log, file string) error {
	export.LearnSecrets(log)
	done := exportedSession{ID: log.ID(), Format: strings.ToLower(c.format)}
	if done.Format == "" && strings.EqualFold(filepath.Ext(file), ".html") {
		done.Format = "html"
	}
	write := export.JSONL
	switch done.Format = cmp.Or(done.Format, "pi"); done.Format {
	case "pi":
	case "html":
		write = export.HTML
	case "claude":
		write, done.ID = claudelog.Write, claudelog.ID(log)
	default:
		return usagef("there is no format %q; choose pi, claude or html", c.format)
	}
	if file == "" {
		var out bytes.Buffer
		if err := write(&out, log); err != nil {
			return err
		}
		if !c.asJSON {
			_, err := out.WriteTo(c.stdout)
			return err
		}
		done.Content = out.String()
		return c.printJSON(done)
	}
	done.Path = config.ResolvePath(file, c.workspace)
	if err := export.NewFile(log, done.Path, write); err != nil {
		return err
	}
	if c.asJSON {
		return c.printJSON(done)
	}
	_, err := fmt.Fprintln(c.stdout, "Exported to", done.Path)
	return err
}

func (c sessionsCommand) importFile(reference string) error {
	imported, err := c.store.Import(cmp.Or(claudelog.Find(reference), config.ResolvePath(reference, c.workspace)), "")
	if errors.Is(err, os.ErrNotExist) {
		return usagef("%s is neither a file nor the whole id of one of Claude Code's sessions", reference)
	}
	if err != nil {
		return err
	}
	if c.warn(imported.Warnings...); c.asJSON {
		return c.printJSON(imported)
	}
	_, err = fmt.Fprintf(c.stdout, "Imported %s. Go on with: pi-dsh --session %s\n", text.Count(imported.Messages, "message"), imported.ID)
	return err
}
