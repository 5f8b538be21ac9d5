//go:build linux

package faults_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	model "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func letters(n int) string { return strings.Repeat("x", n) }

func numbered[T any](n int, item func(name string) T) []T {
	list := make([]T, n)
	for i := range list {
		list[i] = item(fmt.Sprint("item", i))
	}
	return list
}

func names(n int) []string { return numbered(n, func(name string) string { return name }) }

// grow makes a file of text followed by a hole, which takes no room.
func (tr *trial) grow(name string, size int) string {
	tr.Write(name, "first\n"+strings.Repeat("line\n", 4000))
	tr.Must(os.Truncate(tr.Path(name), int64(size)))
	return name
}

// Each row is called with a size that must work, and then with one that must be turned down or cut.
func TestLimitsOfTools(t *testing.T) {
	t.Parallel()
	program := func(code string) args { return args{"code": code, "description": "Try a limit"} }
	workflow := func(script string) args {
		return args{"script": script, "meta": args{"name": "limit", "description": "Try a limit"}}
	}
	for _, tt := range []struct {
		name, tool   string
		within, past int
		with         func(tr *trial, n int) args
		says         string
	}{
		{"todos", "todo_write", 500, 501, func(_ *trial, n int) args {
			return args{"todos": numbered(n, func(name string) args { return args{"content": name, "status": "pending"} })}
		}, "limit of 500"},
		{"rules", "rules_write", 20, 21, func(_ *trial, n int) args { return args{"rules": names(n)} }, "20 rules at most"},
		{"a rule", "rules_write", 400, 401, func(_ *trial, n int) args { return args{"rules": []string{letters(n)}} }, "1 to 400"},
		{"an objective", "create_goal", 200_000, 200_001, func(_ *trial, n int) args { return args{"objective": letters(n), "max_rounds": 1} }, "over 200000 bytes"},
		{"rounds", "create_goal", 100_000, 100_001, func(_ *trial, n int) args { return args{"objective": "Go.", "max_rounds": n} }, "from 1 to 100000"},
		{"a reminder's prompt", "schedule_create", 20_000, 20_001, func(_ *trial, n int) args {
			return args{"title": "T", "prompt": letters(n), "after_seconds": 3600}
		}, "1 to 20000"},
		{"a reminder's title", "schedule_create", 120, 121, func(_ *trial, n int) args {
			return args{"title": letters(n), "prompt": "P", "after_seconds": 3600}
		}, "1 to 120"},
		{"a reminder's period", "schedule_create", 60, 59, func(_ *trial, n int) args { return args{"title": "T", "prompt": "P", "every_seconds": n} }, "frequency_too_high"},
		{"a task's subject", "team_task_create", 500, 501, func(_ *trial, n int) args { return args{"subject": letters(n), "description": "D"} }, "1 to 500"},
		{"a task's description", "team_task_create", 20_000, 20_001, func(_ *trial, n int) args { return args{"subject": "S", "description": letters(n)} }, "20000 characters"},
		{"write scopes", "team_task_create", 256, 257, func(_ *trial, n int) args { return args{"subject": "S", "description": "D", "writeScopes": names(n)} }, "256 write scopes"},
		{"an output schema", "subagent", 60 << 10, 64 << 10, func(_ *trial, n int) args {
			return args{"task": "Go.", "output_schema": args{"type": "object", "description": letters(n)}}
		}, "64 KiB at most"},
		{"a child's timeout", "subagent", 1<<31 - 1, 1 << 31, func(_ *trial, n int) args { return args{"task": "Go.", "timeout_ms": n} }, "from 1 to 2147483647"},
		{"a message", "send_message", 256 << 10, 256<<10 + 1, func(_ *trial, n int) args { return args{"agent_id": "ann", "message": letters(n)} }, "256 KiB at most"},
		{"a command's output", "bash", 40_000, 100 << 20, func(_ *trial, n int) args { return args{"command": fmt.Sprint("yes 'a line' | head -c ", n)} }, "within the cap of 64 MiB"},
		{"a command", "bash", 200_000, 8 << 20, func(_ *trial, n int) args { return args{"command": "true #" + letters(n)} }, "too long for the system"},
		{"a terminal's screen", "terminal_resize", 800, 5000, func(_ *trial, n int) args { return args{"terminal_id": "term-1", "cols": n, "rows": 24} }, "1000x24"},
		{"a line in grep", "grep", 500, 501, func(tr *trial, n int) args {
			tr.Write(fmt.Sprint(n), letters(n))
			return args{"pattern": "x", "path": fmt.Sprint(n)}
		}, "cut at 500"},
		{"lines read", "read", 2000, 2001, func(tr *trial, n int) args {
			tr.Write(fmt.Sprint(n), strings.Repeat("line\n", n))
			return args{"path": fmt.Sprint(n)}
		}, "offset=2001"},
		{"a file to edit", "edit", 5 << 20, 64<<20 + 1, func(tr *trial, n int) args {
			return args{"path": tr.grow(fmt.Sprint(n), n), "edits": []args{{"oldText": "first", "newText": "changed"}}}
		}, "64 MiB"},
		{"a program", "run_code", 127 << 10, 128 << 10, func(_ *trial, n int) args { return program("//" + letters(n)) }, "the limit is 131072"},
		{"a program's nesting", "run_code", 200, 2001, func(_ *trial, n int) args {
			return program("return " + strings.Repeat("(", n) + "1" + strings.Repeat(")", n))
		}, "more than 2000 deep"},
		{"a program's recursion", "run_code", 5000, 20_000, func(_ *trial, n int) args {
			return program(fmt.Sprintf("const f = n => n ? 1 + f(n-1) : 0; return f(%d)", n))
		}, "call stack"},
		{"a program's waiting calls", "run_code", 128, 129, func(_ *trial, n int) args {
			return program(fmt.Sprintf("await Promise.all(Array.from({length: %d}, () => tools.job_list({})))", n))
		}, "128"},
		{"a workflow's items", "workflow", 4096, 4097, func(_ *trial, n int) args {
			return workflow(fmt.Sprintf("await pipeline(Array(%d).fill(0), item => item); return 0", n))
		}, "4096"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t, 0)
			if tt.tool == "run_code" {
				tr.Configure(`{"ptcMaxPendingCalls":128}`) // the default takes many seconds to reach
			}
			var replies []model.Reply
			if tt.tool == "send_message" {
				replies = append(replies, model.Call("spawn_teammate", args{"name": "ann", "task": "Go."}))
			}
			if tt.tool == "terminal_resize" {
				replies = append(replies, model.Call("terminal_open", nil))
			}
			for _, n := range []int{tt.within, tt.past} {
				with := tt.with(tr, n)
				if tt.tool == "edit" {
					replies = append(replies, model.Call("read", args{"path": with["path"], "limit": 1}))
				}
				replies = append(replies, model.Call(tt.tool, with))
				replies[len(replies)-1].Calls[0].ID = fmt.Sprint("size", n)
			}
			tr.Model.SetScript(func(r *model.Request) model.Reply {
				reply := model.Say("Done.")
				if isLead(r) && r.Step() < len(replies) {
					reply = replies[r.Step()]
				}
				return reply.WithUsage(model.Usage{Input: 1})
			})
			exit := tr.watch(tr.command("--mode", "json", "Try it."), nil)
			within, past := tr.calls[fmt.Sprint("size", tt.within)], tr.calls[fmt.Sprint("size", tt.past)]
			if within == nil || past == nil {
				t.Fatalf("the calls were not made: %+v", exit)
			}
			if !within.acknowledged || strings.Contains(within.result, tt.says) {
				t.Errorf("%d gave: %.500s", tt.within, within.result)
			}
			if !strings.Contains(past.result, tt.says) {
				t.Errorf("%d gave, without %q: %.500s", tt.past, tt.says, past.result)
			}
		})
	}
}

// Each row makes as many calls as are allowed, and one more.
func TestLimitsOfCounts(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		tool, config string
		limit        int
		with         func(name string) args
		says         string
	}{
		{"subagent", `{}`, 8, func(name string) args { return args{"task": name} }, "ACTIVATION_LIMIT_REACHED"},
		{"spawn_teammate", `{"maxActiveSubagents":80}`, 16, func(name string) args { return args{"name": name, "description": "D", "task": name} }, "TEAM_MEMBER_LIMIT"},
		{"team_task_create", `{}`, 256, func(name string) args { return args{"subject": name, "description": "D"} }, "TEAM_TASK_LIMIT"},
	} {
		t.Run(tt.tool, func(t *testing.T) {
			t.Parallel()
			tr, answered := newTrial(t, 0), make(chan struct{})
			tr.Configure(tt.config)
			var calls model.Reply
			for _, with := range numbered(tt.limit+1, tt.with) {
				calls = calls.Call(tt.tool, with)
			}
			var results []model.Message
			tr.Model.SetScript(func(r *model.Request) model.Reply {
				switch {
				case !isLead(r):
					return model.Say("Done.").After(answered)
				case r.Step() == 0:
					return calls
				case r.Step() == 1:
					results = r.Results()
					close(answered)
				}
				return model.Say("Done.")
			})
			if exit := tr.Launch(tr.command("-p", "Try it.")).Wait(); exit.Code != 0 {
				t.Fatalf("%+v", exit)
			}
			<-answered
			if taken := slices.DeleteFunc(results, func(m model.Message) bool { return strings.Contains(m.Text, tt.says) }); len(taken) != tt.limit {
				t.Errorf("%d calls were not refused with %s, want %d: %s", len(taken), tt.says, tt.limit, taken[0].Text)
			}
		})
	}
}

func TestLimitsOfInput(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name         string
		within, past int
		prepare      func(tr *trial, n int) (stdin string)
		says         string
	}{
		{"piped text", 1 << 20, 32<<20 + 1, func(_ *trial, n int) string { return letters(n) }, "over 32 MiB"},
		{"a config file", 1 << 20, 16 << 20, func(tr *trial, n int) string {
			tr.Write(filepath.Join(tr.AgentDir, "pi-dsh.json"), strings.Repeat(" ", n)+"{}")
			return ""
		}, "the limit is 16 MiB"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			tr := newTrial(t, 0)
			tr.Model.SetScript(model.Always(model.Say("Done.")))
			run := func(n int) harness.Exit {
				cmd := tr.command("-p", "Try it.")
				cmd.Stdin = strings.NewReader(tt.prepare(tr, n))
				return tr.Launch(cmd).Wait()
			}
			if exit := run(tt.within); exit.Code != 0 {
				t.Errorf("%d gave: %s", tt.within, exit.Stderr)
			}
			if exit := run(tt.past); exit.Code == 0 || exit.Stdout != "" || !strings.Contains(exit.Stderr, tt.says) {
				t.Errorf("%d exited %d: %s", tt.past, exit.Code, exit.Stderr)
			}
		})
	}
}
