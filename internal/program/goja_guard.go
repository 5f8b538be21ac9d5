package program

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/dop251/goja"
)

// syncTimeoutCode is the Code of a failure for passing [Limits.SyncTimeout].
const syncTimeoutCode = "SYNC_TIMEOUT"

const (
	guardInterval = 5 * time.Millisecond
	// liveBytes leaves the collector and the runtime room within heapBytes.
	liveBytes = heapBytes * 3 / 4
	// interruptWait is how long a built-in, which cannot be interrupted, gets to return.
	interruptWait = 250 * time.Millisecond
)

// guard watches the VM's memory and time while it computes, and sleeps while it waits.
type guard struct {
	vm     *goja.Runtime
	limit  time.Duration
	giveUp func(report)
	since  atomic.Pointer[time.Time] // nil while the VM waits
	timer  *time.Timer
}

func startGuard(vm *goja.Runtime, s settings, giveUp func(report)) *guard {
	debug.SetMemoryLimit(heapBytes - 48<<20)
	g := &guard{vm: vm, limit: milliseconds(s.SyncMs), giveUp: giveUp, timer: time.NewTimer(guardInterval)}
	go g.watch()
	go func() {
		_, _ = os.NewFile(lifelineFD, "lifeline").Read(make([]byte, 1))
		g.stop(Failure{Kind: Timeout})
	}()
	return g
}

func (g *guard) begin() {
	g.since.Store(new(time.Now()))
	g.timer.Reset(guardInterval)
}

func (g *guard) end() { g.since.Store(nil) }

func (g *guard) watch() {
	for range g.timer.C {
		if overCap(liveBytes, processBytes) {
			g.stop(*failf(WorkerExit, "out of memory: the limit is %d MiB", heapBytes>>20))
		}
		since := g.since.Load()
		if since == nil {
			continue
		}
		if g.limit > 0 && time.Since(*since) > g.limit {
			failure := failf(Timeout, "the script computed for %d ms without waiting for anything", g.limit.Milliseconds())
			failure.Code = syncTimeoutCode
			g.stop(*failure)
		}
		g.timer.Reset(guardInterval)
	}
}

// overCap compares what survived the last collection, and, for one huge
// allocation that no collection has seen yet, all objects.
func overCap(live, all uint64) bool {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() > live || samples[1].Value.Uint64() > all
}

// stop ends the process. An interrupted VM does that itself, with a stack trace.
func (g *guard) stop(why Failure) {
	g.vm.Interrupt(why)
	for start := time.Now(); g.since.Load() != nil && time.Since(start) < interruptWait && !overCap(processBytes, processBytes); {
		time.Sleep(guardInterval)
	}
	g.giveUp(report{Failure: why})
}
