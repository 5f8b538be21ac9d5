package cli_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
)

func skill(name string) string {
	return "---\nname: " + name + "\ndescription: About " + name + "\n---\nSteps of " + name + "."
}

func TestInstructionsComeFromTheUserDownToTheFolder(t *testing.T) {
	w := agreeable(t)
	w.Write(filepath.Join(w.AgentDir, "AGENTS.md"), "user-rule")
	w.Write("../CLAUDE.md", "parent-rule")
	w.Write("AGENTS.md", "hidden-rule")
	w.Write("AGENTS.override.md", "own-rule")
	w.Expect(0, "hi")
	system := lastRequest(w).System
	user, parent, own := strings.Index(system, "user-rule"), strings.Index(system, "parent-rule"), strings.Index(system, "own-rule")
	if user < 0 || parent < user || own < parent {
		t.Errorf("wrong order in %s", system)
	}
	harness.Lacks(t, system, "hidden-rule")

	w.Write("extra.md", "from-a-file")
	w.Expect(0, "-nc", "--system-prompt", "Be a poet.", "--append-system-prompt", "extra.md", "--append-system-prompt", "as-typed", "hi")
	harness.Contains(t, lastRequest(w).System, "Be a poet.\n\nfrom-a-file\n\nas-typed")
	harness.Lacks(t, lastRequest(w).System, "-rule", "You are pi-dsh")
	harness.Contains(t, w.Expect(0, "--system-prompt", "extar.md", "hi").Stderr, "no file extar.md")
}

func TestAProjectLoadsOnlyOnceTrusted(t *testing.T) {
	w := agreeable(t)
	w.Write(".pi/SYSTEM.md", "project-system")
	w.Write(".pi/settings.json", `{"defaultModel":"other","defaultProjectTrust":"always"}`)
	w.Write(".agents/skills/deploy/SKILL.md", skill("deploy"))
	expect := func(trusted bool, args ...string) harness.Exit {
		t.Helper()
		exit := w.Expect(0, append(args, "hi")...)
		r := lastRequest(w)
		if strings.Contains(r.System, "project-system") != trusted || strings.Contains(r.System, "About deploy") != trusted || (r.Model == "other") != trusted {
			t.Errorf("%v: want trusted=%v, got model %s and %s", args, trusted, r.Model, r.System)
		}
		return exit
	}
	harness.Contains(t, expect(false).Stderr, "--approve")
	expect(true, "-a")
	trustFile := filepath.Join(w.AgentDir, "trust.json")
	w.Write(trustFile, fmt.Sprintf(`{%q: true}`, filepath.Dir(w.Workspace)))
	expect(true)
	expect(false, "-na")
	w.Write(trustFile, fmt.Sprintf(`{%q: true, %q: false}`, filepath.Dir(w.Workspace), w.Workspace))
	expect(false)
}

func TestApprovalCoversOnlyTheStartingFolder(t *testing.T) {
	w := agreeable(t)
	w.Write(".pi/SYSTEM.md", "other-system")
	w.Expect(0, "hi")
	other := w.Sessions()[0]
	w.Write(filepath.Join(w.AgentDir, "trust.json"), fmt.Sprintf(`{%q: false}`, w.Workspace))
	w.Workspace = filepath.Join(filepath.Dir(w.Workspace), "start")
	w.Write(".pi/SYSTEM.md", "own-system")
	for _, command := range []string{"/reload", "/new"} {
		w.Expect(0, "--approve", command, "hi")
		harness.Contains(t, lastRequest(w).System, "own-system")
		w.Expect(0, "--approve", "/resume "+other, command, "hi")
		harness.Lacks(t, lastRequest(w).System, "other-system", "own-system")
	}
}

func TestSkillsAndTemplatesExpand(t *testing.T) {
	w := agreeable(t)
	w.Write(filepath.Join(w.AgentDir, "skills/pdf/SKILL.md"), skill("pdf"))
	w.Write(filepath.Join(w.AgentDir, "prompts/review.md"), "Review ${1:-everything} for $2.")
	w.Write(filepath.Join(w.AgentDir, "prompts/greet.md"), "Say hello.")
	w.Write("mine/SKILL.md", skill("mine"))
	w.Expect(0, "-p", `/review "the API" bugs`, "/skill:pdf read a.pdf")
	harness.Contains(t, lastRequest(w).Text(), "Review the API for bugs.", "Steps of pdf.\n</skill>\n\nread a.pdf")
	harness.Contains(t, lastRequest(w).System, "About pdf")
	harness.Lacks(t, lastRequest(w).System, "Steps of pdf")

	harness.Contains(t, w.Expect(1, "-p", "/skill:pfd read a.pdf").Stderr, "the nearest is /skill:pdf")

	w.Expect(0, "-ns", "-np", "--skill", "mine", "/greet")
	harness.Contains(t, lastRequest(w).System+lastRequest(w).Text(), "About mine", "/greet")
	harness.Lacks(t, lastRequest(w).System, "About pdf")
}
