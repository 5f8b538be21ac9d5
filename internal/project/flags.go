package project

import (
	"fmt"
	"maps"
	"slices"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/extension"
)

// Flags are the command-line flags that extensions took.
type Flags struct {
	// Given holds their values. A bare one is nil.
	Given map[string]*string
	// Claimed names the flags that extensions registered.
	Claimed []string
}

// Flags is final once the first project has loaded.
func (l *Loader) Flags() Flags { return l.flags }

// settleFlags gives extensions the flags that they registered, and refuses those that nobody knows.
func (l *Loader) settleFlags(host *extension.Host) error {
	var registered []extension.Flag
	if host != nil {
		registered = host.Flags()
	}
	flags := Flags{Given: map[string]*string{}}
	maps.Copy(flags.Given, l.opts.UnknownFlags)
	for _, flag := range registered {
		flags.Claimed = append(flags.Claimed, flag.Name)
		if value, typed := flags.Given[flag.Name]; typed && value == nil && flag.Type == "string" {
			return api.UsageError{Err: fmt.Errorf("the flag --%s of the extension %s needs a value", flag.Name, flag.Extension)}
		}
		if value, own := l.opts.ClaimableFlags[flag.Name]; own {
			l.opts.Warn(fmt.Sprintf("the flag --%s of the extension %s replaces the built-in one", flag.Name, flag.Extension))
			if value != "" {
				flags.Given[flag.Name] = &value
			}
		}
	}
	l.flags = flags
	return l.refuseUnclaimedFlags(flags.Claimed)
}

// UnknownFlagError is a long flag that neither pi-dsh nor any extension has.
type UnknownFlagError struct{ Name string }

func (e UnknownFlagError) Error() string { return "unknown option --" + e.Name }

// refuseUnclaimedFlags is called once the extensions, if there are any, have named their flags.
func (l *Loader) refuseUnclaimedFlags(claimed []string) error {
	for _, name := range slices.Sorted(maps.Keys(l.flags.Given)) {
		if !slices.Contains(claimed, name) {
			return api.UsageError{Err: UnknownFlagError{name}}
		}
	}
	return nil
}
