package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"
)

const keyCommandTimeout = 10 * time.Second

// ResolveValue reads a setting that may hold a secret: a literal, a text with $VARIABLES, or a
// !command. Its errors complete a sentence about the setting, and quote neither the command nor its output.
func ResolveValue(ctx context.Context, setting string) (string, error) {
	return Environment(nil).resolve(ctx, setting)
}

// Environment holds variables that lie over the process's own.
type Environment map[string]string

// Get returns a variable, without the space around it.
func (e Environment) Get(name string) string {
	return strings.TrimSpace(cmp.Or(e[name], os.Getenv(name)))
}

func (e Environment) resolve(ctx context.Context, setting string) (string, error) {
	script, isCommand := strings.CutPrefix(setting, "!")
	if !isCommand {
		return e.interpolate(setting)
	}
	ctx, cancel := context.WithTimeout(ctx, keyCommandTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, "/bin/sh", "-c", script)
	// Killing only the shell would leave what it started, such as a hung call to a secret manager.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = 100 * time.Millisecond
	output, err := command.Output()
	value := strings.TrimSpace(string(output))
	switch {
	case ctx.Err() != nil:
		return "", fmt.Errorf("comes from a command that did not finish: %w", ctx.Err())
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", fmt.Errorf("comes from a command that failed: %w", err)
	case value == "":
		return "", errors.New("comes from a command that printed nothing")
	}
	return value, nil
}

var variablePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$(?:[$!]|[A-Za-z_]\w*|\{[A-Za-z_]\w*\})`)
})

func (e Environment) interpolate(setting string) (value string, err error) {
	if !strings.Contains(setting, "$") {
		return strings.TrimSpace(setting), nil
	}
	value = variablePattern().ReplaceAllStringFunc(setting, func(reference string) string {
		name := strings.Trim(reference[1:], "{}")
		if name == "$" || name == "!" {
			return name
		}
		found := e.Get(name)
		if found == "" {
			err = fmt.Errorf("needs the environment variable %s, which is not set", name)
		}
		return found
	})
	return strings.TrimSpace(value), err
}
