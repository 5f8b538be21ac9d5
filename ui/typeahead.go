package ui

import "time"

// longestHold bounds how long keys wait for what they are meant for.
const longestHold = time.Second

// typeahead keeps input for the moment that the next dialog or the newest suggestions take
// to arrive, so that fast typing has the same effect as slow typing.
type typeahead struct {
	timer *time.Timer // nil unless input is being held
	held  []func()
}

func (m *model) holdInput() {
	a := &m.typeahead
	if a.timer != nil {
		return
	}
	var timer *time.Timer
	timer = m.After(longestHold, func() {
		if a.timer == timer {
			m.releaseInput()
		}
	})
	a.timer = timer
}

// takeInput handles a key or a paste now, or when input is released.
func (m *model) takeInput(handle func()) {
	if a := &m.typeahead; a.timer != nil {
		a.held = append(a.held, handle)
	} else {
		handle()
	}
}

func (m *model) releaseInput() {
	a := &m.typeahead
	if a.timer == nil {
		return
	}
	a.timer.Stop()
	a.timer = nil
	// A key may start another hold, and the rest then wait again.
	for len(a.held) > 0 && a.timer == nil {
		handle := a.held[0]
		a.held = a.held[1:]
		handle()
		m.suggest()
	}
}
