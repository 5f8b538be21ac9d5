package program

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/dop251/goja"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
)

// jsRole runs the js backend. goja has no memory limit, so it gets a process of its own.
const jsRole proc.Role = "js"

const (
	maxCallDepth = 10_000
	// nativeStackBytes bounds recursion inside built-ins, which maxCallDepth does not see.
	nativeStackBytes = 128 << 20
)

func init() {
	jsRole.Play(func([]string) int {
		// During init this goroutine is tied to its thread, which makes every wake-up slow.
		ended := make(chan error)
		go func() { ended <- serveJS() }()
		fmt.Fprintln(os.Stderr, <-ended)
		return 1
	})
}

// jsRunner is the child's side of the js backend. One goroutine runs the VM.
type jsRunner struct {
	settings settings
	vm       *goja.Runtime
	guest    *goja.Object
	timers   timers
	guard    *guard
}

// serveJS runs programs until the process is killed, or one breaks the VM.
func serveJS() error {
	debug.SetTraceback("none")
	debug.SetMaxStack(nativeStackBytes)
	r := &jsRunner{vm: goja.New()}
	if err := json.Unmarshal([]byte(os.Getenv(settingsEnv)), &r.settings); err != nil {
		return fmt.Errorf("this role is for pi-dsh's own use: %w", err)
	}
	r.vm.SetMaxCallStackSize(maxCallDepth)
	if err := r.createGuest(); err != nil {
		return err
	}
	r.guard = startGuard(r.vm, r.settings, r.giveUp)

	messages := make(chan string)
	go func() {
		for input := bufio.NewReader(os.NewFile(inputFD, "input")); ; {
			line, err := input.ReadString('\n')
			if err != nil {
				return // the guard sees the host go
			}
			messages <- line
		}
	}()
	parse, _ := goja.AssertFunction(r.vm.Get("JSON").ToObject(r.vm).Get("parse"))
	for {
		select {
		case line := <-messages:
			r.enter(func() error {
				m, err := parse(nil, r.vm.ToValue(line))
				if err == nil {
					_, err = r.tell("receive", m)
				}
				return err
			})
		case <-r.timers.due():
			r.enter(r.timers.fire)
		}
	}
}

func (r *jsRunner) createGuest() error {
	factory, err := r.vm.RunScript("guest", "(() => {"+valuesSource+guestSource+"return createGuest})()")
	if err != nil {
		return err
	}
	create, _ := goja.AssertFunction(factory)
	guest, err := create(nil, r.vm.ToValue(map[string]any{
		"send":  r.send,
		"print": func(line string) { _, _ = os.Stdout.WriteString(line + "\n") },
	}))
	if err != nil {
		return err
	}
	r.guest = guest.ToObject(r.vm)
	r.vm.SetPromiseRejectionTracker(func(p *goja.Promise, operation goja.PromiseRejectionOperation) {
		method := "rejected"
		if operation == goja.PromiseRejectionHandle {
			method = "handled"
		}
		if _, err := r.tell(method, r.vm.ToValue(p), p.Result()); err != nil {
			panic(err) // goja's way to throw from Go
		}
	})
	return errors.Join(r.timers.install(r.vm), installGlobals(r.vm), mendBuiltIns(r.vm))
}

func (r *jsRunner) tell(method string, args ...goja.Value) (goja.Value, error) {
	fn, _ := goja.AssertFunction(r.guest.Get(method))
	return fn(nil, args...)
}

// enter runs JavaScript until it next waits, and ends a program that nothing can wake.
func (r *jsRunner) enter(run func() error) {
	r.guard.begin()
	defer r.guard.end()
	err := run()
	if thrown, ok := errors.AsType[*goja.Exception](err); ok {
		_, err = r.tell("fail", thrown.Value())
	}
	if err == nil && r.timers.empty() {
		var waits goja.Value
		if waits, err = r.tell("awaitsHost"); err == nil && !waits.ToBoolean() {
			_, err = r.tell("idle")
		}
	}
	if err != nil {
		r.giveUp(uncatchable(err))
	}
}

// uncatchable describes what unwound the VM past every catch.
func uncatchable(err error) report {
	if interrupted, ok := errors.AsType[*goja.InterruptedError](err); ok {
		return report{Failure: interrupted.Value().(Failure), Stack: stackText(interrupted.Stack())}
	}
	if overflow, ok := errors.AsType[*goja.StackOverflowError](err); ok {
		return report{Failure: *failf(Exception, "RangeError: Maximum call stack size exceeded"), Stack: stackText(overflow.Stack())}
	}
	return report{Failure: *failf(Exception, "%v", err)}
}

func stackText(frames []goja.StackFrame) (text string) {
	for _, frame := range frames[:min(len(frames), 10)] {
		if at := frame.Position(); at.Filename == "<eval>" {
			text += at.String() + " "
		}
	}
	return text
}

func (r *jsRunner) send(encoded string) {
	for len(encoded) > r.settings.ChunkBytes {
		r.writeFrame(flagMore, encoded[:r.settings.ChunkBytes])
		encoded = encoded[r.settings.ChunkBytes:]
	}
	r.writeFrame(flagLast, encoded)
}

func (r *jsRunner) writeFrame(flag rune, piece string) {
	_, _ = os.Stdout.WriteString(r.settings.Marker + string(flag) + piece + "\n") // a closed stdout ends the process
}

// giveUp reports a failure that the VM cannot go on from. Any goroutine may call it.
func (r *jsRunner) giveUp(why report) {
	encoded, _ := json.Marshal(message{Type: typeDone, Broken: true, Failure: &why}) // plain fields always encode
	r.writeFrame(flagSole, string(encoded))
	os.Exit(1)
}

func milliseconds(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
