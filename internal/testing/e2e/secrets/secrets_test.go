// Package secrets tests what commands get of the environment, and that secret values stay out of all that is sent or stored.
package secrets

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

type args = map[string]any

const (
	storedKey = "sk-proj-Qw8Er5Ty2Ui9Op4As7Df1Gh6Jk3Lz0Xc5Vb8Nm2Qa"
	refresh   = "rt_4Hn7Bv2Cx9Zl5Kj1Mg8Fd3Sa6Po0Iu"
	ghToken   = "ghp_7Yt2Re9Wq4Lk1Jh6Gf3Ds8Az5Xc0Vb7Nm4Pl"
	password  = `p4$$ 'w"rd`
)

var (
	say  = modeltest.Say
	call = modeltest.Call
	mask = regexp.MustCompile(`\[secret:[^]]*\]`)
)

func bash(command string) modeltest.Reply { return call("bash", args{"command": command}) }

func newWorld(t *testing.T, replies ...modeltest.Reply) *harness.World {
	w := harness.New(t, modeltest.Replies(replies...))
	w.Env = append(w.Env, "GH_TOKEN="+ghToken, "PGPASSWORD="+password)
	w.Write(filepath.Join(w.AgentDir, "auth.json"),
		`{"groq": {"type": "api_key", "key": "`+storedKey+`"}, "other": {"type": "oauth", "refresh": "`+refresh+`"}}`)
	return w
}

// assertNoLeak looks for every twelve characters of each secret in the requests, in what pi-dsh stored, and in more.
func assertNoLeak(w *harness.World, more ...string) {
	w.T.Helper()
	places := map[string]string{"output": strings.Join(more, "\n")}
	for i, request := range w.Model.Requests() {
		places[fmt.Sprint("request ", i)] = request.Text()
	}
	w.Must(filepath.WalkDir(w.AgentDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != "auth.json" {
			places[path] = w.Read(path)
		}
		return nil
	}))
	for place, text := range places {
		for _, value := range []string{storedKey, refresh, ghToken, namedKey, issuedKey, keyLine, "p4$$ 'w"} {
			for size, i := min(len(value), 12), 0; i+size <= len(value); i++ {
				if strings.Contains(text, value[i:i+size]) {
					w.T.Errorf("%s holds %q", place, value[i:i+size])
					break
				}
			}
		}
	}
}

func TestCommandsGetTheUsersEnvironment(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name, config string
		has, lacks   []string
	}{
		{"by default", `{}`, []string{"GH_TOKEN=" + ghToken, "CORP_A=1"}, []string{"OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GATEWAY_PASS"}},
		{"as configured", `{"keepEnv": ["OPENAI_API_KEY", "CORP_B"], "dropEnv": ["CORP_*"]}`, []string{"OPENAI_API_KEY=", "CORP_B=2"}, []string{"CORP_A"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, bash("env | tee seen"), say("done"))
			ordinary := []string{"KEYCLOAK_URL=https://sso.example.com/realms/dev", "TOKENIZERS_PARALLELISM=false", "SSH_KEY_PATH=/home/me/.ssh/id_ed25519"}
			w.Env = append(append(w.Env, ordinary...), "OPENAI_API_KEY="+storedKey, "ANTHROPIC_AUTH_TOKEN="+refresh, "GATEWAY_PASS=x", "CORP_A=1", "CORP_B=2")
			w.Write(filepath.Join(w.AgentDir, "auth.json"), `{"groq": {"type": "api_key", "key": "$GATEWAY_PASS"}}`)
			w.Configure(tt.config)
			w.Expect(0, "-p", "go")
			harness.Contains(t, w.Read("seen"), append(tt.has, ordinary...)...)
			harness.Lacks(t, w.Read("seen"), tt.lacks...)
			harness.Contains(t, w.Model.Last().Text(), append(ordinary, "GH_TOKEN=[secret:GH_TOKEN:")...)
			assertNoLeak(w)
		})
	}
}

func TestAGoalsCheckGetsTheWholeEnvironment(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies())
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		if r.Step() == 0 {
			return call("update_goal", args{"goal_id": w.Entries("pi-dsh/goal")[0].Get("data.id").Str, "revision": 1, "action": "complete"})
		}
		return say("done").Stall()
	})
	w.Env = append(w.Env, "OPENAI_API_KEY="+storedKey)
	w.Write("../setup", makeKey)
	w.Write("api/.env", "API_TOKEN="+refresh)
	process := w.Start("-p", "--goal", "ship it with "+refresh, "--check", `echo "$OPENAI_API_KEY" | tee -a seen; sh ../setup; false`)
	harness.Eventually(t, "the check's report", func() bool { return w.Model.Count() > 1 })
	process.Kill()
	harness.Contains(t, w.Model.Last().Text(), "[secret:")
	harness.Contains(t, w.Read("seen"), storedKey)
	assertNoLeak(w, process.Stdout(), process.Stderr())
}

func TestSecretsAreMaskedEverywhere(t *testing.T) {
	t.Parallel()
	const show = `cat ~/.pi/agent/auth.json; echo "$GH_TOKEN $PGPASSWORD"`
	const inHalves = `printf %s "${GH_TOKEN:0:14}"; sleep 1.3; echo "${GH_TOKEN:14}"; ` + show
	wait := call("job_output", args{"job_id": "bash-1", "wait": true})
	for name, replies := range map[string][]modeltest.Reply{
		"read":             {call("read", args{"path": "~/.pi/agent/auth.json"})},
		"grep":             {call("grep", args{"pattern": "key", "path": "~/.pi/agent/auth.json"})},
		"workflow":         {call("workflow", args{"meta": args{"name": "w", "description": "x"}, "script": `const key = "` + ghToken[:9] + `" + "` + ghToken[9:18] + `" + "` + ghToken[18:27] + `" + "` + ghToken[27:36] + `" + "` + ghToken[36:] + `"; log(key); return key`, "run_in_background": true}), call("job_output", args{"job_id": "workflow-1", "wait": true})},
		"bash":             {bash(show)},
		"cut output":       {bash(`for i in $(seq 3000); do echo "$GH_TOKEN"; done`)},
		"job":              {call("bash", args{"command": inHalves, "run_in_background": true}), wait},
		"becomes a job":    {call("bash", args{"command": inHalves, "timeout": 1}), wait},
		"terminal":         {call("terminal_open", args{}), call("terminal_send", args{"terminal_id": "term-1", "input": inHalves + "; echo $((6*7))!", "wait_for": "42!"}), call("terminal_read", args{"terminal_id": "term-1", "screen": true})},
		"persistent shell": {call("bash_persistent", args{"command": show + `; seq 60000; ` + show})},
		"program":          {call("run_code", args{"description": "x", "code": `const r = await tools.bash({command: "echo $GH_TOKEN"}); console.log(r.output.repeat(3000)); throw new Error(r.output)`})},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, append(replies, say("done"), say("done"))...)
			exit := w.Expect(0, "--mode", "json", "go")
			harness.Contains(t, w.Model.Last().Text(), "[secret:")
			assertNoLeak(w, exit.Stdout, exit.Stderr)
		})
	}
}

func TestPromptsInstructionsAndOlderSessionsAreMasked(t *testing.T) {
	t.Parallel()
	const later = "tok_9Zx4Cv7Bn2Mq5We8Rt1Yu6Io3Pa0Sd"
	w := newWorld(t, say("noted"), say("again"))
	w.Write("AGENTS.md", "Deploy with "+ghToken)
	const given = "sk-3Fd8Sa1Po6Iu4Yt9Re2Wq"
	w.Expect(0, "--model", modeltest.Route, "--api-key", given, "-p", "use "+storedKey+" or "+later+" or "+given)
	assertNoLeak(w)
	harness.Lacks(t, w.Model.Last().Text(), given)
	harness.Contains(t, w.Read(w.Sessions()[0]), later)

	w.Env = append(w.Env, "DEPLOY_TOKEN="+later)
	w.Expect(0, "-c", "-p", "more")
	harness.Lacks(t, w.Model.Last().Text(), later)
	for _, format := range []string{"pi", "html", "claude"} {
		w.Expect(0, "sessions", "export", w.Sessions()[0], "--format", format, "out."+format)
		harness.Contains(t, w.Read("out."+format), "[secret:DEPLOY_TOKEN:")
		harness.Lacks(t, w.Read("out."+format), later)
	}
}

func TestAKeyStoredInMidRunIsMasked(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("cp renewed ~/.pi/agent/auth.json"), bash("cat ~/.pi/agent/auth.json"), say("done"))
	w.Write(filepath.Join(w.AgentDir, "auth.json"), `{}`)
	w.Write("renewed", `{"other": {"type": "oauth", "refresh": "`+refresh+`"}}`)
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Text(), "[secret:other.refresh_token:")
	assertNoLeak(w)
}

func TestWritingMasksBackKeepsTheValues(t *testing.T) {
	t.Parallel()
	const before = "TOKEN=" + ghToken + "\nPASS=" + password + "\nPORT=1\n"
	after := strings.Replace(before, "PORT=1", "PORT=2", 1)
	file := func(masks []string) string { return "TOKEN=" + masks[0] + "\nPASS=" + masks[1] + "\nPORT=2\n" }
	for _, tt := range []struct {
		name, needs string
		change      func(masks []string) modeltest.Reply
		want, told  string
	}{
		{name: "write", want: after, change: func(m []string) modeltest.Reply { return call("write", args{"path": ".env", "content": file(m)}) }},
		{name: "edit", want: after, change: func(m []string) modeltest.Reply {
			return call("edit", args{"path": ".env", "edits": []args{{"oldText": m[1] + "\nPORT=1", "newText": m[1] + "\nPORT=2"}}})
		}},
		{name: "here-document", want: "TOKEN=" + ghToken + "\n", change: func(m []string) modeltest.Reply { return bash("cat > .env <<EOF\nTOKEN=" + m[0] + "\nEOF") }},
		{name: "here-document that would change the value", want: before, told: "nothing was run", change: func(m []string) modeltest.Reply { return bash("cat > .env <<EOF\n" + file(m) + "EOF") }},
		{name: "program", want: after, change: func([]string) modeltest.Reply {
			return call("run_code", args{"description": "x", "code": `await tools.write({path: ".env", content: (await tools.read({path: ".env"})).replace("PORT=1", "PORT=2")})`})
		}},
		{name: "program that writes by itself", needs: "python3", want: after, change: func([]string) modeltest.Reply {
			return call("run_code", args{"description": "x", "backend": "python", "code": "text = tools.bash({'command': 'cat .env'})['output']\nwith open('.env', 'w') as f: f.write(text.replace('PORT=1', 'PORT=2'))"})
		}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			if tt.needs != "" {
				testenv.Need(t, tt.needs)
			}
			w := newWorld(t)
			w.Write(".env", before)
			w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
				switch r.Step() {
				case 0:
					return call("read", args{"path": ".env"})
				case 1:
					return tt.change(mask.FindAllString(r.Last().Text, -1))
				}
				return say("done")
			})
			exit := w.Expect(0, "--mode", "json", "go")
			if got := w.Read(".env"); got != tt.want {
				t.Errorf("the file is %q after: %s", got, w.Model.Last().Last().Text)
			}
			harness.Contains(t, w.Model.Last().Text(), tt.told)
			assertNoLeak(w, exit.Stdout, exit.Stderr)
		})
	}
}

func TestAMaskWorksAsAPathOrPattern(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Write(ghToken+"/notes", "found by "+ghToken)
	w.Model.SetScript(func(r *modeltest.Request) modeltest.Reply {
		switch found := mask.FindString(r.Last().Text); r.Step() {
		case 0:
			return call("ls", args{})
		case 1:
			return call("read", args{"path": found + "/notes"}).Call("grep", args{"pattern": found, "literal": true})
		}
		return say("done")
	})
	w.Expect(0, "-p", "go")
	for _, result := range w.Model.Last().Results()[1:] {
		harness.Contains(t, result.Text, "found by [secret:")
	}
}

func TestAMaskWhoseValueIsGoneIsNotWritten(t *testing.T) {
	t.Parallel()
	w := newWorld(t, call("read", args{"path": ".env"}), say("read"))
	w.Write(".env", ghToken)
	w.Expect(0, "-p", "look")
	stale := mask.FindString(w.Model.Last().Text())
	w.Env = append(w.Env, "GH_TOKEN=")
	w.Model.SetScript(modeltest.Replies(bash("echo "+stale+" > .env"), say("done")))
	w.Expect(0, "-c", "-p", "write it back")
	harness.Contains(t, w.Model.Last().Text(), "no longer known")
	harness.Contains(t, w.Read(".env"), ghToken)
}
