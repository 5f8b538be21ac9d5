package main

import (
	"os"
	"runtime"
	"runtime/debug"
)

// Go first collects garbage at 4 MB, which a start just reaches, and that collection
// costs a tenth of a short run. So the first one waits for 8 MB, and the rest are as usual.
func init() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(200)
	// The object holds a pointer so that it shares its memory with no other.
	runtime.AddCleanup(new(*byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
