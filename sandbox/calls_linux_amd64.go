package sandbox

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

func openFlagsArg(number uint32) (arg int, opens bool) {
	if number == unix.SYS_OPEN {
		return 1, true
	}
	return 2, number == unix.SYS_OPENAT
}

// olderHandlers covers the calls without a folder argument, which newer architectures lack.
func olderHandlers(byName func(follow bool) func(*call) error) map[uint32]func(*call) error {
	return map[uint32]func(*call) error{
		unix.SYS_OPEN:      func(c *call) error { return c.open(cwd, 0, c.number32(1), 2) },
		unix.SYS_CREAT:     func(c *call) error { return c.open(cwd, 0, unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, 1) },
		unix.SYS_MKDIR:     func(c *call) error { return c.mkdir(cwd, 0, 1) },
		unix.SYS_MKNOD:     func(c *call) error { return c.mknod(cwd, 0, 1) },
		unix.SYS_UNLINK:    func(c *call) error { return c.unlink(cwd, 0, 0) },
		unix.SYS_RMDIR:     func(c *call) error { return c.unlink(cwd, 0, unix.AT_REMOVEDIR) },
		unix.SYS_SYMLINK:   func(c *call) error { return c.symlink(cwd, 1) },
		unix.SYS_LINK:      func(c *call) error { return c.link(cwd, 0, cwd, 1, false) },
		unix.SYS_RENAME:    func(c *call) error { return c.rename(cwd, 0, cwd, 1, 0) },
		unix.SYS_FUTIMESAT: func(c *call) error { return c.touch(c.path(0, c.text(1)), true) },
		unix.SYS_CHMOD:     byName(true),
		unix.SYS_CHOWN:     byName(true),
		unix.SYS_LCHOWN:    byName(false),
		unix.SYS_UTIME:     byName(true),
		unix.SYS_UTIMES:    byName(true),
	}
}
