//go:build !linux

package jobs

import "os"

func widen(*os.File) bool { return false }
