package program

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
	"github.com/pi-dsh/pi-dsh/sandbox"
)

// serveTestTools answers echo with its arguments, fail with an error, and hang never.
func serveTestTools(ctx context.Context, name string, args json.RawMessage) func() (any, error) {
	return func() (any, error) {
		switch name {
		case "echo":
			return args, nil
		case "hang":
			<-ctx.Done()
		}
		return nil, errors.New("no luck")
	}
}

func request(t testing.TB, backend Backend, code string) Request {
	t.Helper()
	switch backend {
	case Node, Mossbed:
		testenv.Need(t, "node")
	case Python:
		testenv.Need(t, "python3")
	case JS:
	}
	dir := t.TempDir()
	return Request{
		Backend: backend, Code: code, Dir: dir, Call: serveTestTools,
		Sandbox: sandbox.New(sandbox.Policy{Workspace: dir}, nil), Mode: sandbox.FullAccess,
		Limits: Limits{Timeout: 2 * time.Minute, Grace: 200 * time.Millisecond, OutputBytes: 1 << 20, PendingCalls: 20, PendingBytes: 1 << 20, ParallelCalls: 10},
	}
}

func eachBackend(t *testing.T, test func(*testing.T, Backend), backends ...Backend) {
	t.Helper()
	t.Parallel()
	if backends == nil {
		backends = []Backend{JS, Node, Python}
	}
	for _, backend := range backends {
		t.Run(string(backend), func(t *testing.T) { t.Parallel(); test(t, backend) })
	}
}

func inLanguage(backend Backend, js, python string) string {
	if backend == Python {
		return python
	}
	return js
}

// promise is what one program must do, whatever runs it.
type promise struct {
	name, js, python string
	only             []Backend
	value, logs      string
	kind             Kind
	says             string
	line             int // zero if it is not checked
}

func (p promise) check(t *testing.T, got Outcome) {
	t.Helper()
	if string(got.Value) != p.value || !strings.HasPrefix(got.Logs, p.logs) || p.kind != OutputLimit && got.Logs != p.logs {
		t.Errorf("value %.200s, logs %.200q; want %.200s, %.200q", got.Value, got.Logs, p.value, p.logs)
	}
	f := got.Failure
	if f == nil {
		f = &Failure{}
	}
	if f.Kind != p.kind || !strings.Contains(f.Message, p.says) || p.line != 0 && f.Line != p.line {
		t.Errorf("failure %+v, stderr %q; want %q at line %d saying %q", *f, got.Stderr, p.kind, p.line, p.says)
	}
}

func promises() []promise {
	javaScript, processes := []Backend{JS, Node}, []Backend{Node, Python}
	return []promise{
		{
			name: "logs, a call and a value", value: `{"n":3,"s":"é😀<"}`, logs: "a 1\nb\n",
			js:     "console.log('a', 1); console.error('b'); const n: number = 3\nreturn await tools.echo({n, s: 'é😀<', gone: undefined})",
			python: "import sys\nprint('a', 1); print('b', file=sys.stderr)\nresult = tools.echo({'n': 3, 's': 'é😀<'})",
		},
		{name: "no value", js: "return null", python: "result = None"},
		{name: "BOM and CRLF", js: "\ufeffconst a = 1\r\n\r\nthrow new Error('x')\r\n", python: "\ufeffa = 1\r\n\r\nraise ValueError('x')\r\n", kind: Exception, line: 3},
		{
			name: "a message of many frames", value: "true",
			js:     "const s = 'é😀\\n'.repeat(50000); return (await tools.echo({s})).s === s",
			python: "s = 'é😀\\n' * 50000\nresult = tools.echo(s=s)['s'] == s",
		},
		{
			name: "a failed call can be caught", value: `"no luck"`,
			js:     "try { await tools.fail() } catch (e) { return e.message }",
			python: "try:\n  tools.fail()\nexcept Exception as e:\n  result = str(e)",
		},
		{
			name: "a failed call names its line", kind: Exception, says: "no luck", line: 3, logs: "so far\n",
			js: "console.log('so far')\n\nawait tools.fail({})", python: "print('so far')\n\ntools.fail({})",
		},
		{
			name: "a throw after types names its line", kind: Exception, says: "Error: boom", line: 5,
			js:     "interface A {\n a: string }\ntype B = A\nfunction f(b?: B) {\n throw new Error('boom') }\nf()",
			python: "\n\n\ndef f():\n  raise ValueError('boom')\nf()",
		},
		{name: "a syntax error", js: "1\nconst = 2", python: "1\ndef = 2", kind: Exception, says: "SyntaxError", line: 2},
		{name: "a function is not JSON", js: "return {a: [() => 1]}", python: "result = {'a': [len]}", kind: InvalidOutput, says: "[0]"},
		{name: "NaN is not JSON", js: "return NaN", python: "result = float('nan')", kind: InvalidOutput},
		{name: "a set is not JSON", js: "return new Set([1])", python: "result = {1}", kind: InvalidOutput, says: "instance of"},
		{name: "a cycle is not JSON", js: "const a = []; a.push(a); return a", python: "result = []; result.append(result)", kind: InvalidOutput, says: "cycle"},
		{name: "arguments must be JSON", js: "await tools.echo({a: NaN})", python: "tools.echo({'a': b''})", kind: Exception, says: "not JSON", line: 1},
		{name: "too many logs", js: "for (;;) console.log('x'.repeat(999))", python: "while True: print('x' * 999)", kind: OutputLimit, logs: "xxx"},
		{name: "too large a value", js: "return 'x'.repeat(2e6)", python: "result = 'x' * 2000000", kind: OutputLimit},
		{name: "logs and value count together", js: "console.log('x'.repeat(6e5)); return 'x'.repeat(6e5)", python: "result = 'x' * 600000; print(result)", kind: OutputLimit},
		{name: "too large arguments", js: "await tools.echo({s: 'x'.repeat(2e6)})", python: "tools.echo(s='x' * 2000000)", kind: Protocol, says: "ptcMaxMessageBytes"},
		{
			name: "too many pending calls", kind: Protocol, says: "more than 20",
			js:     "await Promise.all(Array.from({length: 21}, () => tools.hang()))",
			python: "from concurrent.futures import ThreadPoolExecutor as P\nlist(P(21).map(tools.hang, [{}] * 21))",
		},
		{
			name: "deep recursion", kind: Exception, line: 2, logs: "down\n",
			js: "console.log('down')\nconst f = () => f() + 1\nf()", python: "print('down')\ndef f(): return f() + 1\nf()",
		},
		{
			name: "a memory bomb", kind: WorkerExit, says: "out of memory", logs: "up\n",
			js:     "console.log('up'); const a = [], s = 'x'.repeat(1e7)\nfor (;;) a.push((s + a.length).toLowerCase())",
			python: "print('up'); a = []\nwhile True: a.append([1] * 1000000)",
		},
		{name: "deep recursion in a comparison", only: javaScript, js: "const f = () => f() + 1; [1, 2].sort(f)", kind: Exception, says: "call stack"},
		{name: "a bomb of buffers", only: javaScript, js: "const a = []\nfor (;;) a.push(new Uint8Array(2e7).fill(1))", kind: WorkerExit, says: "out of memory"},
		{name: "a promise that never settles", only: javaScript, js: "console.log('a'); await tools.echo(); await new Promise(() => {})", kind: Exception, says: "never settle", logs: "a\n"},
		{name: "an overlooked rejection", only: javaScript, js: "\nvoid (async () => { throw new Error('lost') })()\nreturn 1", kind: Exception, says: "lost", line: 2},
		{
			name: "a rejection handled late", only: javaScript, value: "1",
			js: "const p = tools.fail(); await new Promise(r => setTimeout(r, 50)); try { await p } catch { return 1 }",
		},
		{name: "a throw in a timer", only: javaScript, js: "await new Promise(() => setTimeout(() => {\nthrow new Error('late') }))", kind: Exception, says: "late", line: 2},
		{
			name: "timers", only: javaScript, value: `["job","a","b",1,2]`,
			js: `const seen = []; clearTimeout(setTimeout(() => seen.push('never')))
				await new Promise(r => { setTimeout(x => seen.push(x), 1, 'a'); setTimeout(() => r(seen.push('b')), 1); queueMicrotask(() => seen.push('job')) })
				await new Promise(r => { let n = 0; const id = setInterval(() => { seen.push(++n); if (n == 2) r(clearInterval(id)) }, 1) })
				return seen`,
		},
		{
			name: "work that was not awaited", value: `[{"n":1}]`,
			js:     "const out = []; [1].forEach(async (n) => { await new Promise(r => setTimeout(r, 20)); out.push(await tools.echo({n})) }); return out",
			python: "import time, concurrent.futures as f\nresult = []\npool = f.ThreadPoolExecutor()\npool.submit(lambda: time.sleep(.02) or result.append(tools.echo(n=1)))",
		},
		{
			name: "a race leaves other timers their time", only: javaScript, value: "[true]",
			js: "const start = Date.now(), out = []; setTimeout(() => out.push(Date.now() - start > 90), 100); await Promise.race([1]); return out",
		},
		{
			name: "a failure that was not awaited", kind: Exception, says: "no luck", line: 2,
			js:     "async function main() { await tools.echo()\nawait tools.fail() }\nmain()",
			python: "import threading\nthreading.Thread(target=lambda: tools.fail()).start()",
		},
		{name: "I/O that was not awaited", only: []Backend{Node}, js: "require('child_process').exec('echo a', (_, out) => { console.log(out); process.exitCode = 3 })", logs: "a\n\n", kind: Exception, says: "exitCode to 3"},
		{
			name: "a subprocess that was not waited for", only: []Backend{Python}, logs: "The subprocess ['sleep', '600'] still ran as the program ended, and was stopped; wait() for it if its work is needed.\n",
			python: "import subprocess\nsubprocess.Popen(['sleep', '600'])",
		},
		{name: "a script is the main one", only: processes, js: "if (require.main === module) return 1", python: "if __name__ == '__main__': result = 1", value: "1"},
		{
			name: "unittest finds the program's tests", only: []Backend{Python}, kind: WorkerExit, says: "exit status 1",
			python: "import io, unittest\nclass T(unittest.TestCase):\n  def test(self): self.fail()\nunittest.main(testRunner=unittest.TextTestRunner(io.StringIO()))",
		},
		{
			name: "a process pool has the program's functions, but no tools", only: []Backend{Python}, kind: Exception, says: "use threads",
			python: "import multiprocessing as m\ndef f(): tools.echo()\nwith m.get_context('fork').Pool(1) as p: p.apply(f)",
		},
		{name: "an exit handler", only: processes, js: "process.on('exit', () => console.log('bye'))", python: "import atexit\natexit.register(print, 'bye')", logs: "bye\n"},
		{name: "an exit handler that fails", only: []Backend{Node}, js: "process.on('exit', () => { process.exitCode = 2 })", kind: Exception, says: "exitCode to 2"},
		{name: "an exit handler that exits", only: []Backend{Node}, js: "process.on('exit', () => process.exit(0)); return 1", value: "1"},
		{name: "an exit handler that exits with a code", only: []Backend{Node}, js: "process.on('exit', () => process.exit(2))", kind: Exception, says: "exitCode to 2"},
		{name: "a beforeExit handler's work", only: []Backend{Node}, js: "let n = 0; process.on('beforeExit', () => n < 2 && setTimeout(() => console.log(++n)))", logs: "1\n2\n"},
		{name: "a subprocess that was told to end", only: []Backend{Python}, python: "import subprocess\nsubprocess.Popen(['sleep', '600']).terminate()"},
		{name: "async generators", only: javaScript, js: "async function* g() { yield 1; yield 2 }\nlet n = 0; for await (const x of g()) n += x; return n", value: "3"},
		{name: "objects are logged whole", only: javaScript, js: "console.log('%s:', 'x', {m: new Map([[1, 2]])}, new Error('e'))", logs: "x: {\"m\":[[1,2]]} Error: e\n"},
		{name: "js points to node for modules", only: []Backend{JS}, js: "require('fs')", kind: Exception, says: `backend "node"`, line: 1},
		{name: "js points to node for a locale's format", only: []Backend{JS}, js: "\nreturn new Date().toLocaleDateString('en-CA')", kind: Exception, says: "backend node", line: 2},
		{name: "js points to node for imports", only: []Backend{JS}, js: "await import('fs')", kind: Exception, says: `backend "node"`},
		{name: "node has modules and no environment", only: []Backend{Node}, js: "return [typeof require('fs').open, typeof (await import('node:os')).cpus, Object.keys(process.env)]", value: `["function","function",[]]`},
		{
			name: "a crash", only: processes, kind: WorkerExit, says: "exit status 7", logs: "bye\n",
			js: "console.log('bye'); process.exit(7)", python: "import sys\nprint('bye'); sys.exit(7)",
		},
		{
			name: "an exit that drops a queued call", only: []Backend{Node}, kind: WorkerExit, says: "let it return instead",
			js: "await tools.echo(); Promise.resolve().then(() => tools.echo()); process.exit(0)",
		},
		{name: "an exit that drops a write", only: []Backend{Node}, kind: WorkerExit, says: "let it return instead", js: "require('fs').createWriteStream('/dev/null').end('a'); process.exit(0)"},
		{name: "an exit that drops I/O", only: []Backend{Node}, kind: WorkerExit, says: "let it return instead", js: "require('fs/promises').writeFile('/dev/null', 'a'); await null; process.exit(0)"},
		{name: "an exit that drops an error", only: []Backend{Node}, kind: WorkerExit, says: "let it return instead", js: "(async () => { throw new Error('x') })(); process.exit(0)"},
		{name: "an exit after an error that was caught", only: []Backend{Node}, js: "try { await (async () => { throw new Error('x') })() } catch {}; process.exit(0)"},
		{name: "an exit that drops a call", only: []Backend{Node}, kind: WorkerExit, says: "let it return instead", js: "tools.echo(); process.exit(0)"},
		{name: "an exit that drops a command", only: []Backend{Node}, kind: WorkerExit, says: "let it return instead", js: "require('child_process').exec('sleep 9'); await tools.echo(); process.exit(0)"},
		{name: "an early exit", only: processes, logs: "none\n", js: "console.log('none'); process.exit(); console.log('more')", python: "import sys\nprint('none'); sys.exit(0); print('more')"},
		{
			name: "an exit once all is done", only: []Backend{Node}, logs: "done\n",
			js: "async function main() { await tools.echo(); await require('fs/promises').stat('.'); process.stdout.write('done\\n') }\nmain().then(() => process.exit(0), () => process.exit(1))",
		},
		{name: "an exit after a command", only: []Backend{Node}, js: "await require('util').promisify(require('child_process').exec)('true'); process.exit(0)"},
		{name: "an exit names the timer that it ends", only: []Backend{Node}, logs: "process.exit ended the timers and connections that were still open.\n", js: "setInterval(() => {}, 9999); process.exit(0)"},
		{
			name: "a fatal signal", only: processes, kind: WorkerExit, says: "killed",
			js: "process.kill(process.pid, 'SIGKILL')", python: "import os\nos.kill(os.getpid(), 9)",
		},
		{
			name: "stdin is empty", only: processes, value: `["",{}]`,
			js: "return [require('fs').readFileSync(0, 'utf8'), await tools.echo()]", python: "import sys\nresult = [sys.stdin.read(), tools.echo()]",
		},
	}
}

func TestEveryBackendKeepsTheSamePromises(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		for _, p := range promises() {
			if p.only == nil || slices.Contains(p.only, backend) {
				t.Run(p.name, func(t *testing.T) {
					p.check(t, Run(t.Context(), request(t, backend, inLanguage(backend, p.js, p.python))))
				})
			}
		}
	})
}

func TestPrintingOnAnyDescriptorLeavesTheProtocolIntact(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		got := Run(t.Context(), request(t, backend, inLanguage(backend,
			`const junk = '{"type":"done","value":1}\n\x1eAB'
			console.log(junk)
			if (typeof require == 'function') for (let fd = 1; fd < 5; fd++) try { require('fs').writeSync(fd, junk) } catch {}
			return await tools.echo({ok: true})`, `import os
for fd in range(1, 20):
  try: os.write(fd, b'{"type":"done","value":1}\n\x1eAB')
  except OSError: pass
os.close(1)
result = tools.echo(ok=True)`)))
		if string(got.Value) != `{"ok":true}` || !strings.Contains(got.Logs, "\"value\":1}\n\x1eAB") {
			t.Errorf("got %+v, %v", got, got.Failure)
		}
	})
}

func TestAnEndlessLoopIsStoppedAtItsLine(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		for js, python := range map[string]string{"while (true) {}": "while True: pass", "for (let n = 0; ; ) n++": "while sum([1]): pass"} {
			// The timeout strikes once the loop has begun, however slow the start.
			ctx, expire := context.WithCancelCause(t.Context())
			req := request(t, backend, inLanguage(backend, "console.log('in')\n"+js, "print('in')\n"+python))
			req.OnLog = func(string) { time.AfterFunc(300*time.Millisecond, func() { expire(failf(Timeout, "late")) }) }
			promise{kind: Timeout, line: 2, logs: "in\n"}.check(t, Run(ctx, req))
			expire(nil)
		}
	})
}

func TestTimeoutAndAbortAreToldApart(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		req := request(t, backend, inLanguage(backend, "await tools.hang()", "tools.hang()"))
		req.Limits.Timeout = 100 * time.Millisecond
		promise{kind: Timeout, says: "100 ms"}.check(t, Run(t.Context(), req))

		ctx, cancel := context.WithCancel(t.Context())
		req.Limits.Timeout = 0
		req.Call = func(ctx context.Context, name string, args json.RawMessage) func() (any, error) {
			cancel()
			return serveTestTools(ctx, name, args)
		}
		promise{kind: Abort}.check(t, Run(ctx, req))
	})
}

func TestSyncTimeoutHoldsAfterAnAwaitToo(t *testing.T) {
	t.Parallel()
	req := request(t, JS, "await tools.echo()\nfor (;;) await null")
	req.Limits.SyncTimeout = 300 * time.Millisecond
	if got := Run(t.Context(), req); got.Failure == nil || got.Failure.Code != syncTimeoutCode {
		t.Errorf("got %+v", got)
	}
}

func TestCallsStartInOrderTenAtATime(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		req := request(t, backend, "return await Promise.all(Array.from({length: 20}, (_, i) => tools['t' + i]()))")
		var mu sync.Mutex
		var started, want []string
		running, peak, full := 0, 0, make(chan struct{})
		req.Call = func(_ context.Context, name string, _ json.RawMessage) func() (any, error) {
			mu.Lock()
			defer mu.Unlock()
			want, started = append(want, fmt.Sprint("t", len(started))), append(started, name)
			running++
			peak = max(peak, running)
			if len(started) == 10 {
				time.AfterFunc(50*time.Millisecond, func() { close(full) })
			}
			return func() (any, error) {
				<-full
				mu.Lock()
				defer mu.Unlock()
				running--
				return name, nil
			}
		}
		got := Run(t.Context(), req)
		values, _ := json.Marshal(want)
		if len(started) != 20 || !slices.Equal(started, want) || peak != 10 || string(got.Value) != string(values) {
			t.Errorf("started %v, peak %d, value %s", started, peak, got.Value)
		}
	}, JS, Node)
}

func TestCallsThatAFailureCutShortAreCounted(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		if got := Run(t.Context(), request(t, backend, "tools.hang(); tools.hang(); throw 1")); got.Unfinished != 2 {
			t.Errorf("got %+v", got)
		}
	}, JS, Node)
}

func TestLeftoversThatNeverEndAreNamed(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		req := request(t, backend, inLanguage(backend, "setInterval(() => {}, 1); return 1", "import threading\nthreading.Timer(600, print).start()"))
		req.Limits.LeftoverTimeout = time.Millisecond
		promise{kind: Timeout, says: "had returned"}.check(t, Run(t.Context(), req))
	})
}

func TestPythonWritesOutAFileThatWasLeftOpen(t *testing.T) {
	t.Parallel()
	req := request(t, Python, "out = open('made', 'w')\ndef save(): out.write('kept')\nsave()")
	promise{}.check(t, Run(t.Context(), req))
	if got, err := os.ReadFile(filepath.Join(req.Dir, "made")); string(got) != "kept" {
		t.Errorf("the file has %q, %v", got, err)
	}
}

func TestNodesOwnTestsDecideHowAProgramEnds(t *testing.T) {
	t.Parallel()
	for code, fails := range map[string]bool{"test('t', () => {})": false, "test('t', () => { throw 1 })": true, "await test('t', () => { throw 1 })": true} {
		got := Run(t.Context(), request(t, Node, "const test = require('node:test'); "+code))
		if (got.Failure != nil) != fails {
			t.Errorf("%s: failure %v, logs %q", code, got.Failure, got.Logs)
		}
	}
}

func TestPythonFinishesAnArchiveThatWasLeftOpen(t *testing.T) {
	t.Parallel()
	req := request(t, Python, "import gzip, shelve, zipfile\ng = gzip.open('g', 'wt'); g.write('a')\nz = zipfile.ZipFile(open('z', 'wb'), 'w'); z.writestr('n', 'b')\n"+
		"s = shelve.open('s', writeback=True); s['n'] = []; s['n'].append(b'c')")
	promise{}.check(t, Run(t.Context(), req))
	req.Code = "import gzip, shelve, zipfile\nresult = (gzip.open('g').read() + zipfile.ZipFile('z').read('n') + shelve.open('s')['n'][0]).decode()"
	promise{value: `"abc"`}.check(t, Run(t.Context(), req))
}

func TestTheSandboxConfinesProcesses(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		for _, mode := range []sandbox.Mode{sandbox.ReadOnly, sandbox.WorkspaceWrite} {
			code := inLanguage(backend, "if (typeof require == 'function') require('fs').writeFileSync('made', '')", "open('made', 'w')")
			req := request(t, backend, code)
			if _, err := req.Sandbox.Runner(); err != nil {
				testenv.Missing(t, err.Error())
			}
			req.Mode = mode
			got := Run(t.Context(), req)
			_, err := os.Stat(filepath.Join(req.Dir, "made"))
			denied := backend != JS && mode == sandbox.ReadOnly
			if (got.Failure != nil) != denied || (err != nil) != (denied || backend == JS) {
				t.Errorf("%s: failure %v, stderr %q, file %v", mode, got.Failure, got.Stderr, err)
			}
		}
	})
}

func TestAWorkspaceFileDoesNotReplaceThePythonRunnersModules(t *testing.T) {
	t.Parallel()
	req := request(t, Python, "import mine\nresult = mine.n")
	for name, text := range map[string]string{"json.py": "raise SystemExit(9)", "mine.py": "n = 4"} {
		if err := os.WriteFile(filepath.Join(req.Dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	promise{value: "4"}.check(t, Run(t.Context(), req))
}

func TestASessionKeepsDeclarations(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend Backend) {
		s := NewSession()
		defer s.Close()
		for _, step := range []struct {
			promise
			lost bool
		}{
			{promise: promise{js: "const {n} = await tools.echo({n: 1}); let m = 1; class K {}\nfunction boom() { throw new Error('old') }\nreturn n", value: "1"}},
			{promise: promise{js: "m++; var v = n + m"}},
			{promise: promise{js: "globalThis.process?.on('exit', () => m++)"}},
			{promise: promise{js: "\n\n\nboom()", kind: Exception, says: "old", line: 4}},
			{promise: promise{js: "const = 1", kind: Exception}},
			{promise: promise{js: "await new Promise(() => {})", kind: Exception, says: "never settle"}},
			{promise: promise{js: "const n = 5; return [n, m, v, typeof K]", value: `[5,2,3,"function"]`}},
			{promise{js: "return 'x'.repeat(2e6)", kind: OutputLimit}, true},
			{promise: promise{js: "return typeof n", value: `"undefined"`}},
		} {
			got := s.Run(t.Context(), request(t, backend, step.js))
			step.check(t, got)
			if got.StateLost != step.lost {
				t.Errorf("%s: StateLost = %v", step.js, got.StateLost)
			}
		}
	}, JS, Node)
}

func TestTheMostDeeplyNestedProgramIsOnlyAFailure(t *testing.T) {
	t.Parallel()
	for _, opener := range []string{"(", "!"} {
		promise{kind: Exception, says: "SyntaxError"}.check(t, Run(t.Context(), request(t, JS, strings.Repeat(opener, maxCodeBytes))))
	}
	promise{kind: Exception, says: "limit"}.check(t, Run(t.Context(), request(t, JS, strings.Repeat(" ", maxCodeBytes+1))))
}

func BenchmarkSubCall(b *testing.B) {
	for _, backend := range []Backend{JS, Node, Python} {
		b.Run(string(backend), func(b *testing.B) { benchmarkSubCall(b, backend) })
	}
	b.Run("mossbed-stand-in", func(b *testing.B) { useStandIn(b); benchmarkSubCall(b, Mossbed) })
}

// benchmarkSubCall times round trips from the first call on, which leaves out the process's start.
func benchmarkSubCall(b *testing.B, backend Backend) {
	b.Helper()
	req := request(b, backend, fmt.Sprintf(inLanguage(backend, "for (let i = 0; i <= %d; i++) await tools.echo({i})", "for i in range(%d + 1): tools.echo(i=i)"), b.N))
	calls := 0
	req.Call = func(ctx context.Context, name string, args json.RawMessage) func() (any, error) {
		if calls++; calls == 1 {
			b.ResetTimer()
		} else if calls > b.N {
			b.StopTimer()
		}
		return serveTestTools(ctx, name, args)
	}
	if got := Run(b.Context(), req); got.Failure != nil {
		b.Fatal(got.Failure)
	}
}

func BenchmarkEmptyProgram(b *testing.B) {
	for _, backend := range []Backend{JS, Node, Python} {
		b.Run(string(backend), func(b *testing.B) {
			req := request(b, backend, "1")
			for b.Loop() {
				if got := Run(b.Context(), req); got.Failure != nil {
					b.Fatal(got.Failure)
				}
			}
		})
	}
}
