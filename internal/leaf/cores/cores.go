// Package cores spreads work on a long list over the processor's cores.
package cores

import (
	"runtime"
	"slices"
	"sync"
)

// Share calls work with consecutive parts of items, all at once, and waits. Only the last part is shorter than least.
func Share[T any](items []T, least int, work func(part []T)) {
	if len(items) <= least {
		work(items)
		return
	}
	var workers sync.WaitGroup
	for part := range slices.Chunk(items, max(least, len(items)/runtime.GOMAXPROCS(0)+1)) {
		workers.Go(func() { work(part) })
	}
	workers.Wait()
}
