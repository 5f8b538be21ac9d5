//go:build !linux

package jobs

import (
	"os"
	"time"
)

func widen(*os.File) bool { return false }

func pause(d time.Duration) { time.Sleep(d) }
