package programs

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/leaf/proc"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func TestOneProgramGrepsReadsTwoHundredFilesAndReturnsATable(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend string, pick func(js, python string) string) {
		w := harness.New(t, inTurn(runCode(backend, pick(`
			const {matches} = await tools.grep({pattern: "TODO", limit: 1000})
			const paths: string[] = matches.map(m => m.path).sort(), table = []
			for (let i = 0; i < paths.length; i += 10)
				table.push(...await Promise.all(paths.slice(i, i + 10).map(async path => [path, (await tools.read({path})).split("!").length - 1])))
			return table`, `
from concurrent.futures import ThreadPoolExecutor
paths = sorted(m["path"] for m in tools.grep({"pattern": "TODO", "limit": 1000})["matches"])
result = list(ThreadPoolExecutor(10).map(lambda path: [path, tools.read({"path": path}).count("!")], paths))`))))
		var rows []string
		for i := range 200 {
			name := fmt.Sprintf("src/f%03d.txt", i)
			w.Write(name, "TODO\nbulky"+strings.Repeat("!", i))
			rows = append(rows, fmt.Sprintf("[%q,%d]", name, i))
		}
		w.Write("other.txt", "nothing to do")
		w.Configure(`{"deferTools": false}`)

		out := w.Expect(0, "--mode", "json", "-p", "go").Stdout
		if got, want := results(w), "["+strings.Join(rows, ",")+"]"; !slices.Equal(got, []string{want}) {
			t.Errorf("results %.300q", got)
		}
		harness.Lacks(t, w.Model.Last().Text(), "bulky")
		if err := w.Model.Last().Extends(w.Model.Requests()[0]); err != nil {
			t.Error(err)
		}
		starts := events(out, "tool_execution_start")
		for _, e := range starts[1:] {
			if e.Get("parentToolCallId").Str != starts[0].Get("toolCallId").Str {
				t.Fatalf("not nested under run_code: %s", e.Raw)
			}
		}
		if len(starts) != 202 || len(events(out, "tool_execution_end")) != 202 {
			t.Errorf("%d calls were announced, want 202", len(starts))
		}
	})
}

const attempt = `const attempt = (name, args) => tools[name](args).then(() => "allowed", e => e.message);`

func TestGuardsHoldInsidePrograms(t *testing.T) {
	t.Parallel()
	w := harness.New(t, inTurn(
		runCode("js", attempt+`return await attempt("write", {path: "a.txt", content: "blind"})`),
		runCode("js", attempt+`return await attempt("read", {offset: "x"})`),
		runCode("js", attempt+`return [await attempt("run_code", {}), await attempt("subagent", {task: "x"})]`),
		runCode("js", attempt+`console.log(await attempt("bash", {command: "sleep 600"})); return "went on"`),
		runCode("js", `await tools.read({path: "a.txt"}); await tools.edit({path: "a.txt", edits: [{oldText: "old", newText: "new"}]})`),
	))
	w.Configure(`{"toolTimeoutMs": {"bash": 200}}`)
	w.Write("a.txt", "old")
	w.Expect(0, "-p", "go")
	got := results(w)
	harness.Contains(t, got[0], "FS_NOT_OBSERVED")
	harness.Contains(t, got[1], "invalid arguments for read")
	harness.Contains(t, got[2], `no tool named \"run_code\"`, `no tool named \"subagent\"`)
	harness.Contains(t, got[3], "TOOL_TIMEOUT", "went on")
	if w.Read("a.txt") != "new" {
		t.Errorf("a.txt holds %q after %q", w.Read("a.txt"), got[4])
	}
}

func TestPlanModeHoldsInsidePrograms(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend string, pick func(js, python string) string) {
		testenv.Need(t, "bwrap")
		w := harness.New(t, inTurn(
			runCode(backend, pick(`await tools.write({path: "made", content: ""})`, `tools.write(path="made", content="")`)),
			runCode(backend, pick(`return await tools.bash({command: "touch made"})`, `result = tools.bash(command="touch made")`)),
			runCode(backend, pick(`require("fs").writeFileSync("made", "")`, `open("made", "w")`)),
		))
		w.Expect(0, "-p", "/plan look around")
		got := results(w)
		harness.Contains(t, got[0], "refused in plan mode")
		harness.Contains(t, got[1], "touch: cannot touch")
		harness.Contains(t, got[2], "Error: exception at line 1")
		if w.Exists("made") {
			t.Error("a program wrote in plan mode")
		}
	})
}

func TestAWiderSandboxNeedsAPerson(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	w := harness.New(t, inTurn(modeltest.Call("run_code", args{
		"backend": "python", "code": `open("made", "w")`, "description": "test", "sandbox_permissions": "danger-full-access", "justification": "to write",
	})))
	w.Configure(`{"sandboxMode": "read-only"}`)
	w.Expect(0, "-p", "go")
	if got := results(w)[0]; !strings.HasPrefix(got, "Error:") || w.Exists("made") {
		t.Errorf("it ran: %s", got)
	}
}

func TestADeniedProgramIsNotToldToAskWhenNobodyCanAnswer(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	w := harness.New(t, inTurn(runCode("python", `open("made", "w")`)))
	w.Expect(0, "--sandbox", "read-only", "-p", "go")
	if strings.Contains(results(w)[0], "sandbox-unavailable") {
		testenv.Missing(t, results(w)[0])
	}
	harness.Contains(t, results(w)[0], "[sandbox: this ran under read-only", "Nobody is here to approve")
	harness.Lacks(t, results(w)[0], "sandbox_permissions")
}

func TestNothingRunsWithoutAWorkingSandbox(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend string, pick func(js, python string) string) {
		w := harness.New(t, inTurn(runCode(backend, pick("return 1", "result = 1"))))
		w.Configure(`{"sandboxMode": "workspace-write", "sandboxRunnerCommand": ["false"]}`)
		w.Expect(0, "-p", "go")
		harness.Contains(t, results(w)[0], "Error: sandbox-unavailable: sandboxRunnerCommand")
	})
}

func TestTheAgentOutlivesItsPrograms(t *testing.T) {
	t.Parallel()
	w := harness.New(t, inTurn(
		modeltest.Call("run_code", args{"code": "for (;;);", "description": "test", "timeout_ms": 300}),
		runCode("js", "console.log('down')\nconst f = () => f() + 1; f()"),
		runCode("js", "const a = []; for (let i = 0; i < 1e6; i++) a[i] = [a[i - 1]]; return String(a.at(-1))"),
		runCode("js", "await new Promise(() => {})"),
		runCode("js", "for (;;) console.log('flood'.repeat(100))"),
		runCode("js", "tools.bash({command: 'sleep 600'}); throw 'alive'"),
	))
	w.Configure(`{"ptcMaxOutputBytes": 1000000}`)
	harness.Contains(t, w.Expect(0, "-p", "go").Stdout, "finished")
	got := results(w)
	harness.Contains(t, got[0], "Error: timeout")
	harness.Contains(t, got[1], "Error: exception at line 2: RangeError", "Logs so far:\ndown")
	harness.Contains(t, got[2], "Error: ")
	harness.Contains(t, got[3], "never settle")
	harness.Contains(t, got[4], "Error: output-limit", "floodflood")
	harness.Contains(t, got[5], "alive", "1 tool call had not finished")
	if len(got[4]) > 60_000 {
		t.Errorf("%d bytes of logs reached the model", len(got[4]))
	}
}

func TestNoProcessOutlivesTheAgent(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend string, pick func(js, python string) string) {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
			w := harness.New(t, modeltest.Always(runCode(backend, pick(`
				if (typeof require == "function") require("child_process").spawn("/bin/sleep", ["600"])
				await tools.write({path: "started", content: ""}); for (;;);`, `
import subprocess
subprocess.Popen(["sleep", "600"]); tools.write(path="started", content="")
while True: pass`))))
			p := w.Start("-p", "go")
			harness.Eventually(t, "the program", func() bool { return w.Exists("started") })
			started := descendants(w, p.Cmd.Process.Pid)
			t.Cleanup(func() {
				for _, id := range started {
					id.Stop(0)
				}
			})
			if !slices.ContainsFunc(started, proc.ID.Alive) {
				t.Fatal("the program has no process")
			}
			p.Signal(signal)
			p.Wait()
			harness.Eventually(t, "its processes to end", func() bool { return !slices.ContainsFunc(started, proc.ID.Alive) })
			if signal == syscall.SIGINT {
				harness.Contains(t, results(w)[0], "Error: abort")
			}
		}
	})
}

func TestAProgramCannotOverlookAFailedCommand(t *testing.T) {
	t.Parallel()
	w := harness.New(t, inTurn(
		runCode("js", `for (const command of ["true", "exit 3", "false"]) await tools.bash({command}); return "done"`),
		runCode("js", `const {jobId} = await tools.bash({command: "sleep 600", timeout: 1}); await tools.job_kill({job_id: jobId}); return "done"`),
		runCode("js", `await tools.bash({command: "true"}); return "done"`),
	))
	w.Expect(0, "-p", "go")
	got := results(w)
	harness.Contains(t, got[0], `"done"`, "2 commands", `"exit 3" exited with 3`)
	harness.Contains(t, got[1], `"sleep 600" timed out`)
	harness.Lacks(t, got[2], "command")
}

func TestAProgramGetsAllOfACommandsOutputOrAnException(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"bash", "bash_persistent"} {
		copyOutput := func(command, path string) modeltest.Reply {
			return runCode("js", fmt.Sprintf(`await tools.write({path: %q, content: (await tools.%s({command: %q})).output})`, path, tool, command))
		}
		w := harness.New(t, inTurn(copyOutput("cat big", "copy"), copyOutput("yes $(seq 300) | head -c 9000000; (exit 3)", "cut")))
		w.Sh("seq 150000 >big")
		w.Expect(0, "-p", "go")
		if w.Read("copy") != w.Read("big") || w.Exists("cut") {
			t.Errorf("%s: a program wrote a part of the output: %.300q", tool, results(w))
		}
		harness.Contains(t, results(w)[1], "Error: exception", "exited with 3", "8 MiB")
	}
}

func TestAPromiseIsNoText(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"js", "node"} {
		if backend == "node" {
			testenv.Need(t, "node")
		}
		w := harness.New(t, inTurn(runCode(backend, "await tools.write({path: 'b', content: `one ${tools.read({path: 'a'}).then(text => text.trim())} three`})")))
		w.Write("a", "two")
		w.Expect(0, "-p", "go")
		harness.Contains(t, results(w)[0], "Error: exception at line 1", "await")
		if w.Exists("b") {
			t.Errorf("%s wrote %q", backend, w.Read("b"))
		}
	}
}

func TestImagesFromSubCallsReachTheModel(t *testing.T) {
	t.Parallel()
	var picture bytes.Buffer
	w := harness.New(t, inTurn(runCode("js", `for (let i = 0; i < 21; i++) await tools.read_image({file_path: "a.png"})`)))
	w.Must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 2, 2))))
	w.Write("a.png", picture.String())
	w.Configure(`{"spillMaxInlineTokens": 50000}`)
	w.Expect(0, "--model", modeltest.RouteOf("anthropic-messages"), "-p", "go")
	got := w.Model.Last().Results()[0]
	if len(got.Images) != 20 || !strings.Contains(got.Text, "1 image left out") {
		t.Errorf("%d images, %q", len(got.Images), got.Text)
	}
}

func TestDeclarationsPersistOnlyWhenConfigured(t *testing.T) {
	t.Parallel()
	for configuration, want := range map[string]string{`{}`: `"undefined"`, `{"persistentPtc": true}`: `"number"`} {
		w := harness.New(t, inTurn(runCode("js", "const kept = 1"), runCode("js", "return typeof kept")))
		w.Configure(configuration)
		w.Expect(0, "-p", "go")
		if got := results(w)[1]; got != want {
			t.Errorf("%s: got %s, want %s", configuration, got, want)
		}
	}
}

func TestPTCOnlyMovesToolsIntoDeclarations(t *testing.T) {
	t.Parallel()
	description := func(w *harness.World) string {
		tools := w.Model.Last().Tools
		return tools[slices.IndexFunc(tools, func(tool modeltest.Tool) bool { return tool.Name == "run_code" })].Description
	}
	w := harness.New(t, inTurn())
	w.Expect(0, "--tools", "+run_code", "-p", "go")
	harness.Contains(t, description(w), "grep: {")
	harness.Lacks(t, description(w), "declare const", "oldText")

	w.Configure(`{"ptcOnly": true}`)
	w.Write("a.txt", "inside")
	w.Model.SetScript(inTurn(modeltest.Call("read", args{"path": "a.txt"}), runCode("js", `return await tools.read({path: "a.txt"})`)))
	w.Expect(0, "-p", "go")
	harness.Contains(t, description(w), "declare const tools", "edit(args: {", "oldText: string")
	if last := w.Model.Last(); last.HasTool("read") || last.HasTool("bash") || !last.HasTool("subagent") {
		t.Errorf("declared %v", last.ToolNames())
	}
	harness.Contains(t, strings.Join(results(w), "\n"), `no tool named "read"`, `"inside"`)
}
