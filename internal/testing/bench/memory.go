package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// memoryWatch adds up the peak resident memory of a program and its helper
// processes, from /proc. The figure from wait4 will not do: it leaves helpers
// out, and starts at the size of the parent. The zero value is ready.
type memoryWatch struct {
	done  chan struct{}
	total chan int
}

// start must be called while the program runs no command, so that only its own processes count.
func (w *memoryWatch) start(root int) {
	if w.done != nil {
		return
	}
	w.done, w.total = make(chan struct{}), make(chan int)
	peaks := map[int]int{}
	for _, pid := range processTree(root) {
		peaks[pid] = peakOf(pid)
	}
	go func() {
		ticks := time.NewTicker(2 * time.Millisecond)
		defer ticks.Stop()
		for {
			total := 0
			for pid, known := range peaks {
				peaks[pid] = max(known, peakOf(pid))
				total += peaks[pid]
			}
			select {
			case <-ticks.C:
			case <-w.done:
				w.total <- total
				return
			}
		}
	}()
}

// stop returns the bytes, or zero where there is no /proc.
func (w *memoryWatch) stop() int {
	if w.done == nil {
		return 0
	}
	close(w.done)
	return <-w.total
}

func processTree(pid int) []int {
	tree := []int{pid}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid)) // the pattern is well formed
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread may have ended
		for field := range strings.FieldsSeq(string(children)) {
			if child, err := strconv.Atoi(field); err == nil {
				tree = append(tree, processTree(child)...)
			}
		}
	}
	return tree
}

// peakOf is zero for a process that has ended.
func peakOf(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int
	_, _ = fmt.Sscan(rest, &kilobytes)
	return kilobytes << 10
}
