package resources

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// Template is a prompt that is sent by typing /name.
type Template struct {
	Name, Description, ArgumentHint, Path string

	body string
}

var (
	// An argument is quoted only if the quote starts it and is closed; so "doesn't" is one word.
	argumentPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`"((?:\\"|[^"])*)"(\S*)|'((?:\\'|[^'])*)'(\S*)|(\S+)`)
	})
	placeholderPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\$(\d+|@|ARGUMENTS)|\$\{(\d+|@|ARGUMENTS):-([^}]*)\}|\$\{@:(\d+)(?::(\d+))?\}`)
	})
)

// Expand fills the template's placeholders from arguments, which are split as a shell would.
func (t Template) Expand(arguments string) string {
	var args []string
	for _, m := range argumentPattern().FindAllStringSubmatch(arguments, -1) {
		args = append(args, strings.ReplaceAll(m[1], `\"`, `"`)+m[2]+strings.ReplaceAll(m[3], `\'`, `'`)+m[4]+m[5])
	}
	return placeholderPattern().ReplaceAllStringFunc(t.body, func(placeholder string) string {
		m := placeholderPattern().FindStringSubmatch(placeholder)
		which, fallback, from, count := m[1]+m[2], m[3], m[4], m[5]
		chosen := args
		if position, err := strconv.Atoi(which); err == nil {
			chosen = nil
			if position >= 1 && position <= len(args) {
				chosen = args[position-1 : position]
			}
		} else if start, err := strconv.Atoi(from); err == nil {
			chosen = args[min(max(start-1, 0), len(args)):]
			if n, err := strconv.Atoi(count); err == nil {
				chosen = chosen[:min(n, len(chosen))]
			}
		}
		return cmp.Or(strings.Join(chosen, " "), fallback)
	})
}

func (s *Set) loadTemplates(o Options) {
	const kind = "prompt template"
	direct, nested := walk{}.find, walk{maxDepth: maxWalkDepth}.find
	files := s.named(kind, o.Templates, o.Cwd, direct)
	if !o.NoTemplates {
		if project := config.ProjectDir(o.Cwd); o.Trusted {
			files = append(files, s.configured(kind, o.Settings.Project.Prompts, project, nested, direct(filepath.Join(project, "prompts")))...)
		}
		files = append(files, s.configured(kind, o.Settings.User.Prompts, o.AgentDir, nested, direct(filepath.Join(o.AgentDir, "prompts")))...)
		files = append(files, s.named(kind, o.MoreTemplates, o.Cwd, nested)...)
	}
	seen := map[string]bool{}
	for _, file := range files {
		if firstSight(seen, file) {
			s.addTemplate(file)
		}
	}
}

func (s *Set) addTemplate(path string) {
	doc, err := readDocument(path)
	if err != nil {
		s.warn("prompt template not loaded: %v", err)
		return
	}
	s.checkText(path, doc.whole)
	name := commandName(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	if i := slices.IndexFunc(s.Templates, func(t Template) bool { return t.Name == name }); i >= 0 {
		s.warn("prompt template /%s in %s is hidden by %s", name, path, s.Templates[i].Path)
		return
	}
	firstLine, _, _ := strings.Cut(doc.body, "\n")
	s.Templates = append(s.Templates, Template{
		Name: name, Description: cmp.Or(doc.Description, text.Clip(firstLine, 60)),
		ArgumentHint: doc.argumentHint(), Path: path, body: doc.body,
	})
}
