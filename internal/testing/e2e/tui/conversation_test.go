package tui_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestARunShowsItsWorkAndStaysInTheTerminal(t *testing.T) {
	w := world(t,
		modeltest.Call("read", args{"path": "sum.py"}).Think("A first thought.\n\n"+strings.Repeat("And so on. ", 20)+"A last thought."),
		modeltest.Call("edit", args{"path": "sum.py", "edits": []args{{"oldText": "a - b", "newText": "a + b"}}}),
		modeltest.Call("bash", args{"command": "seq -f 'out %g.' 12; until [ -e go ]; do sleep 0.02; done; exit 3"}),
		modeltest.Say("It is **fixed**."),
	)
	w.Write("sum.py", "def add(a, b):\n    return a - b\n")
	w.Sh("git init -q -b trunk")
	s := start(w, "fix the sum")
	harness.Lacks(t, s.Await("● bash", "out 12.", "2   -     return a - b", "2 +     return a + b", "trunk"), "out 1.", "A last thought")
	w.Write("go", "")
	s.Await("It is fixed.", "✗ bash", idle)
	s.Resize(100, 70)
	s.Type(ctrlO, ctrlT)
	s.Await("out 1.", "A last thought")

	s.Type(harness.CtrlC, harness.CtrlC)
	if exit := s.Wait(); exit.Code != 0 {
		t.Errorf("exit code %d", exit.Code)
	}
	harness.Lacks(t, s.Await("❯ fix the sum", "It is fixed.", "To continue: pi-dsh --session"), idle)
}

func TestEnterSteersAndEscapeStopsAndReturnsTheQueue(t *testing.T) {
	release := make(chan struct{})
	w := world(t, modeltest.Call("ls", nil).After(release), modeltest.Say("half a reply").Stall())
	s := start(w)
	s.Type("begin", enter)
	awaitRequest(w, 1)
	s.Type("turn left", typedEnter, "afterwards", harness.AltEnter)
	s.Await("↳ steer turn left", "↳ follow-up afterwards")
	close(release)
	if second := awaitRequest(w, 2); !second.Contains("turn left") || second.Contains("afterwards") {
		t.Errorf("the steering, and only that, should be in:\n%s", second.Text())
	}
	s.Await("half a reply")
	s.Type(escape)
	screen := s.Await("Stopped", "│ ❯ afterwards")
	if strings.Count(screen, "Stopped") != 1 {
		t.Errorf("the stop is told more than once:\n%s", screen)
	}
}

func TestARetryCountsDownFoldsTheCutReplyAndCanBeStopped(t *testing.T) {
	w := world(t, modeltest.Say("broken off").Cut(), modeltest.Fail(429, "slow down").RetryAfter(2*time.Minute), modeltest.Fail(400, "no such model"))
	s := start(w)
	s.Type("hello", enter)
	countdown := regexp.MustCompile(`Retry 2 of 15 in \S+`)
	screen := s.Await("Retry 2 of 15 in", "slow down")
	harness.Contains(t, screen, "Unfinished: broken off")
	s.Until("the reason, once", func(text string) bool { return strings.Count(text, "slow down") == 1 })
	s.AwaitGone(countdown.FindString(screen))
	s.Type(escape)
	harness.Lacks(t, s.Await("Stopped", idle), "Retry")
	if screen := say(s, "again", "no such model"); strings.Count(screen, "no such model") != 1 {
		t.Errorf("the failure is told more than once:\n%s", screen)
	}
}

func TestAnErrorIsToldOnceHoweverOftenItWasRetried(t *testing.T) {
	busy := modeltest.Fail(503, "overloaded")
	s := start(world(t, append(slices.Repeat([]modeltest.Reply{busy}, 16), modeltest.Fail(500, "hiccup"), modeltest.Say("through"))...))
	say(s, "one", "gave up after 16 attempts")
	screen := say(s, "two", "through")
	if strings.Count(screen, "overloaded") != 1 || strings.Count(screen, "✗") != 1 {
		t.Errorf("one run failed, with one error:\n%s", screen)
	}
	harness.Contains(t, screen, "Tried again after", "hiccup")
}

func TestFoldingKeepsWhyACommandFailedAndHidesThinkingOnRequest(t *testing.T) {
	w := world(t, modeltest.Call("bash", args{"command": "seq 50; sleep 600"}).Think("private musing"))
	w.Sh(`sed -i 's/^{/{"hideThinkingBlock":true,/' ` + w.AgentDir + "/settings.json")
	s := start(w)
	s.Type("go", enter)
	harness.Lacks(t, s.Await("Thinking…", "earlier lines · ctrl+o unfolds", " 50"), "musing")
	s.Type(escape)
	s.Await("Stopped", "the command was killed", " 50")
	s.Type(ctrlT)
	s.Await("private musing")
}

func TestSelectingAndCopyingWorkWhileAReplyStreams(t *testing.T) {
	w := world(t, modeltest.Say("a whole reply"), modeltest.Say("copy 这些 words only\n\nmore to come").Stall())
	s := start(w)
	copied := func(text string) {
		t.Helper()
		harness.Eventually(t, "a copy of "+text, func() bool {
			return strings.Contains(s.Output(), "\x1b]52;c;"+base64.StdEncoding.EncodeToString([]byte(text))+"\a")
		})
	}
	say(s, "one", "a whole reply")
	s.Type(ctrlX)
	copied("a whole reply")
	s.Type("two", enter)
	row := rowOf(s.Await("more to come"), "copy 这些") + 1
	s.Type(fmt.Sprintf("\x1b[<0;9;%[1]dM\x1b[<32;18;%[1]dM\x1b[<0;18;%[1]dm", row))
	copied("这些 words")
}

func TestShellCommandsReachTheModelUnlessDoubled(t *testing.T) {
	w := world(t, modeltest.Say("seen"))
	s := start(w)
	s.Type("!echo shown-$((6*7))", enter)
	s.Await("shown-42", "✓ !")
	s.Type("!!echo hidden-$((6*7)) API_TOKEN=Zq81LmVx0aPw$((6*7)); exec sleep 300", enter)
	s.Await("hidden-42", "Zq81LmVx0aPw42")
	s.Type(escape)
	s.Await("stopped", "Zq81LmVx0aPw42") // a new key that no model gets is the user's to see
	if screen := say(s, "look", "seen"); strings.Count(screen, "shown-42") != 1 {
		t.Errorf("the output is shown more than once:\n%s", screen)
	}
	harness.Contains(t, w.Model.Last().Text(), "shown-42")
	harness.Lacks(t, w.Model.Last().Text(), "hidden")
}

func TestCompletion(t *testing.T) {
	w := world(t, modeltest.Say("first"), modeltest.Say("second"))
	w.Write("src/deep/parser.go", "")
	w.Write("my notes.txt", "")
	w.Write("build/parser.o", "")
	w.Write(".gitignore", "build\n")
	w.Write(filepath.Join(w.AgentDir, "prompts", "review.md"), "---\ndescription: Look it over\n---\nReview $1 closely.")
	s := start(w)
	s.Type("see @prsr")
	harness.Lacks(t, s.Await("› src/deep/parser.go"), "parser.o")
	s.Type(tab, "and @notes")
	s.Await("› my notes.txt")
	s.Type(enter, "in sr", tab)
	s.Await("in src/")
	say(s, "", "first")
	if got := lastPrompt(w.Model.Last()).Text; got != `see @src/deep/parser.go and @"my notes.txt" in src/` {
		t.Errorf("the model got %q", got)
	}

	s.Type("/revi")
	s.Await("/review", "Look it over")
	say(s, tab+"lexer", "second")
	harness.Contains(t, lastPrompt(w.Model.Last()).Text, "Review lexer closely.")

	s.Type("/goal pa")
	s.Await("› pause")
	s.Type(tab)
	s.Await("❯ /goal pause")
	s.Type(ctrlU, "/moddl", enter)
	s.Await("There is no /moddl; the nearest is /model", "│ ❯ /moddl")
}

func TestImagesAreAttachedByDroppingOrNaming(t *testing.T) {
	w := world(t, modeltest.Say("two pictures"))
	var picture bytes.Buffer
	w.Must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 4, 4))))
	w.Write("a shot.png", picture.String())
	w.Write("b.png", picture.String())
	w.Write("fake.png", "<html>")
	s := start(w)
	s.Type("what is @fake.png then", enter)
	s.Await("cannot attach", "│ ❯ what is @fake.png then")
	s.Type(ctrlU, paste("'"+w.Path("a shot.png")+"' "))
	s.Await("[image a shot.png]")
	say(s, " and @b.png too", "two pictures")
	if prompt := lastPrompt(w.Model.Last()); len(prompt.Images) != 2 {
		t.Errorf("the model got %d images with %q", len(prompt.Images), prompt.Text)
	}
}

func TestHistoryOutlivesTheSessionAndTheExternalEditorEdits(t *testing.T) {
	w := world(t, modeltest.Say("one"), modeltest.Say("two"))
	w.Write("edit.sh", `sleep 0.1; printf '%s\r\nand edited\r\n' "$(cat "$2")" > "$2"`)
	w.Env = append(w.Env, "EDITOR=sh edit.sh --wait")
	s := start(w)
	say(s, "first line\\"+typedEnter+"second\nthird", "one")
	s.Type(harness.CtrlD)
	s.Wait()
	if info, err := os.Stat(filepath.Join(w.StateDir, "history.jsonl")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the history file: %v, %v", info, err)
	}

	s = start(w)
	s.Type("/name", enter)
	s.Await("Name:")
	s.Type(up, up)
	s.Await("❯ first line")
	s.Type(ctrlG)
	s.Await("and edited")
	say(s, "", "two")
	if got := lastPrompt(w.Model.Last()).Text; got != "first line\nsecond\nthird\nand edited" {
		t.Errorf("the model got %q", got)
	}
}

func TestKeybindingsAreReadAndReloaded(t *testing.T) {
	w := world(t, modeltest.Say("sent"))
	file := filepath.Join(w.AgentDir, "keybindings.json")
	w.Write(file, "\ufeff{\r\n\"tui.input.submit\": \"Ctrl+Q\", \"tui.input.newLine\": [\"return\"], \"app.exit\": \"hyper-x\"}")
	s := start(w)
	s.Await("app.exit", `"hyper-x"`)
	s.Type("a", typedEnter, "b", "\x11")
	s.Await("sent", idle)
	if got := lastPrompt(w.Model.Last()).Text; got != "a\nb" {
		t.Errorf("the model got %q", got)
	}
	w.Write(file, `{"app.message.followUp": "f5"}`)
	s.Type("/reload", "\x11")
	s.Await("✓ Reloaded") // the bare word is in the path of the test's folder
	s.Type("/hotkeys", enter)
	s.Until("the new key", regexp.MustCompile(`f5 +queue a follow-up`).MatchString)
}

func TestColours(t *testing.T) {
	coloured := regexp.MustCompile(`\x1b\[([0-9]+;)*([349][0-8]|10[0-7])([;:][0-9]*)*m`)
	const darkAccent, lightAccent = "38;2;122;170;255", "38;2;36;92;200"
	t.Run("NO_COLOR", func(t *testing.T) {
		w := world(t, modeltest.Say("# Title\n```go\nfunc f() {}\n```"))
		w.Env = append(w.Env, "NO_COLOR=yes", "COLORTERM=truecolor", "COLORFGBG=15;0")
		s := start(w)
		say(s, "hello", "func f")
		s.Type(harness.CtrlD)
		s.Await("To continue")
		if found := coloured.FindString(s.Output()); found != "" {
			t.Errorf("a colour was sent: %q", found)
		}
	})
	t.Run("the terminal's own until it says that it is light", func(t *testing.T) {
		w := world(t)
		w.Env = append(w.Env, "COLORTERM=truecolor")
		s := start(w)
		if harness.Lacks(t, s.Output(), "38;2;", "48;2;"); !coloured.MatchString(s.Output()) {
			t.Error("no colour was sent")
		}
		s.Type("\x1b]11;rgb:ffff/ffff/ffff\x1b\\")
		harness.Eventually(t, "the light theme", func() bool { return strings.Contains(s.Output(), lightAccent) })
		harness.Lacks(t, s.Output(), darkAccent)
	})
}
