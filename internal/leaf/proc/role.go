package proc

import (
	"fmt"
	"os"
)

// Role is a task for which the program runs a second copy of itself.
type Role string

// Argv returns the command line that starts a copy of this program in the role.
func (r Role) Argv(args ...string) ([]string, error) {
	self, err := Self()
	if err != nil {
		return nil, fmt.Errorf("this program's file was replaced or removed, and no copy can be made: %w", err)
	}
	return append([]string{self, r.Flag()}, args...), nil
}

// Play runs main and exits if this process was started in the role. Called from
// an init function, it serves any program that links the package, tests included.
func (r Role) Play(main func(args []string) int) {
	if len(os.Args) > 1 && os.Args[1] == r.Flag() {
		os.Exit(main(os.Args[2:]))
	}
}

// Flag is the first argument of a copy that plays the role.
func (r Role) Flag() string { return "--pi-dsh-role=" + string(r) }
