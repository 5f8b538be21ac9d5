package program

import (
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/dop251/goja"
)

// timers gives goja setTimeout and its kin.
type timers struct {
	queue  []*timer // by time, then by order of creation
	lastID int64
}

type timer struct {
	id       int64
	at       time.Time
	delay    time.Duration
	repeats  bool
	callback goja.Callable
	args     []goja.Value
}

func (t *timers) install(vm *goja.Runtime) error {
	set := func(repeats bool) func(goja.FunctionCall) goja.Value {
		return func(call goja.FunctionCall) goja.Value {
			callback, ok := goja.AssertFunction(call.Argument(0))
			if !ok {
				panic(vm.NewTypeError("a timer's callback must be a function"))
			}
			delay := milliseconds(min(max(call.Argument(1).ToInteger(), 1), 1<<31))
			args := slices.Clone(call.Arguments[min(len(call.Arguments), 2):])
			return vm.ToValue(t.add(callback, delay, repeats, args))
		}
	}
	_, err := vm.RunScript("guest", "globalThis.queueMicrotask = (job) => void Promise.resolve().then(() => job())")
	return errors.Join(err,
		vm.Set("setTimeout", set(false)), vm.Set("setInterval", set(true)),
		vm.Set("clearTimeout", t.clear), vm.Set("clearInterval", t.clear))
}

func (t *timers) add(callback goja.Callable, delay time.Duration, repeats bool, args []goja.Value) int64 {
	t.lastID++
	t.schedule(&timer{id: t.lastID, delay: delay, repeats: repeats, callback: callback, args: args})
	return t.lastID
}

func (t *timers) schedule(next *timer) {
	next.at = time.Now().Add(next.delay)
	place := sort.Search(len(t.queue), func(i int) bool { return t.queue[i].at.After(next.at) })
	t.queue = slices.Insert(t.queue, place, next)
}

func (t *timers) clear(id int64) {
	t.queue = slices.DeleteFunc(t.queue, func(queued *timer) bool { return queued.id == id })
}

func (t *timers) empty() bool { return len(t.queue) == 0 }

// due delivers when the first timer should fire, and never if there is none.
func (t *timers) due() <-chan time.Time {
	if t.empty() {
		return nil
	}
	return time.After(time.Until(t.queue[0].at))
}

func (t *timers) fire() error {
	first := t.queue[0]
	t.queue[0], t.queue = nil, t.queue[1:]
	if first.repeats {
		t.schedule(first)
	}
	_, err := first.callback(goja.Undefined(), first.args...)
	return err
}
