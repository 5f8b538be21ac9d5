package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

func openFlagsArg(number uint32) (arg int, opens bool) { return 2, number == unix.SYS_OPENAT }

func olderHandlers(func(follow bool) func(*call) error) map[uint32]func(*call) error { return nil }
