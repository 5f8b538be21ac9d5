package resources

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/config"
)

func TestTemplateArguments(t *testing.T) {
	for _, tt := range []struct{ body, args, want string }{
		{"$1|$2|$3", `"a b" doesn't`, "a b|doesn't|"},
		{"$@|$ARGUMENTS", `a  'b c'`, "a b c|a b c"},
		{"${1:-x}|${2:-y}|${@:-z}", "a", "a|y|a"},
		{"${@:2}|${@:2:1}|${@:9}|$0", "a b c", "b c|b||"},
		{"$1|$2", `"the \"fast\" path" "open`, `the "fast" path|"open`},
		{"$1 costs $HOME", "$2", "$2 costs $HOME"},
	} {
		if got := (Template{body: tt.body}).Expand(tt.args); got != tt.want {
			t.Errorf("%s with %s = %s, want %s", tt.body, tt.args, got, tt.want)
		}
	}
}

func TestFindingSkillsAndTemplates(t *testing.T) {
	root := t.TempDir()
	t.Setenv("HOME", root)
	skill := func(description string) string { return "---\ndescription: " + description + "\n---\nbody" }
	for name, content := range map[string]string{
		"agent/settings.json":                  `{"skills":["!skip-*","+skills/skip-not","~/more"]}`,
		"agent/skills/group/nested/SKILL.md":   "\uFEFF\r\n---\r\ndescription: >\r\n  two\r\n  lines\r\n---  \r\nbody",
		"agent/skills/group/nested/x/SKILL.md": skill("inside a skill"),
		"agent/skills/README.md":               "no front matter",
		"agent/skills/skip-me/SKILL.md":        skill("excluded"),
		"agent/skills/skip-not/SKILL.md":       strings.ReplaceAll(skill("included again"), "\n", "\r"),
		"agent/skills/bad/SKILL.md":            skill("[unclosed"),
		"agent/skills/clash/SKILL.md":          skill("the user's"),
		"repo/.git":                            "",
		"repo/.agents/skills/clash/SKILL.md":   skill("the project's"),
		"more/SKILL.md":                        "---\ndescription: by hand\ndisable-model-invocation: true\n---",
		"agent/prompts/fix.md":                 "---\nargument-hint: [focus]\n---\nFix it.",
		"agent/prompts/deeper/no.md":           "not found",
	} {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink("..", filepath.Join(root, "agent/skills/group/loop")); err != nil {
		t.Fatal(err)
	}
	o := Options{AgentDir: filepath.Join(root, "agent"), Cwd: filepath.Join(root, "repo", "sub"), Trusted: true}
	o.Settings, _ = config.LoadSettings(o.AgentDir, o.Cwd, true)
	set := Load(o)
	var found []string
	for _, k := range set.Skills {
		found = append(found, k.Name+"="+k.Description)
	}
	if got := strings.Join(found, "; "); got != "clash=the project's; more=by hand; nested=two lines; skip-not=included again" {
		t.Error(got)
	}
	if got := strings.Join(set.Warnings, "\n"); len(set.Warnings) != 2 || !strings.Contains(got, "bad/SKILL.md") || !strings.Contains(got, "hidden by") {
		t.Error(got)
	}
	if strings.Contains(set.SystemPrompt(), "by hand") {
		t.Error("the model is told of a skill that is the user's alone")
	}
	if len(set.Templates) != 1 || set.Templates[0].ArgumentHint != "[focus]" || set.Templates[0].Description != "Fix it." {
		t.Errorf("%+v", set.Templates)
	}
}

func TestInstructionsAreReadExactlyOrNamed(t *testing.T) {
	dir := t.TempDir()
	for stored, want := range map[string]string{
		"\xff\xfeG\x00r\x00\xf6\x00\xdf\x00e\x00": "Größe",
		"as written: \uFFFD":                      "as written: \uFFFD",
		"size\r\nGr\xf6\xdfe":                     "AGENTS.md:2: not valid UTF-8",
		"\uFEFF日本語 and caf\xe9":                   "AGENTS.md:1: not valid UTF-8",
		"Gr\xf6\xdfe: never push":                 "e: never push",
		"G\x00o\x00":                              "AGENTS.md:1: has a NUL",
	} {
		if err := os.WriteFile(filepath.Join(dir, "AGENTS.md"), []byte(stored), 0o600); err != nil {
			t.Fatal(err)
		}
		set := Load(Options{AgentDir: t.TempDir(), Cwd: dir})
		if got := set.SystemPrompt() + strings.Join(set.Warnings, ""); !strings.Contains(got, want) {
			t.Errorf("%q gave %q and %q", stored, set.ContextFiles, set.Warnings)
		}
	}
}
