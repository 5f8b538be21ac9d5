package resources

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pi-dsh/pi-dsh/config"
	"github.com/pi-dsh/pi-dsh/internal/leaf/disk"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// maxDescription is the Agent Skills specification's limit, in characters.
const maxDescription = 1024

// Skill is a set of instructions that the model reads when a task calls for it.
type Skill struct {
	Name, Description, Path string
	// UserOnly keeps the skill out of the system prompt; /skill:name still works.
	UserOnly bool
}

// Expand returns the skill's instructions as they are now, followed by the
// user's request. The wrapper is Pi's, so that Pi shows such a message folded.
func (k Skill) Expand(request string) (string, error) {
	doc, err := readDocument(k.Path)
	if err != nil {
		return "", fmt.Errorf("skill %s: %w", k.Name, err)
	}
	block := fmt.Sprintf("<skill name=%q location=%q>\nIts relative paths start at %s.\n\n%s\n</skill>", k.Name, k.Path, filepath.Dir(k.Path), doc.body)
	return strings.TrimSpace(block + "\n\n" + request), nil
}

// noSuchSkill keeps the model from being asked to work without the instructions that the user counts on.
func (s *Set) noSuchSkill(name string) error {
	var names []string
	for _, skill := range s.Skills {
		names = append(names, skill.Name)
	}
	if names == nil {
		return fmt.Errorf("there is no skill %q, nor any other; --skill PATH loads one", name)
	}
	return fmt.Errorf("there is no skill %q; the nearest is /skill:%s", name, config.Nearest(name, names))
}

func (s *Set) loadSkills(o Options) {
	own := walk{skills: true}.find
	shared := walk{skills: true, minDepth: 1, maxDepth: maxWalkDepth}.find
	files := s.named("skill", o.Skills, o.Cwd, own)
	if !o.NoSkills {
		home, _ := os.UserHomeDir()
		if o.Trusted {
			project := config.ProjectDir(o.Cwd)
			found := own(filepath.Join(project, "skills"))
			for _, dir := range config.Ancestors(o.Cwd) {
				if dir != home {
					found = append(found, shared(filepath.Join(dir, ".agents", "skills"))...)
				}
				if disk.Exists(filepath.Join(dir, ".git")) {
					break
				}
			}
			files = append(files, s.configured("skill", o.Settings.Project.Skills, project, own, found)...)
		}
		found := own(filepath.Join(o.AgentDir, "skills"))
		if home != "" {
			found = append(found, shared(filepath.Join(home, ".agents", "skills"))...)
		}
		files = append(files, s.configured("skill", o.Settings.User.Skills, o.AgentDir, own, found)...)
		files = append(files, s.named("skill", o.MoreSkills, o.Cwd, own)...)
	}
	seen := map[string]bool{}
	for _, file := range files {
		if firstSight(seen, file) {
			s.addSkill(file)
		}
	}
}

func (s *Set) addSkill(path string) {
	doc, err := readDocument(path)
	if isSkillFile(path) || doc.Description != "" {
		s.checkText(path, doc.whole)
	}
	if err == nil && doc.Description == "" {
		err = fmt.Errorf("%s: its front matter has no description", path)
	}
	if err != nil {
		// Any other Markdown file may be just a README among the skills.
		if isSkillFile(path) {
			s.warn("skill not loaded: %v", err)
		}
		return
	}
	name := commandName(cmp.Or(doc.Name, filepath.Base(filepath.Dir(path))))
	if i := slices.IndexFunc(s.Skills, func(k Skill) bool { return k.Name == name }); i >= 0 {
		s.warn("skill %s in %s is hidden by %s", name, path, s.Skills[i].Path)
		return
	}
	description := text.Clip(doc.Description, maxDescription)
	if description != doc.Description {
		s.warn("%s: the description is cut to %d characters", path, maxDescription)
	}
	s.Skills = append(s.Skills, Skill{Name: name, Description: description, Path: path, UserOnly: doc.DisableModelInvocation})
}
