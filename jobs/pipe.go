package jobs

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// lastWords is how long output may trail a command's exit, as it does when
	// the command wrote through `>(tee log)`.
	lastWords = 150 * time.Millisecond
	// floodPause lets a wide pipe fill a little.
	floodPause = 100 * time.Microsecond
	// maxPipeBytes is the most that a pipe can hold.
	maxPipeBytes = 1 << 20
)

type chunk [64 << 10]byte

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// copyUntil copies from a pipe until it ends, shortly after exit is closed, or
// as soon as stop is. It reports whether the pipe is still open. Errors of out
// are ignored, since the writer at the other end must never block.
func copyUntil(out io.Writer, pipe *os.File, exit, stop <-chan struct{}) (open bool) {
	finished := make(chan struct{})
	var interrupter sync.WaitGroup
	interrupter.Go(func() {
		select {
		case <-exit:
			_ = pipe.SetReadDeadline(time.Now().Add(lastWords))
		case <-stop:
			_ = pipe.SetReadDeadline(time.Now())
		case <-finished:
		}
	})
	buffer := chunks.Get().(*chunk)
	defer chunks.Put(buffer)
	var err error
	wide := sync.OnceValue(func() bool { return widen(pipe) })
	for total := 0; err == nil; {
		var n int
		if n, err = pipe.Read(buffer[:]); n > 0 {
			_, _ = out.Write(buffer[:n])
		}
		// In a flood, waking for each small write costs the writer more than the copy does.
		if total += n; total > maxPipeBytes && n < len(buffer) && wide() {
			time.Sleep(floodPause)
		}
	}
	close(finished)
	interrupter.Wait()
	_ = pipe.SetReadDeadline(time.Time{})
	return errors.Is(err, os.ErrDeadlineExceeded) && drain(out, pipe, buffer[:])
}

// drain copies what the pipe holds now. A deadline alone would lose output on a
// busy machine, where it can pass before the reader gets to run.
func drain(out io.Writer, pipe *os.File, buffer []byte) (open bool) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return false
	}
	for total := 0; total <= maxPipeBytes; {
		n := 0
		if raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), buffer) }) != nil || n <= 0 {
			return errors.Is(err, syscall.EAGAIN)
		}
		_, _ = out.Write(buffer[:n])
		total += n
	}
	return true
}
