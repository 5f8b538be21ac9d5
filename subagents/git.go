package subagents

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/leaf/text"
)

// gitTimeout leaves room to check out a very large repository.
const gitTimeout = 10 * time.Minute

func git(ctx context.Context, dir string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	cmd := proc.Git(ctx, dir, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	for args[0] == "-c" {
		args = args[2:]
	}
	if err := runGit(cmd, args[0]); err != nil {
		return "", fmt.Errorf("git %s: %s", args[0], cmp.Or(text.Clip(text.OneLine(stderr.String()), 500), err.Error()))
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}

// runGit has only the commands that may write for minutes end with this program, since that costs a second process.
func runGit(cmd *exec.Cmd, verb string) error {
	if verb != "read-tree" && verb != "clone" {
		p, err := proc.Start(cmd)
		if err != nil {
			return err
		}
		return p.Wait()
	}
	p, untie, err := proc.StartTied(cmd, time.Second)
	if err != nil {
		return err
	}
	defer untie()
	return p.Wait()
}

// slug makes a label safe in a branch's and a file's name.
func slug(label string) string {
	words := strings.FieldsFunc(strings.ToLower(label), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	return cmp.Or(strings.TrimRight(text.Head(strings.Join(words, "-"), 40), "-"), "task")
}
