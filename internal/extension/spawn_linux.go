package extension

import "syscall"

// boundToParent ends even a Node that is spinning, and so never sees its pipes close, when pi-dsh is killed.
func boundToParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
