package terminals_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
	"github.com/pi-dsh/pi-dsh/sandbox"
	"github.com/pi-dsh/pi-dsh/terminals"
)

type shellStep struct {
	command, want string // want is the end of the output
	code          int
}

func startShell(t *testing.T, dialect terminals.Dialect) *terminals.Shell {
	t.Helper()
	testenv.Need(t, string(dialect))
	dir := t.TempDir()
	shell, err := terminals.StartShell(terminals.ShellSpec{Dialect: dialect, Dir: dir, Sandbox: sandbox.New(sandbox.Policy{Workspace: dir}, nil), Mode: sandbox.FullAccess})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(shell.Close)
	return shell
}

func TestShellKeepsItsStateThroughAnything(t *testing.T) {
	t.Parallel()
	for dialect, steps := range map[terminals.Dialect][]shellStep{
		terminals.Bash: {
			{"home=$PWD; mkdir a; cd a; greet() { echo hi $1; }; alias g=greet", "", 0},
			{"g ${PWD##*/}; test -t 1 && false", "hi a\n", 1},
			{"printf 'no newline'", "no newline", 0},
			{"cat <<'X'\n\tit's $home!\nX", "\tit's $home!\n", 0},
			{"cat; read line", "", 1},
			{"read word </dev/tty", "No such device or address\n", 1},
			{"echo 'unclosed", "\n", 2},
			{"echo $((1/0))", "\n", 1},
			{"break", "", 0},
			{"printf '\\xe6\\e]0;open'", "\uFFFD", 0},
			{"printf '\\eP'", "", 0},
			{"sleep 600 & echo ok", "ok\n", 0},
			{"echo " + strings.Repeat("x", 20_000) + " | wc -c", "20001\n", 0},
			{"rmdir ../a", "", 0},
			{`[[ $PWD == "$home" ]] && g again`, "]\nhi again\n", 0},
			{"exec >/dev/null", "", 0},
		},
		terminals.PowerShell: {
			{"$n = 41; function greet($x) { \"hé $x\" }; $null = mkdir a; cd a", "", 0},
			{"greet ($n + 1)\nSplit-Path -Leaf $PWD # a comment", "hé 42\na\n", 0},
			{"sh -c 'cat; exit 3'", "", 3},
			{"throw 'broken'", "broken\n", 1},
			{"'unclosed", "\n", 1},
			{"Get-Item missing", "\n", 1},
			{"rmdir ../a", "", 0},
			{"[pscustomobject]@{n = $n} | Format-List", "n : 41\n\n", 0},
		},
	} {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			shell := startShell(t, dialect)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			for _, step := range steps {
				got, err := shell.Run(ctx, step.command, terminals.Watch{})
				if err != nil || got.Ended || got.ExitCode != step.code || !strings.HasSuffix(got.Text, step.want) || step.want == "" && got.Text != "" {
					t.Fatalf("%.80s: got %+v, %v; want %q and %d", step.command, got, err, step.want, step.code)
				}
			}
			if got, err := shell.Run(ctx, "exit 5", terminals.Watch{}); err != nil || !got.Ended || got.ExitCode != 5 || shell.Alive() {
				t.Errorf("exit gave %+v, %v", got, err)
			}
		})
	}
}

func TestCancelEndsTheShell(t *testing.T) {
	t.Parallel()
	shell := startShell(t, terminals.Bash)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	got, err := shell.Run(ctx, "echo so far; sleep 600", terminals.Watch{Progress: func(terminals.Output) { cancel() }})
	if !errors.Is(err, context.Canceled) || !got.Ended || !strings.HasPrefix(got.Text, "so far") || shell.Alive() {
		t.Errorf("got %+v, %v", got, err)
	}
}
