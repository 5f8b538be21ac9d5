package permissions

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/agent"
	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// The answers to a prompt.
const (
	once       = "Yes, once"
	forSession = "Yes, for this session"
	always     = "Yes, always in this folder"
	refuse     = "No, and say why"
)

// askUser returns nil if the call may go ahead.
func (k *Keeper) askUser(ctx context.Context, call *agent.Call, what analysis) error {
	// One question at a time, because its answer may settle those that wait.
	select {
	case k.asking <- struct{}{}:
		defer func() { <-k.asking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	var open []finding
	j, err := k.judgeFor(call.Agent)
	if err == nil {
		open, err = j.review(call, what.targets)
	}
	if err != nil || len(open) == 0 {
		return err
	}
	lasting := j.rulesFor(open)
	q, err := j.question(ctx, call, what, open, lasting)
	if err != nil {
		return err
	}
	answer, err := call.Ask(ctx, q)
	switch {
	case errors.Is(err, agent.ErrNobodyToAsk):
		call.Agent.Root().Warn("%s was refused: %s, and there is nobody to ask", call.Name, open[0].reason())
		return fmt.Errorf("nothing was done: %s, and %w. Go on without it, and tell the user", open[0].reason(), err)
	case err != nil:
		return err
	case !answer.OK:
		return errors.New("the user refused, so nothing was done")
	case answer.Text == once:
		return nil
	case answer.Text == forSession || answer.Text == always:
		k.remember(lasting, answer.Text == always)
		return nil
	}
	why, err := call.Ask(ctx, api.Question{Kind: api.Line, Title: "Why not, or what should be done instead?", Placeholder: "optional"})
	if err != nil || strings.TrimSpace(why.Text) == "" {
		return errors.New("the user refused, so nothing was done")
	}
	return fmt.Errorf("the user refused, so nothing was done. They say: %s", why.Text)
}

func (f finding) reason() string {
	switch {
	case f.by == nil:
		return "--ask wants approval for every change"
	case !f.sure:
		return fmt.Sprintf("what this runs cannot be told beforehand, so it may match the %s rule %s", f.by.action, f.by)
	}
	return fmt.Sprintf("the rule %s wants approval (%s)", f.by, f.by.source)
}

func (j judge) question(ctx context.Context, call *agent.Call, what analysis, open []finding, lasting []config.PermissionRule) (q api.Question, err error) {
	q = api.Question{
		Kind: api.Select, Title: "Allow " + call.Name + "?", Command: secret.Mask(what.command),
		Options: []string{once, forSession, always, refuse}, Consents: []api.Consent{api.AllowOnce, api.AllowAlways, api.AllowAlways, api.Refuse},
	}
	var lines []string
	switch first := what.targets[0]; {
	case what.command != "":
		if what.dir != "" {
			lines = append(lines, "In the folder "+what.dir)
		}
	case first.path != "" && !first.implied:
		q.Title = "Allow " + call.Name + " of " + j.shortPath(first.resolved) + "?"
		if call.Tool.Preview != nil {
			q.Diff, err = call.Tool.Preview(ctx, call)
			break
		}
		fallthrough
	default:
		lines = append(lines, strings.TrimSpace(gjson.GetBytes(call.Args, "@pretty").Raw))
	}
	if at := slices.IndexFunc(open, func(f finding) bool { return f.by != nil && f.by.Pattern != "" }); at >= 0 {
		lines = append(lines, "Asked because "+open[at].reason()+".")
	}
	if lasting == nil {
		q.Options, q.Consents = []string{once, refuse}, []api.Consent{api.AllowOnce, api.Refuse}
	} else {
		var names []string
		for _, r := range lasting {
			names = append(names, text.Clip(text.OneLine(r.String()), 200))
		}
		lines = append(lines, "A lasting yes allows "+strings.Join(names, ", "))
	}
	q.Detail, q.Diff = secret.Mask(strings.Join(lines, "\n")), secret.Mask(q.Diff)
	return q, err
}

func (j judge) shortPath(path string) string {
	if name, err := filepath.Rel(j.folders[0], path); err == nil && filepath.IsLocal(name) {
		return name
	}
	return text.Tilde(path)
}

// rulesFor gives the allow rules that would have spared the question, or nil if no rule can.
func (j judge) rulesFor(open []finding) (rules []config.PermissionRule) {
	for _, f := range open {
		general := f.by == nil || f.by.Pattern == ""
		r := config.PermissionRule{Tool: strings.ToLower(f.tools[0])}
		switch {
		case f.by != nil && f.by.action == deny, f.path != "" && f.unclear, secret.Mask(f.text) != f.text:
			return nil
		case f.path != "" && general && strings.HasPrefix(f.resolved, j.folders[0]+"/"):
			r.Pattern = "./**"
		case f.path != "":
			r.Pattern = escapePath(f.resolved)
		case general && routine(f.target) != "":
			r.Pattern = routine(f.target) + " *"
		case r.Tool == "bash" || f.unclear || !general:
			r.Pattern = escapeText(f.text)
			if r.Pattern == "" {
				return nil
			}
		}
		if parsed, err := config.ParsePermissionRule(r.String()); err != nil || parsed != r {
			return nil // it would mean something else when read back
		}
		if !slices.Contains(rules, r) {
			rules = append(rules, r)
		}
	}
	return rules
}

// routine gives the start of a command that is run again and again with other arguments, if t is one.
func routine(t target) string {
	for start := range strings.SplitSeq("go test,go build,go vet,cargo test,cargo build,cargo check,npm test,pytest,python -m pytest,git status,git diff,git log,git show,git add", ",") {
		if t.words != nil && strings.HasPrefix(t.text+" ", start+" ") {
			return start
		}
	}
	return ""
}
