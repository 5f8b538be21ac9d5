//go:build !linux

package extension

import "syscall"

// boundToParent has nothing to offer here; Node exits when its pipes close.
func boundToParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
