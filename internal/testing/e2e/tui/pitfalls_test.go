package tui_test

import (
	"image"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestReadingPositionHoldsWhileAnEarlierRowGrowsAndOnResize(t *testing.T) {
	w := world(t, modeltest.Call("bash", args{"command": "until [ -e go ]; do sleep 0.02; done; seq 50; touch done"}), modeltest.Say("All finished."))
	s := start(w)
	s.Type("work", enter)
	s.Await("Running bash")
	s.Type("!seq -f 'row %g of a listing that is long enough to wrap once the window gets narrow' 20", enter)
	s.Await("row 20 of")
	s.Type("/help", enter)
	s.Await("every key")
	for !strings.Contains(s.Text(), "row 20 of") {
		before := s.Text()
		s.Type("\x1b[<64;5;5M") // the wheel, up
		s.Until("a scroll", func(text string) bool { return text[:200] != before[:200] })
	}
	s.Type("\x1b[<64;5;5M\x1b[<64;5;5M", "marker")
	top := regexp.MustCompile(`row \d+ of`).FindString(s.Await("❯ marker", "more below"))
	written := len(s.Output())

	w.Write("go", "")
	awaitRequest(w, 2)
	if after := s.AwaitGone("esc stop"); rowOf(after, top) != 0 {
		t.Errorf("%q left the top row:\n%s", top, after)
	}
	harness.Lacks(t, s.Output()[written:], "\x1b[2J", "\x1b[3J")

	s.Resize(50, 20)
	s.Until("the same place, rewrapped", func(text string) bool { return rowOf(text, top) == 0 && rowOf(text, "❯ marker") > 10 })
	harness.Lacks(t, s.Output(), "\x1b[3J")
	s.Type(ctrlEnd)
	s.Await("All finished.")
}

func TestOutsideTextCannotDriveTheTerminal(t *testing.T) {
	const hostile = "\x1b[?1049l\x1b]52;c;cHduZWQ=\x07\x1b]0;owned\x07\u009b31m\x1b[5;5H"
	w := world(t,
		modeltest.Call("bash", args{"command": `printf 'out\033]5'; sleep 0.2; printf '2;c;cHduZWQ=\007\033[?10'; sleep 0.2; printf '49lput'`}).
			Call("todo_write", args{"todos": []args{{"content": "todo" + hostile, "status": "pending"}}}),
		modeltest.Say("one"+hostile+" &#27;]52;c;cHduZWQ=&#7; [a](x&#27;[?1049l) `"+hostile+"`\n\n```\n"+hostile+"\n```\nlast word").Think(hostile).Paced(3, time.Millisecond),
		modeltest.Say("The todo has to wait."),
	)
	s := start(w, "--name", "name"+hostile)
	s.Type("say", paste("pasted"+"\x1b]52;c;cHduZWQ=\x07"), enter)
	s.Await("last word", "1 todo", idle)
	s.Type(ctrlO, ctrlT, ctrlS)
	s.Await("Dashboard", "todo")
	s.Type(escape, "/tree", enter)
	s.Await("Session tree", "bash")
	harness.Lacks(t, s.Output(), "\x1b]52", "\x1b[?1049l", "\x1b]0;owned", "\u009b")
	s.Type(escape, harness.CtrlD)
	s.Wait()
	s.Await("To continue")
	harness.Lacks(t, s.Output(), "\x1b]52", "\x1b]0;owned", "\u009b")
}

func TestCursorSitsAtTheCaretWhileAReplyStreams(t *testing.T) {
	w := world(t, modeltest.Say(numbered("streamed line %d\n", 40)).Paced(8, 2*time.Millisecond).Stall())
	s := start(w)
	s.Type("go", enter)
	s.Await("streamed line 1")
	for _, step := range []struct {
		keys  string
		cells int
	}{{"你好", 4}, {"e\u0301🎉", 7}, {"\x1b[D\x1b[D", 4}, {"\x7f", 2}} {
		s.Type(step.keys)
		s.Until("the cursor at the caret", func(text string) bool {
			at, visible := s.Cursor()
			return visible && at == image.Pt(len("| > ")+step.cells, rowOf(text, "❯ 你"))
		})
	}
	s.Await("streamed line 40")
}

func TestALargePasteSurvivesBeingQueuedAndTakenBack(t *testing.T) {
	release := make(chan struct{})
	w := world(t, modeltest.Say("first reply").EndAfter(release), modeltest.Say("second reply"), modeltest.Say("third reply"))
	pasted := numbered("\tline %d 世界", 200)
	s := start(w)
	s.Type("begin", enter)
	s.Await("first reply")
	s.Type("see ", paste(strings.ReplaceAll(pasted, "\n", "\r")), " please")
	s.Await("❯ see [pasted 200 lines] please")
	s.Type(harness.AltEnter)
	s.Await("↳ follow-up see line 1")
	s.Type(harness.AltUp)
	s.Await("❯ see [pasted 200 lines] please")
	close(release)
	s.AwaitGone("esc stop")
	say(s, "", "second reply")
	// And once more from the history.
	say(s, up, "third reply")
	for _, n := range []int{2, 3} {
		if got := lastPrompt(awaitRequest(w, n)).Text; got != "see "+pasted+" please" {
			t.Errorf("request %d had %q", n, got)
		}
	}
}

func TestALongSessionScrollsSearchesAndThenSleeps(t *testing.T) {
	w := world(t, modeltest.Say("Still here."))
	saveSession(w, 10_000)
	s := start(w, "-c")
	s.Await("Answer 5000.")
	say(s, "hello", "Still here.")
	s.Type(ctrlR, "question 17?")
	s.Await("Question 17?", "Answer 17.")
	s.Type(escape, "\x1b[1;5H")
	s.Await("Question 1?")
	s.Type(ctrlEnd, "typed")
	s.Await("Still here.", "❯ typed")
	harness.Eventually(t, "a second without a wake-up", func() bool { return wakeUps(t, s, time.Second) == 0 })
}
