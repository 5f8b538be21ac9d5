package manual_test

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/manual"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

type args = map[string]any

// example is a fenced block. The word after its language names the file or tool that it is for, or says "untested".
type example struct{ language, use, text string }

func examples(page string) (found []example) {
	for _, block := range regexp.MustCompile("(?ms)^```(\\w*) ?(\\S*)\n(.*?)^```").FindAllStringSubmatch(page, -1) {
		found = append(found, example{block[1], block[2], block[3]})
	}
	return found
}

// diligent fixes the project, and then does what the request calls for.
func diligent(r *model.Request) model.Reply {
	last := r.Last()
	switch {
	case len(r.Tools) == 0:
		return model.Say("ok")
	case r.HasTool("structured_output") && !r.HasTool("write"): // the auditor
		return model.Call("structured_output", args{"verdict": "accept", "gaps": []string{}})
	case r.Step() == 0:
		return model.Call("bash", args{"command": "echo fixed > state"})
	case last.Role == model.User && r.HasTool("update_goal") && strings.Contains(last.Text, "update_goal"):
		return model.Call("update_goal", args{"action": "complete"})
	case r.Contains(`"safe"`):
		return model.Say(`{"safe": true}`)
	}
	return model.Say("Done with the parser.")
}

// project is a repository whose "make test" fails until the model has worked, with pi-dsh on PATH.
func project(t *testing.T) *harness.World {
	testenv.Need(t, "git")
	testenv.Need(t, "make")
	w := harness.New(t, diligent)
	w.Write("Makefile", "test:\n\tgrep fixed state\nsetup:\n")
	w.Write("state", "broken\n")
	w.Write("notes", "TODO\n")
	w.Sh("git init -q -b main; git add -A; git commit -qm first; echo more >> notes")
	return w
}

// typeIn runs a script on a terminal, and quits each TUI that it opens. Every command must succeed.
func typeIn(t *testing.T, w *harness.World, script string) {
	const done = "the example has ended"
	prelude := "PATH=" + filepath.Dir(harness.Binary(t)) + ":$PATH; trap 'echo " + done + "' EXIT; set -e -o pipefail\n"
	screen := w.OnScreen(w.Command("bash", "-c", prelude+script))
	const openTUI, closeTUI = "\x1b[?1049h", "\x1b[?1049l"
	for quit := 0; ; quit++ {
		screen.Until("a TUI or the end", func(text string) bool {
			output := screen.Output()
			return strings.Contains(output, done) || strings.Count(output, openTUI) > quit && strings.Contains(text, "╭")
		})
		if strings.Contains(screen.Output(), done) {
			break
		}
		if strings.HasPrefix(script, `pi-dsh "`) { // quitting before the answer is no success
			screen.Await("Done with the parser.", "Ask for anything")
		}
		screen.Type(harness.CtrlD)
		screen.Until("the TUI to close", func(string) bool { return strings.Count(screen.Output(), closeTUI) > quit })
	}
	if exit := screen.Wait(); exit.Code != 0 {
		t.Errorf("exit %d from\n%s\n%s", exit.Code, script, screen.Text())
	}
}

func TestTheCommandsOfEachPageRun(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t, "README.md", "docs/*.md") {
		scripts := slices.DeleteFunc(examples(manual.Read(t, page)), func(e example) bool { return e.language != "sh" || e.use == "untested" })
		if len(scripts) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			w := project(t)
			for _, script := range scripts {
				typeIn(t, w, script.text)
			}
			if strings.Contains(manual.Read(t, page), `--check "make test"`) {
				w.Sh("make test")
			}
		})
	}
}

func TestTheSettingsOfEachPageLoad(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t, "docs/*.md") {
		for _, e := range examples(manual.Read(t, page)) {
			if e.language == "json" && !json.Valid([]byte(e.text)) {
				t.Errorf("%s: this is not JSON: %s", page, e.text)
			}
			if e.use != "pi-dsh.json" && e.use != "models.json" {
				continue
			}
			w := harness.New(t, nil) // the command below asks no model
			w.Env = append(w.Env, "OFFICE_KEY=key", "DEEPSEEK_API_KEY=key")
			w.Write(filepath.Join(w.AgentDir, "settings.json"), "{}")
			w.Write(filepath.Join(w.AgentDir, e.use), e.text)
			if exit := w.Run("-p", "/session"); exit.Code != 0 || exit.Stderr != "" {
				t.Errorf("%s: exit %d, %s", page, exit.Code, exit.Stderr)
			}
		}
	}
}

func TestTheExampleProgramsRun(t *testing.T) {
	t.Parallel()
	programs := map[string]string{}
	for _, e := range examples(manual.Read(t, "docs/programs.md")) {
		programs[e.use] = e.text
	}
	w := project(t)
	lead := model.Replies(
		model.Call("run_code", args{"code": programs["run_code"], "description": "count"}),
		model.Call("workflow", args{"meta": args{"name": "move", "description": "move"}, "script": programs["workflow"], "args": args{"packages": []string{"a"}}}),
		model.Say("Moved."),
	)
	w.Model.SetScript(func(r *model.Request) model.Reply {
		if r.Contains("Run both.") {
			return lead(r)
		}
		return diligent(r)
	})
	w.Expect(0, "-p", "Run both.")
	harness.Contains(t, w.Model.Last().Of(model.ToolResult)[0].Text, `"notes"`, "10")
	w.Sh("make test")
}
