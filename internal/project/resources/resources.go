// Package resources finds a session's instructions, skills and prompt
// templates where Pi finds them, and builds the base system prompt.
package resources

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
)

// Flags are what the command line says about resources. Relative paths start at the working folder.
type Flags struct {
	// SystemPrompt and each AppendSystemPrompt are text, or the path of a file that holds it.
	SystemPrompt       string
	AppendSystemPrompt []string
	// Skills and Templates load even when the matching No… is set.
	Skills, Templates                     []string
	NoSkills, NoTemplates, NoContextFiles bool
	// Themes load even with NoThemes. UseTheme is the one to start with.
	Themes   []string
	UseTheme string
	NoThemes bool
}

// Options say where to look.
type Options struct {
	Flags
	AgentDir, Cwd string
	// Trusted admits the project's own .pi and .agents folders.
	Trusted  bool
	Settings *config.Settings
	// These come from packages and extensions, and lose every clash of names.
	MoreSkills, MoreTemplates, MoreThemes []string
}

// File is an instruction file.
type File struct{ Path, Content string }

// Set is what was found. It does not change; to reload, Load again.
type Set struct {
	// System replaces the base prompt when it is not empty.
	System       string
	AppendSystem []string
	ContextFiles []File
	Skills       []Skill
	Templates    []Template
	// ThemeFiles are left to a screen to read. FirstTheme is Flags.UseTheme.
	ThemeFiles []string
	FirstTheme string
	// Warnings name what could not be loaded, and why.
	Warnings []string

	cwd string
	// turnedOff are the files that a list in settings.json has left out.
	turnedOff []string
}

// Load finds everything. Nothing that it fails to read stops a session.
func Load(o Options) *Set {
	if o.Settings == nil {
		o.Settings = config.DefaultSettings()
	}
	s := &Set{cwd: o.Cwd}
	if o.SystemPrompt != "" {
		s.System = s.textOrFile(o.SystemPrompt)
	} else {
		s.System = s.promptFile(o, "SYSTEM.md")
	}
	for _, addition := range o.AppendSystemPrompt {
		s.AppendSystem = append(s.AppendSystem, s.textOrFile(addition))
	}
	if len(o.AppendSystemPrompt) == 0 {
		if addition := s.promptFile(o, "APPEND_SYSTEM.md"); addition != "" {
			s.AppendSystem = []string{addition}
		}
	}
	if !o.NoContextFiles {
		s.loadContextFiles(o)
	}
	s.loadSkills(o)
	s.loadTemplates(o)
	s.findThemes(o)
	return s
}

func (s *Set) warn(format string, args ...any) {
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, args...))
}

// checkText names a file with letters that could not be decoded. It is still used,
// since a run without the user's instructions is worse than one with a garbled word in them.
func (s *Set) checkText(path string, text []byte) {
	if err := config.CheckText(path, text); err != nil {
		s.warn("%v", err)
	}
}

// read returns a file's text without the blank space around it. A missing file is no fault.
func (s *Set) read(path string) (content string, found bool) {
	text, err := config.ReadText(path)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			s.warn("not loaded: %v", err)
		}
		return "", false
	}
	s.checkText(path, text)
	return strings.TrimSpace(string(text)), true
}

func (s *Set) textOrFile(value string) string {
	if path := config.ResolvePath(value, s.cwd); isFile(path) {
		content, _ := s.read(path)
		return content
	}
	if !strings.ContainsAny(value, " \t\n") && (strings.Contains(value, "/") || slices.Contains([]string{".md", ".txt"}, filepath.Ext(value))) {
		s.warn("there is no file %s, so its name is used as the text of the prompt", value)
	}
	return value
}

func (s *Set) promptFile(o Options, name string) string {
	if path := filepath.Join(config.ProjectDir(o.Cwd), name); o.Trusted && isFile(path) {
		content, _ := s.read(path)
		return content
	}
	content, _ := s.read(filepath.Join(o.AgentDir, name))
	return content
}

// loadContextFiles takes one file from the agent folder, then one from each folder down to the working one.
func (s *Set) loadContextFiles(o Options) {
	dirs := append(config.Ancestors(o.Cwd), o.AgentDir)
	slices.Reverse(dirs)
	for _, dir := range dirs {
		path := InstructionFileIn(dir)
		if path == "" {
			continue
		}
		if err := checkLink(path); err != nil && dir != o.AgentDir {
			s.warn("not loaded: %v", err)
			continue
		}
		// A worktree inside its repository would otherwise say everything twice.
		content, _ := s.read(path)
		if content != "" && !slices.ContainsFunc(s.ContextFiles, func(f File) bool { return f.Content == content }) {
			s.ContextFiles = append(s.ContextFiles, File{path, content})
		}
	}
}

// Expand turns "/skill:name request" or "/template arguments" into the prompt
// that it stands for. Any other input comes back as it is, with expanded false.
func (s *Set) Expand(input string) (prompt string, expanded bool, err error) {
	command, isCommand := strings.CutPrefix(input, "/")
	if !isCommand {
		return input, false, nil
	}
	name, args := command, ""
	if i := strings.IndexAny(command, " \t\n"); i >= 0 {
		name, args = command[:i], strings.TrimSpace(command[i:])
	}
	for _, skill := range s.Skills {
		if name == "skill:"+skill.Name {
			prompt, err = skill.Expand(args)
			return prompt, err == nil, err
		}
	}
	for _, template := range s.Templates {
		if name == template.Name {
			return template.Expand(args), true, nil
		}
	}
	if wanted, isSkill := strings.CutPrefix(name, "skill:"); isSkill {
		return input, false, s.noSuchSkill(wanted)
	}
	return input, false, nil
}

// commandName makes one word of a name, since a command ends at the first space.
func commandName(name string) string { return strings.Join(strings.Fields(name), "-") }

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
