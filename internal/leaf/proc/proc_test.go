package proc

import (
	"bufio"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"
)

// startReady starts a script and waits for its first line.
func startReady(t *testing.T, script string) (*Process, *exec.Cmd) {
	t.Helper()
	output, end, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("bash", "-c", script)
	cmd.Stdout = end
	p, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Stop(0)
		_, _ = output.Close(), end.Close()
	})
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return p, cmd
}

func TestStopEndsTheWholeTree(t *testing.T) {
	for _, tt := range []struct {
		name, script string
		grace        time.Duration
		code         int
	}{
		{"grace lets it tidy up", "trap 'exit 9' TERM; echo; while :; do sleep 0.1; done", time.Minute, 9},
		{"stubborn", "trap '' TERM; sleep 600 & echo; wait", 10 * time.Millisecond, 128 + 9},
		{"other groups", "set -m; sleep 600 & echo; wait", time.Minute, 128 + 15},
		{"another session", "setsid sh -c 'echo; exec sleep 600' & wait", time.Minute, 128 + 15},
		{"leader gone", "sleep 600 & echo; exit 3", time.Minute, 3},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			p, cmd := startReady(t, tt.script)
			if tt.code == 3 {
				<-p.Done()
			}
			members := p.ID.Tree()
			p.Stop(tt.grace)
			if len(members) == 0 || slices.ContainsFunc(members, ID.Alive) || ExitCode(cmd.ProcessState) != tt.code {
				t.Errorf("members %v, exit code %d; want all gone and %d", members, ExitCode(cmd.ProcessState), tt.code)
			}
		})
	}
}

func TestAHelperEndsIfTheProgramDiesBeforeItKnowsTheHelpersNumber(t *testing.T) {
	line, cmd := &Lifeline{}, exec.Command("sleep", "600")
	line.expect(cmd)
	p, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Stop(0)
	_ = line.input.Close() // as the program's death does
	if err := line.watcher.Wait(); err != nil || p.ID.Alive() {
		t.Errorf("the watcher's error is %v; the helper is alive: %t", err, p.ID.Alive())
	}
}

func TestReusedNumberIsLeftAlone(t *testing.T) {
	p, _ := startReady(t, "echo; sleep 600")
	earlier, otherBoot := p.ID, p.ID
	earlier.Start--
	otherBoot.Boot = "before the restart"
	for _, stale := range []ID{earlier, otherBoot, {}} {
		stale.Stop(0)
		if stale.Alive() || !p.ID.Alive() || syscall.Kill(p.ID.PID, 0) != nil {
			t.Errorf("%+v was taken for %+v", stale, p.ID)
		}
	}
}

func TestScrub(t *testing.T) {
	kept := []string{"PATH=/bin", "NOTE=my KEY", "GH_TOKEN=t", "GROQ_API_KEY=g", "CORP_PROXY=p"}
	Withhold("OPENAI_API_KEY", "GROQ_API_KEY")
	ChooseEnv([]string{"GROQ_API_KEY", "CORP_PROXY"}, []string{"CORP_*"})
	got := Scrub(append([]string{"OPENAI_API_KEY=a", "CORP_PASSWORD=c"}, kept...))
	if !slices.Equal(got, kept) {
		t.Errorf("got %q, want %q", got, kept)
	}
}
