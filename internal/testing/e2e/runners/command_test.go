package runners_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

// overSSH starts an sshd on loopback that admits one new key, and returns a runner that uses it.
func overSSH(t *testing.T) object {
	sshd, dir := testenv.Need(t, "/usr/sbin/sshd"), t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, key := range []string{"host", "user"} {
		must(exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(dir, key)).Run())
	}
	if os.Getuid() == 0 {
		must(os.MkdirAll("/run/sshd", 0o755)) // sshd needs it as root, and only its service makes it
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	address := listener.Addr().(*net.TCPAddr)
	must(listener.Close())
	settings := fmt.Sprintf("ListenAddress %s\nHostKey %[2]s/host\nAuthorizedKeysFile %[2]s/user.pub\nPidFile none\nStrictModes no\nUsePAM yes\nAuthenticationMethods publickey\nSetEnv HOME=%[2]s\n", address, dir)
	must(os.WriteFile(filepath.Join(dir, "config"), []byte(settings), 0o600))
	server := exec.Command(sshd, "-D", "-e", "-f", filepath.Join(dir, "config"))
	must(server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	harness.Eventually(t, "sshd to listen", func() bool {
		conn, err := net.Dial("tcp", address.String())
		return err == nil && conn.Close() == nil
	})
	me, err := user.Current()
	must(err)
	return object{"type": "command", "dir": filepath.Join(dir, "it's here"), "command": []string{
		"ssh", "-F", "none", "-i", filepath.Join(dir, "user"), "-p", fmt.Sprint(address.Port), "-o", "IdentityAgent=none", "-o", "BatchMode=yes",
		"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", "-o", "LogLevel=ERROR", me.Username + "@127.0.0.1",
	}}
}

// nearby is the cheapest command that gives a shell.
func nearby(t *testing.T) object {
	return object{"type": "command", "command": []string{"env"}, "dir": t.TempDir()}
}

func workspacesOn(runner object) []string {
	found, _ := filepath.Glob(filepath.Join(runner["dir"].(string), "child-*"))
	return found
}

func TestAChildWorksOverSSHAndItsChangesComeHome(t *testing.T) {
	t.Parallel()
	runner := overSSH(t)
	runner["env"] = object{"PASSED_TOKEN": "$DEPLOY_TOKEN"}
	w := newWorld(t, obey, runner, object{"worktreeSetup": "echo ready > setup.log"})
	w.Env = append(w.Env, "DEPLOY_TOKEN=tok-5f1c9a77e2b04d", "ONLY_HERE=at-home")
	w.Write(".env", "included\n")
	w.Write(".worktreeinclude", ".env\n")
	w.Write("left.log", "")
	w.Write("gone", "")
	w.Write(filepath.Join(w.AgentDir, "skills/tidy/SKILL.md"), "---\nname: tidy\ndescription: Tidy up\n---\nthe skill's text\n")
	out := w.Expect(0, "-p", oneChild(object{"check": "test -x run.sh && test -f setup.log"},
		bash(`echo "ssh=${SSH_CONNECTION%% *} home=[$ONLY_HERE] token=$PASSED_TOKEN ${#PASSED_TOKEN}"; cat .env setup.log; ls left.log; pwd`),
		bash(`echo NEW_TOKEN=Zq81Lm$((6*7))Vx0aPw7 >> .env; tail -1 .env | cut -d= -f2; echo API_TOKEN=Hn4vB9$((6*7))sQ2eXw; echo token: Tk5wC8$((6*7))rP3dYv9Lm`),
		model.Call("read", object{"path": "README"}),
		model.Call("edit", object{"path": "README", "edits": []object{{"oldText": "dirty", "newText": "edited"}}}),
		model.Call("write", object{"path": "deep/new.txt", "content": "new\n"}),
		model.Call("grep", object{"pattern": "edited"}),
		model.Call("read", object{"path": filepath.Join(w.AgentDir, "skills/tidy/SKILL.md")}),
		bash(`rm gone; echo : > run.sh; chmod 4755 run.sh; ln -s README link; printf '\0\377' > $'odd\xff name'; git init -q inner; git status --short; exit 3`),
	)).Stdout
	harness.Contains(t, out, "ssh=127.0.0.1 home=[] token=[secret:", "] 18", "included", "ready", "No such file", "it's here/child-", "README:2", "the skill's text", " M README", "[exit code: 3]")
	harness.Lacks(t, out, "tok-5f1c9a77e2b04d", "Zq81Lm42Vx0aPw7", "Hn4vB942sQ2eXw", "Tk5wC842rP3dYv9Lm")
	if got := w.Sh(`cat README deep/new.txt; readlink link; ls -l run.sh | cut -c1-10; od -An -tx1 odd*; ls -d gone setup.log inner/.git 2>/dev/null || true`); got != "hello\nedited\nnew\nREADME\n-rwxr-xr-x\n 00 ff" {
		t.Errorf("the checkout has:\n%s", got)
	}
	for _, r := range w.Model.Requests() {
		if r.HasTool("structured_output") {
			harness.Contains(t, r.System, "Working folder: "+runner["dir"].(string))
		}
	}
	if left := workspacesOn(runner); len(left) > 0 {
		t.Errorf("left on the runner: %v", left)
	}
	harness.Contains(t, w.Run("doctor").Stdout, "ok       runner   far: a worker ran on")
}

// loseMachineOnce kills the worker, the first time that it runs.
func loseMachineOnce(flag string) string {
	return fmt.Sprintf(`if mkdir %q 2>/dev/null; then kill -9 $(grep -o '"pid":[0-9]*' ../owner.json | cut -d: -f2); sleep 60; fi`, flag)
}

func TestALostMachineIsReplacedAndEachChangeIsMadeOnce(t *testing.T) {
	t.Parallel()
	runner, flags := overSSH(t), t.TempDir()
	w := newWorld(t, obey, runner, object{"worktreeSetup": "echo setup >> README; echo ready > setup.log"})
	out := w.Expect(0, "-p", oneChild(object{"check": loseMachineOnce(flags + "/check")},
		bash("echo first >> steps; touch cache.log"),
		bash("echo second >> steps; "+loseMachineOnce(flags+"/call")),
		bash("cat setup.log; ls cache.log; echo setups=$(grep -c setup README); git status --short"),
	)).Stdout
	harness.Contains(t, out, "this bash call was lost. None of its changes", "ready", "No such file", "setups=1", "?? steps")
	if got := w.Read("steps") + w.Read("README"); got != "first\nsecond\nhello\ndirty\n" || !w.Exists(flags+"/check") {
		t.Errorf("the checkout has %q", got)
	}
}

func TestAChildFailsWhenItsMachinesKeepDying(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), nil)
	out := w.Run("-p", oneChild(nil, bash("echo kept > kept"), bash(`kill -9 $(grep -o '"pid":[0-9]*' ../owner.json | cut -d: -f2); sleep 60`)))
	harness.Contains(t, out.Stdout, "6 machines in a row were lost")
	harness.Contains(t, w.Read(w.Sessions()[0]), "added kept")
}

func TestAChildFailsWhenWorkThatStayedOnItsMachineIsLost(t *testing.T) {
	t.Parallel()
	w := newWorld(t, obey, nearby(t), nil)
	out := w.Run("-p", oneChild(nil, bash("touch stranded; rm -r ../state; touch ../state"), bash(loseMachineOnce(t.TempDir()+"/lost"))))
	harness.Contains(t, out.Stdout, "1 failed", "with work that could not be copied")
}

func TestAKillLeavesNothingThereAndLosesNoFinishedCall(t *testing.T) {
	t.Parallel()
	runner, flags := overSSH(t), t.TempDir()
	w := newWorld(t, func(r *model.Request) model.Reply {
		if r.Contains("now bring it in") && r.Last().Role == model.User {
			return model.Call("merge_agent", object{"agent_id": "kid"})
		}
		return obey(r)
	}, runner, nil)
	p := w.Start("-p", task(model.Call("subagent", object{"runner": "far", "label": "kid", "task": task(bash("echo kept > kept"), bash("touch half; echo $$ > "+flags+"/pid; sleep 600"))})))
	harness.Eventually(t, "the second call", func() bool { return w.Exists(flags + "/pid") })
	p.Kill()
	harness.Eventually(t, "the worker to clean up", func() bool { return len(workspacesOn(runner)) == 0 })
	w.Sh("! kill -0 $(cat " + flags + "/pid) 2>/dev/null")
	out := w.Run("-c", "-p", "now bring it in")
	if !w.Exists("kept") || w.Exists("half") {
		t.Errorf("the checkout has: %s, after %+v", w.Sh("ls"), out)
	}
	harness.Contains(t, out.Stdout, "A machine that it worked on was lost")
}

func TestWhatAChildLeavesRunningOnARunnerIsNamedAndEnded(t *testing.T) {
	t.Parallel()
	flags := t.TempDir()
	daemon := func(seconds int) string {
		return fmt.Sprintf("setsid sleep %d >/dev/null 2>&1 & echo $! >> %s/pids; ", seconds, flags)
	}
	w := newWorld(t, obey, nearby(t), object{"worktreeSetup": daemon(604)})
	out := w.Expect(0, "-p", oneChild(object{"check": daemon(605)}, bash(daemon(601)), bash(loseMachineOnce(flags+"/lost")), bash(daemon(602)+"sleep 603 &")))
	harness.Contains(t, out.Stdout, "(sleep 602) was stopped", "(sleep 603) was stopped")
	harness.Contains(t, w.Model.Requests()[w.Model.Count()-2].Text(), "Your commands left these running")
	for pid := range strings.FieldsSeq(w.Read(flags + "/pids")) {
		number, err := strconv.Atoi(pid)
		w.Must(err)
		if id := proc.Identify(number); id.Alive() {
			id.Stop(0)
			t.Errorf("the process %d outlived the child", number)
		}
	}
}

func TestTheSandboxModeHoldsOnARunner(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bwrap")
	w := newWorld(t, obey, nearby(t), object{"sandboxMode": "workspace-write"})
	outside := filepath.Join(w.Home, "outside")
	out := w.Expect(0, "-p", oneChild(nil, bash("touch inside "+outside), model.Call("write", object{"path": outside, "content": "x"})))
	if w.Exists(outside) || !w.Exists("inside") {
		t.Errorf("outside: %v, inside: %v, after %+v", w.Exists(outside), w.Exists("inside"), out)
	}
}

func TestAttemptsRunOnARunnerAndAreAuditedThere(t *testing.T) {
	t.Parallel()
	runner := nearby(t)
	runner["disposable"] = true // so the auditor's command runs, and is undone
	w := newWorld(t, func(r *model.Request) model.Reply {
		switch {
		case !r.HasTool("write") && r.Step() == 0 && strings.Contains(r.System, "/child-"):
			return bash("cat answer; rm answer README")
		case !r.HasTool("write"):
			return model.Call("structured_output", object{"verdict": map[bool]string{true: "accept", false: "reject"}[!strings.Contains(r.System, "/child-") || r.Contains("were undone")], "gaps": []string{}})
		case r.Step() == 0 && strings.Contains(r.System, "/child-"):
			return bash("pwd > answer")
		}
		return model.Say("done")
	}, runner, nil)
	w.Expect(0, "-p", "--goal", "write the answer", "--check", "grep -rq /child- --exclude-dir=.git .", "--attempts", "2", "--runner", "far")
	harness.Contains(t, w.Read("answer")+w.Read("README"), "/child-", "dirty")
	if left := workspacesOn(runner); len(left) > 0 {
		t.Errorf("left on the runner: %v", left)
	}
}

func TestABrokenRunnerSaysWhy(t *testing.T) {
	t.Parallel()
	notAProgram := filepath.Join(t.TempDir(), "pi-dsh")
	if err := os.WriteFile(notAProgram, []byte("\x7fELF\x00"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, change := range map[string]object{
		"is not installed; a command is a list": {"command": "ssh big-box"},
		"access denied":                         {"command": []string{"sh", "-c", "echo access denied >&2; exit 255"}},
		"git is not installed there":            {"command": []string{"sh", "-c", `PATH=/nowhere exec /bin/"$0"`}},
		"startTimeoutMs":                        {"command": []string{"sh", "-c", "sleep 600"}, "startTimeoutMs": 200},
		"the worker did not start there":        {"worker": notAProgram},
		"UNSET_NAME, which is not set":          {"env": object{"A": "$UNSET_NAME"}},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			runner := nearby(t)
			for key, value := range change {
				runner[key] = value
			}
			w := newWorld(t, obey, runner, nil)
			harness.Contains(t, w.Run("-p", task(model.Call("subagent", object{"runner": "far", "task": "x"}))).Stdout, "the runner far", want)
			harness.Contains(t, w.Expect(1, "doctor").Stdout, "problem  runner   far: ", want)
		})
	}
	w := newWorld(t, obey, object{"type": "kubernetes"}, nil)
	harness.Contains(t, w.Run("-p", "x").Stderr, `"runners.far.image" must name an image`)
	w = newWorld(t, obey, nearby(t), object{"sandboxNetwork": false})
	harness.Contains(t, w.Run("-p", task(model.Call("subagent", object{"runner": "far", "task": "x"}))).Stdout, "cannot keep commands off the network")
}
