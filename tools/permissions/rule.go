package permissions

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// action is what a rule does with a call that it matches.
type action string

const (
	allow action = "allow"
	ask   action = "ask"
	deny  action = "deny"
)

// rule is one parsed rule.
type rule struct {
	config.PermissionRule
	action action
	source string // where the user finds it
	// answered is set for a rule made at a prompt or with /permissions. It beats an equal ask rule.
	answered bool
	text     func() *regexp.Regexp // the pattern, for a command or a subject
}

func newRule(written config.PermissionRule, does action, source string) rule {
	return rule{PermissionRule: written, action: does, source: source, text: sync.OnceValue(func() *regexp.Regexp { return wildcard(written.Pattern) })}
}

// wildcard compiles a pattern in which * is any text and \* a star. A last " *" also matches nothing.
func wildcard(pattern string) *regexp.Regexp {
	pattern, open := strings.CutSuffix(pattern, " *")
	expression := strings.NewReplacer(`\\\\`, `\\`, `\\\*`, `\*`, `\*`, `.*`).Replace(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?")))
	if open {
		expression += "( .*)?"
	}
	return regexp.MustCompile("(?s)^" + expression + "$")
}

func escapeText(s string) string { return strings.NewReplacer(`\`, `\\`, "*", `\*`).Replace(s) }

func escapePath(s string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`, "}", `\}`).Replace(s)
}

func (r rule) names(tools ...string) bool {
	return slices.ContainsFunc(tools, func(tool string) bool {
		matched, _ := path.Match(r.Tool, strings.ToLower(tool)) // the name was checked when it was parsed
		return matched
	})
}

// match says how well a rule fits.
type match int

const (
	no match = iota
	// maybe is for a command whose words are known only when it runs.
	maybe
	yes
)

func yesIf(holds bool) match {
	if holds {
		return yes
	}
	return no
}

// restricts matches an ask or deny rule. It errs towards matching.
func (r rule) restricts(t target, folders []string) match {
	switch {
	case r.Pattern == "":
		return yesIf(!t.implied && (r.names(t.tools...) || r.names(t.through...)))
	case t.path != "":
		// A file that may not be read may not be changed either, since an edit's errors quote it.
		return yesIf((r.names(t.tools...) || r.action == deny && t.changes && r.names("read")) && r.coversAnySpelling(t, folders))
	case !r.names(t.tools...):
		return no
	case t.unclear:
		return maybe
	case t.words != nil:
		return max(yesIf(r.text().MatchString(t.text)), r.coversCommand(t.words))
	}
	return yesIf(r.text().MatchString(t.text))
}

// permits matches an allow rule. It errs towards not matching.
func (r rule) permits(t target, folders []string) bool {
	switch {
	case r.Pattern == "":
		return r.names(t.tools...) || r.names(t.through...)
	case !r.names(t.tools...):
		return false
	case t.path != "":
		return !t.unclear && r.coversPath(t.resolved, folders)
	case t.unclear:
		return r.Pattern == escapeText(t.text)
	}
	return r.text().MatchString(t.text)
}

// narrowerThan reports whether an allow rule is an exception to an ask rule. Both match t.
func (r rule) narrowerThan(asking rule, t target, folders []string) bool {
	switch {
	case r.Pattern == asking.Pattern:
		return r.answered || r.Tool != asking.Tool && asking.names(r.Tool)
	case asking.Pattern == "" || r.Pattern == "":
		return asking.Pattern == ""
	case t.path != "":
		own := config.ResolvePath(r.Pattern, folders[0])
		return r.Pattern == escapePath(t.resolved) || asking.coversPath(own, folders)
	}
	return r.Pattern == escapeText(t.text) || asking.text().MatchString(r.Pattern)
}

func (r rule) coversAnySpelling(t target, folders []string) bool {
	if r.coversPath(t.path, folders) || t.resolved != t.path && r.coversPath(t.resolved, folders) {
		return true
	}
	// The file that the rule names may itself be a link, or have a second name.
	return !strings.ContainsAny(r.Pattern, "*?[{") && slices.ContainsFunc(folders, func(folder string) bool {
		named := config.ResolvePath(r.Pattern, folder)
		first, err := os.Stat(named)
		if err != nil {
			return false
		}
		second, err := os.Stat(t.resolved)
		return err == nil && os.SameFile(first, second) || first.IsDir() && strings.HasPrefix(t.resolved, sandbox.Resolve(named)+"/")
	})
}

// coversPath reads the pattern as .gitignore would, except that / and ~ start absolute paths.
func (r rule) coversPath(file string, folders []string) bool {
	pattern := strings.TrimSuffix(r.Pattern, "/")
	covers := func(folder, pattern string) bool {
		pattern, file := path.Join(escapePath(folder), pattern), file
		if r.action != allow { // some file systems ignore case
			pattern, file = strings.ToLower(pattern), strings.ToLower(file)
		}
		return doublestar.MatchUnvalidated(pattern, file) || doublestar.MatchUnvalidated(path.Join(pattern, "**"), file)
	}
	if pattern == "" || pattern == "~" || strings.HasPrefix(pattern, "~/") || filepath.IsAbs(pattern) {
		folder, rest := doublestar.SplitPattern(config.ResolvePath(pattern+"/", "/"))
		return covers(folder, rest) || covers(sandbox.Resolve(folder), rest)
	}
	if !strings.Contains(pattern, "/") && pattern != "." {
		pattern = "**/" + pattern
	}
	inside := slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(file+"/", folder+"/") })
	if r.action != allow && strings.HasPrefix(pattern, "**/") && !inside {
		return covers("/", pattern)
	}
	return slices.ContainsFunc(folders, func(folder string) bool { return covers(folder, pattern) })
}

// coversCommand looks past the program's folder and past options, so `git push *` covers `/bin/git -C x push`.
func (r rule) coversCommand(words []word) match {
	// Only the program's name matters, so "$GOPATH/bin/tool" is known well enough.
	if folder, name := path.Split(words[0].text); !words[0].known && (folder == "" || strings.ContainsAny(name, "$`*?[]{}()\\")) {
		return maybe
	}
	fixed, _, _ := strings.Cut(r.Pattern, "*")
	best := yesIf(r.coversInAnyOrder(words))
	for start := 1; start <= len(words); start++ {
		line := path.Base(words[0].text)
		afterOption := start > 1 && words[start-1].isOption()
		for i, w := range words[start:] {
			if !w.known && strings.HasPrefix(fixed, line+" ") && (i > 0 || !afterOption) {
				best = max(best, maybe)
			}
			line += " " + w.text
		}
		best = max(best, yesIf(r.text().MatchString(line)))
		if start < len(words) && !words[start].isOption() && !afterOption || start > maxSkippedWords {
			break
		}
	}
	return best
}

// maxSkippedWords bounds the options before a subcommand, and the words before a wrapped command.
const maxSkippedWords = 32

// coversInAnyOrder lets the pattern's options stand anywhere, and short ones be joined or apart.
func (r rule) coversInAnyOrder(words []word) bool {
	wanted, open := strings.CutSuffix(r.Pattern, " *")
	given := []string{path.Base(words[0].text)}
	for _, w := range words[1:] {
		given = append(given, w.text)
	}
	plain, options := splitOptions(given)
	wantedPlain, wantedOptions := splitOptions(strings.Fields(wanted))
	return open && len(plain) >= len(wantedPlain) && slices.Equal(plain[:len(wantedPlain)], wantedPlain) &&
		!slices.ContainsFunc(wantedOptions, func(option string) bool { return !slices.Contains(options, option) })
}

func splitOptions(words []string) (plain, options []string) {
	for _, w := range words {
		switch {
		case strings.HasPrefix(w, "--"):
			options = append(options, w)
		case strings.HasPrefix(w, "-"):
			options = append(options, strings.Split(w[1:], "")...)
		default:
			plain = append(plain, w)
		}
	}
	return plain, options
}
