package program

import "time"

const progressInterval = 100 * time.Millisecond

// Throttle lets a program that changes thousands of times a second be shown
// live. After changed, show is called soon, but never twice in quick
// succession, and never once stop has returned.
func Throttle(show func()) (changed, stop func()) {
	dirty, quit, done := make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-dirty:
				show()
			case <-quit:
				return
			}
			if within(progressInterval, quit) {
				return
			}
		}
	}()
	changed = func() {
		select {
		case dirty <- struct{}{}:
		default:
		}
	}
	return changed, func() { close(quit); <-done }
}
