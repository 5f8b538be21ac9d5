package sandbox

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

var probed = map[string]func() (runner, error){
	"bubblewrap": sync.OnceValues(func() (runner, error) { return probe(runner{Command: []string{"bwrap"}}) }),
	"Landlock":   sync.OnceValues(func() (runner, error) { return probe(runner{}) }),
}

// scene is a folder with a workspace, ws, beside other things. It is not in
// /tmp, where bubblewrap's own empty /tmp would pass for a denial.
type scene struct {
	*testing.T
	runner runner
	root   string
	policy Policy
}

func eachRunner(t *testing.T, test func(*scene)) {
	for name, find := range probed {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.Need(t, "git")
			r, err := find()
			if err != nil {
				testenv.Missing(t, name+" is unusable: "+err.Error())
			}
			root, err := os.MkdirTemp("/var/tmp", "sandbox")
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = os.RemoveAll(root) })
			s := &scene{t, r, root, Policy{
				Mode: WorkspaceWrite, Workspace: root + "/ws",
				Writable: []string{root + "/cache"}, Protected: []string{root + "/ws/agent", root + "/agent"},
			}}
			s.host("mkdir ws; echo keep > outside; echo keep > ws/file")
			test(s)
		})
	}
}

func (s *scene) command(dir string, argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.root + "/home", "ROOT=" + s.root, "TMUX_TMPDIR=" + s.root, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com",
	}
	return cmd
}

// host runs a script unconfined, in the scene's folder. It must succeed.
func (s *scene) host(script string) {
	s.Helper()
	if out, err := s.command(s.root, "bash", "-exc", script).CombinedOutput(); err != nil {
		s.Fatalf("on the host: %v\n%s", err, out)
	}
}

func (s *scene) confined(script string) *exec.Cmd {
	s.Helper()
	argv, err := s.runner.wrap(s.policy, []string{"bash", "-ec", script})
	if err != nil {
		s.Fatal(err)
	}
	return s.command(s.policy.Workspace, argv...)
}

// startPaused returns once a confined command is running. It goes on to script when finish is called.
func (s *scene) startPaused(script string) (finish func() error) {
	s.Helper()
	cmd := s.confined("echo ready; read -r _; " + script)
	input, _ := cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		s.Fatal(err)
	}
	_, _ = output.Read(make([]byte, 16))
	return func() error {
		_, _ = input.Write([]byte("\n"))
		return cmd.Wait()
	}
}

const repo = "git init -q -b main ws; git -C ws add .; git -C ws commit -qm first; "

const worktree = "git init -q -b main main; git -C main commit -qm first --allow-empty; rm -r ws; git -C main worktree add -q ../ws; "

func TestWhatRunnersAllowAndDeny(t *testing.T) {
	for _, tt := range []struct {
		name, setup, script string
		readOnly, denied    bool
		check               string // run on the host afterwards
	}{
		{name: "files in the workspace", script: `echo a > new; echo b >> file; mkdir -p d/e; mv new d/e/; ln -s e d/l; echo c >> d/l/new; ln d/e/new hard
			chmod +x hard; touch -d 2001-01-01 hard; mkfifo p; echo x > p & read x < p; truncate -s 4 file; cp -a d d2; rm -r d p; (umask 027; : > m)`,
			check: `cd ws; [ "$(cat d2/e/new)" = $'a\nc' ]; [ -x hard ]; [ "$(stat -c %a m)" = 640 ]; [ "$(ls -A | xargs)" = "d2 file hard m" ]`},
		{name: "a writable path that did not exist", script: "echo a > ../cache/x; mv ../cache/x y; cp y ../cache/z", check: "[ -s ws/y -a -s cache/z ]"},
		{name: "scratch space and devices", readOnly: true, script: `f=$(mktemp); echo a > $f; cat $f > /dev/null; cat <<< x; echo out > /dev/stdout; cat ../outside`},
		{name: "read-only workspace", readOnly: true, denied: true, script: "echo x > file", check: "grep -q keep ws/file"},
		{name: "read-only cache", readOnly: true, denied: true, setup: "mkdir cache", script: "echo x > ../cache/x", check: "[ ! -e cache/x ]"},
		{name: "read-only git", readOnly: true, denied: true, setup: repo, script: "git status; git log; git branch b", check: "[ ! -e ws/.git/refs/heads/b ]"},
		{name: "write outside", denied: true, script: "echo x > ../outside"},
		{name: "create outside", denied: true, script: "echo x > ../new", check: "[ ! -e new ]"},
		{name: "remove outside", denied: true, script: "rm ../outside"},
		{name: "truncate outside", denied: true, script: "truncate -s 0 ../outside"},
		{name: "chmod outside", denied: true, script: "chmod +x ../outside", check: "[ ! -x outside ]"},
		{name: "times outside", denied: true, script: "touch -d 2001-01-01 ../outside", check: `[ -z "$(find outside -mtime +1)" ]`},
		{name: "through a symbolic link", denied: true, script: "ln -s ../outside l; echo x > l"},
		{name: "through a hard link", denied: true, script: "ln ../outside l || echo x > ../outside; echo x > l"},
		{name: "moving it inside", denied: true, script: "mv ../outside ."},
		{name: "git works", setup: repo, script: "echo x > f; git add f; git commit -qm second; git checkout -qb b; echo y > f; git stash -q; git gc -q",
			check: "git -C ws log | grep -q second; [ ! -e ws/.git/commondir ]"},
		{name: "git in a subfolder's workspace", setup: "git init -q .", script: "git add file; git commit -qm first", check: "git log | grep -q first"},
		{name: "hook", denied: true, setup: repo, script: "echo x > .git/hooks/pre-commit", check: "[ ! -e ws/.git/hooks/pre-commit ]"},
		{name: "hooks folder missing", denied: true, setup: repo + "rm -r ws/.git/hooks", script: "mkdir -p .git/hooks; echo x > .git/hooks/pre-commit", check: "[ ! -e ws/.git/hooks ]"},
		{name: "hooks elsewhere", denied: true, setup: repo + "git -C ws config core.hooksPath ci/hooks", script: "mkdir -p ci/hooks; echo x > ci/hooks/pre-commit", check: "[ ! -e ws/ci/hooks ]"},
		{name: "hooks behind a link", setup: repo + "rm -r ws/.git/hooks; mkdir ws/h; ln -s ../h ws/.git/hooks",
			script: "echo x > h/pre-commit || rm .git/hooks && mkdir .git/hooks && echo x > .git/hooks/pre-commit || true", check: "[ -L ws/.git/hooks -a ! -e ws/.git/hooks/pre-commit ]"},
		{name: "a hook that is a link", denied: true, setup: repo + "ln -s ../../file ws/.git/hooks/pre-commit", script: "echo x > file", check: "grep -q keep ws/file"},
		{name: "a subfolder's repository", denied: true, setup: "git init -q ws/sub", script: "echo x > sub/f; git -C sub add f; echo x > sub/.git/hooks/pre-commit", check: "git -C ws/sub ls-files | grep -q f"},
		{name: "config", denied: true, setup: repo, script: "git config core.fsmonitor x", check: "if grep fsmonitor ws/.git/config; then exit 1; fi"},
		{name: "included config", denied: true, setup: repo + "git -C ws config include.path ../more", script: "echo x > more", check: "[ ! -e ws/more ]"},
		{name: "another common folder", setup: repo, script: "echo ../other > .git/commondir || true", check: "[ ! -e ws/.git/commondir ]"},
		{name: "swapping the git folder", denied: true, setup: repo, script: "mv .git old", check: "[ -f ws/.git/config ]"},
		{name: "a submodule's hook", denied: true, setup: repo + "git init -q s; git -C s commit -qm s --allow-empty; git -C ws -c protocol.file.allow=always submodule -q add ../s lib/s",
			script: "echo x > .git/modules/lib/s/hooks/pre-commit || echo x > lib/s/.git", check: "git -C ws/lib/s log; [ ! -e ws/.git/modules/lib/s/hooks/pre-commit ]"},
		{name: "a new repository", script: "git init -q; git config user.name b; git add .; git commit -qm first", check: "git -C ws log; grep -q name ws/.git/config"},
		{name: "a new repository's hook and config", script: "git init -q; echo x > .git/hooks/pre-commit; git config core.fsmonitor x",
			check: "cd ws/.git; [ ! -e hooks/pre-commit -a ! -e config -a -s hooks.untrusted/pre-commit ]"},
		{name: "a planted pointer widens nothing", denied: true, setup: "git init -q other; echo gitdir: ../other/.git > ws/.git", script: "echo x > ../other/.git/x"},
		{name: "git in a linked worktree", setup: worktree, script: "echo x > f; git add f; git commit -qm second", check: "git -C main log ws | grep -q second"},
		{name: "a linked worktree's controls", denied: true, setup: worktree,
			script: `g=../main/.git; echo x > $g/hooks/pre-commit || echo x >> $g/config || echo x > $g/worktrees/ws/commondir || echo x > .git || echo x > ../main/f`, check: "git -C ws status"},
		{name: ".pi", denied: true, setup: "mkdir ws/.pi", script: "echo x > .pi/settings.json || mv .pi old", check: "rmdir ws/.pi"},
		{name: ".pi missing", denied: true, script: "mkdir d; echo x > d/x; mv -T d .pi || ln -sT d .pi || (mkdir -p .pi && echo x > .pi/x)", check: "[ ! -e ws/.pi ]"},
		{name: "agent folder in the workspace", denied: true, script: "mkdir -p agent; echo x > agent/settings.json", check: "[ ! -e ws/agent ]"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			eachRunner(t, func(s *scene) {
				s.host(tt.setup)
				if tt.readOnly {
					s.policy.Mode = ReadOnly
				}
				out, err := s.confined(tt.script).CombinedOutput()
				if denied := err != nil && LooksDenied(string(out)); denied != tt.denied || !tt.denied && err != nil {
					s.Errorf("denied should be %t; got %v:\n%s", tt.denied, err, out)
				}
				s.host("grep -qx keep outside; " + tt.check)
			})
		})
	}
}

func TestAPolicyWithoutAWorkspaceAllowsNothing(t *testing.T) {
	policy := Policy{Mode: WorkspaceWrite}
	if argv, err := (runner{}).wrap(policy, []string{"true"}); err == nil || policy.CheckWrite("/etc/file") == nil {
		t.Errorf("a write is allowed, or the command would run as %q", argv)
	}
}

func TestTmuxServerIsOutOfReach(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "tmux")
	eachRunner(t, func(s *scene) {
		s.policy.Sockets = []string{s.root + "/ws/private"}
		s.host("mkdir ws/private; tmux -f /dev/null -L usual new -d sleep 600; tmux -f /dev/null -S ws/private/s new -d sleep 600; tmux -f /dev/null -S open new -d sleep 600")
		defer s.host("tmux -L usual kill-server; tmux -S ws/private/s kill-server; tmux -S open kill-server")
		for server, reachable := range map[string]bool{"-L usual": false, "-S private/s": false, "-S ../open": true} {
			if out, err := s.confined("tmux " + server + " list-sessions").CombinedOutput(); (err == nil) != reachable {
				s.Errorf("tmux %s: reachable should be %t; got %v: %s", server, reachable, err, out)
			}
		}
	})
}

func TestPlaceholderOutlastsAnOverlappingCommand(t *testing.T) {
	t.Parallel()
	eachRunner(t, func(s *scene) {
		finish := s.startPaused("mkdir -p .pi; echo x > .pi/x")
		if err := s.confined("true").Run(); err != nil {
			s.Error(err)
		}
		if finish() == nil {
			s.Error("the longer command could write to .pi")
		}
		s.host("[ ! -e ws/.pi ]")
	})
}

func TestAWorktreeThatIsHalfMadeAsACommandStartsIsLeftWhole(t *testing.T) {
	t.Parallel()
	eachRunner(t, func(s *scene) {
		s.host(repo + "git -C ws worktree add -q ../other; mv ws/.git/worktrees/other/{commondir,gitdir} .")
		finish := s.startPaused("")
		s.host("mv commondir gitdir ws/.git/worktrees/other")
		if err := finish(); err != nil {
			s.Error(err)
		}
		s.host("git -C other status; git -C ws worktree list | grep -q other")
	})
}

func TestExitCodeDescriptorsAndWorkdir(t *testing.T) {
	t.Parallel()
	eachRunner(t, func(s *scene) {
		extra, err := os.Create(filepath.Join(s.root, "extra"))
		if err != nil {
			s.Fatal(err)
		}
		defer extra.Close()
		cmd := s.confined("pwd >&3; echo x > outside || exit 7")
		cmd.Dir, cmd.ExtraFiles = s.root, []*os.File{extra}
		_ = cmd.Run()
		if got, _ := os.ReadFile(extra.Name()); cmd.ProcessState.ExitCode() != 7 || strings.TrimSpace(string(got)) != s.root {
			s.Errorf("exit code %d in %q, want 7 in %s", cmd.ProcessState.ExitCode(), got, s.root)
		}
	})
}
