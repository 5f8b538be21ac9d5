// Package sandbox limits where commands and tools may write. Reading and the
// network stay open. Commands run under bubblewrap or, failing that, Landlock;
// with neither, a restricted mode runs nothing.
//
// A confined command is launched by a copy of the calling program, which this
// package takes over before main starts.
package sandbox

import (
	"fmt"
	"slices"
	"strings"
)

// Mode says how much may be written.
type Mode string

// The modes, from narrowest to widest.
const (
	ReadOnly       Mode = "read-only"
	WorkspaceWrite Mode = "workspace-write"
	FullAccess     Mode = "danger-full-access"
)

// Modes lists the modes from narrowest to widest.
func Modes() []Mode { return []Mode{ReadOnly, WorkspaceWrite, FullAccess} }

// ParseMode reads a mode's name.
func ParseMode(name string) (Mode, error) {
	mode := Mode(strings.ToLower(strings.TrimSpace(name)))
	if !slices.Contains(Modes(), mode) {
		return "", fmt.Errorf("unknown sandbox mode %q; use %s, %s or %s", name, ReadOnly, WorkspaceWrite, FullAccess)
	}
	return mode, nil
}

// Wider reports whether m allows more than other.
func (m Mode) Wider(other Mode) bool {
	return slices.Index(Modes(), m) > slices.Index(Modes(), other)
}
