package secrets

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestTheKeysInAProjectsEnvFilesReachNoModelAndSurviveAnEdit(t *testing.T) {
	t.Parallel()
	keys := []string{"sk_test_Zq81LmVx0aPw7RtYb3Kd", "Hn4vB9sQ2eXw6Jc1Tz", "pw7Gk2LxQ9mB", "old_Yt5Rr8Nn2Mm4Kk6Jj1", "qzkd wmxp hbtr ycfn", "correct horse battery staple"}
	env := "\ufeffSTRIPE_SECRET_KEY=" + keys[0] + " # live\r\nnot a setting\r\nexport API_TOKEN = \"" + keys[1] + "\"\r\n# OLD_TOKEN='" + keys[3] + "'\r\nPORT=3000\r\n"
	w := harness.New(t, modeltest.Replies(
		call("read", args{"path": ".env"}), bash("cat .env .env.local .env.example"),
		call("edit", args{"path": ".env", "edits": []args{{"oldText": "PORT=3000", "newText": "PORT=4000"}}}), say("done"),
	))
	w.Write(".env", env)
	w.Write(".env.local", "DATABASE_URL=postgres://app:"+keys[2]+"@db/app\nEMAIL_PASSWORD=\""+keys[4]+"\"\nDB_PASSWORD='"+keys[5]+"'\n")
	w.Write(".env.example", "API_TOKEN=put-your-token-here-1\n")
	w.Expect(0, "-p", "go")
	harness.Lacks(t, w.Model.Last().Text()+w.Read(w.Sessions()[0]), keys...)
	harness.Contains(t, w.Model.Last().Text(), "STRIPE_SECRET_KEY=[secret:", "@db/app", "put-your-token-here-1")
	harness.Contains(t, w.Read(".env"), keys[0], keys[1], "PORT=4000")
}

func TestEnvFilesAreMaskedWhereverAProjectKeepsThem(t *testing.T) {
	t.Parallel()
	const key = "Zq81LmVx0aPw7RtYb3Kd"
	const line = "API_TOKEN=" + key + "\n"
	for name, tt := range map[string]struct {
		file, content, prompt string
		reply                 modeltest.Reply
	}{
		"read":             {"apps/api/.env", line, "go", call("read", args{"path": "apps/api/.env"})},
		"grep":             {"apps/api/.env.local", line, "go", call("grep", args{"pattern": "API_TOKEN"})},
		"never named":      {"deploy/prod.env", line, "go", bash("grep -rh API_TOKEN .")},
		"in a dependency":  {"node_modules/x/.env", line, "go", bash("grep -r API_TOKEN .")},
		"outside":          {"../other/.env", line, "go", bash("cat ../other/.env")},
		"after cd":         {"../other/.env", line, "go", bash("cd ../other && cat .env")},
		"in a folder":      {"../other/.env", line, "go", bash("cd ../other && grep -rh API_TOKEN .")},
		"of MCP servers":   {".pi/mcp.json", `{"API_TOKEN": "` + key + `"}`, "go", bash("cat .pi/*")},
		"by a pattern":     {"../home/x/.env.local", line, "go", bash("cat $HOME/x/.env*")},
		"hidden":           {".devcontainer/.env", line, "go", bash("grep -rh API_TOKEN .")},
		"before a comment": {".env", "API_TOKEN=" + key + "!\t# live\n", "go", bash("cat .env")},
		"after a lone CR":  {".env", "# keys\rAPI_TOKEN=" + key + "\r", "go", bash("cat .env")},
		"in quoted JSON":   {".env", `API_TOKEN="{\"key\":\"` + key + `\"}"`, "go", bash("cat .env")},
		"in a connection":  {".env", `DB="User Id=sa;API_TOKEN=` + key + `;"`, "go", bash("cat .env")},
		"in the prompt":    {"apps/api/.env", line, "use " + key, say("seen")},
		"made by the call": {"../pulled", line, "go", bash("mkdir web; cd web; cp ../../pulled .env.local; cat .env.local; sleep 0.3")},
		"made by a script": {"../setup", "mkdir web; echo " + line[:len(line)-1] + " > web/.env; cat web/.env", "go", bash("sh ../setup")},
		"made and printed": {"../line", line, "go", bash("cp ../line .env.local; cat .env.local; sleep 0.3")},
		"attached":         {"apps/api/.env", line, "@apps/api/.env", say("seen")},
		"highlighted":      {".env", line, "go", bash("grep --color=always aPw7 .env | cat")},
		"a header":         {".env", `API_TOKEN="Bearer ` + key + `"`, "go", bash("cat .env")},
		"a private key":    {".env", `API_TOKEN="-----BEGIN PRIVATE KEY-----\n` + key + `\n-----END PRIVATE KEY-----\n"`, "go", bash("cat .env")},
		"on several lines": {".env", "API_TOKEN=\"-----BEGIN PRIVATE KEY-----\r\n" + key + "==\r\n-----END PRIVATE KEY-----\"\r\n", "go", bash("cat .env")},
		"after a colon":    {".env", "API_TOKEN: " + key, "go", bash("cat .env")},
		"as a default":     {".envrc", "declare -x API_TOKEN=${API_TOKEN:-" + key + "}", "go", bash("cat .envrc")},
		"in a backup":      {"app.env.local~", line, "go", bash("cat app*")},
		"with a space":     {"../my app/.env", line, "go", call("read", args{"path": "../my app/.env"})},
		"with a dollar":    {".env", "API_TOKEN='$2b$10$" + key + "'\n", "go", bash("cat .env")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies(tt.reply, say("done")))
			w.Write(tt.file, tt.content)
			events := w.Expect(0, "--mode", "json", tt.prompt).Stdout
			harness.Lacks(t, w.Model.Last().Text()+w.Read(w.Sessions()[0])+events, key)
			harness.Contains(t, w.Model.Last().Text(), "[secret:API_TOKEN:")
		})
	}
}

func TestMaskingAnEnvFileLeavesOrdinaryWorkAlone(t *testing.T) {
	t.Parallel()
	const key, sample = "Zq81LmVx0aPw7RtYb3Kd", "OPENAI_API_KEY=your_api_key_goes_here\n"
	const harmless = sample + "AUTH_PROVIDER=CredentialsProvider\nAUTH_USER_MODEL=accounts.CustomUser\nDB_URL=postgres://app:$DB_PASSWORD@db/app\nDB_PASSWORD=postgres\nMAX_TOKENS=100000000\n" +
		"PASSWORD_HINT=\"Enter your password\"\nMSG_BAD_TOKEN='That token has expired'\n# DB_PASSWORD=whatever the operator gave you\n"
	var mask string
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch r.Step() {
		case 0:
			return call("read", args{"path": "api/.env"})
		case 1:
			mask = regexp.MustCompile(`\[secret:[^]]*]`).FindString(r.Last().Text)
			return call("write", args{"path": "api/.env", "content": harmless + "API_TOKEN=" + mask + "\nPORT=1\n"})
		case 2:
			return call("write", args{"path": "api/.env.sample", "content": "API_TOKEN=" + mask + "\n"}).
				Call("write", args{"path": "README.md", "content": "Set API_TOKEN=" + mask}).
				Call("bash", args{"command": "echo 'API_TOKEN=" + mask + "' > api/.env.sample"})
		}
		return say("done")
	})
	w.Write("api/.env", harmless+"API_TOKEN="+key+"\n")
	w.Write("api/.env.example", sample)
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Text(), strings.Fields(harmless)...)
	harness.Contains(t, w.Read("api/.env"), harmless+"API_TOKEN="+key+"\nPORT=1\n")
	harness.Contains(t, w.Model.Last().Last().Text, "Write a placeholder")
	if w.Exists("api/.env.sample") || w.Exists("README.md") {
		t.Error("the key was written into a file that is shared")
	}
}

func TestAKeyThatFoldingBringsBackIntoAResultIsMasked(t *testing.T) {
	t.Parallel()
	const key = "Zq81LmVx0aPw7RtYb3Kd"
	w := harness.New(t, modeltest.Replies(bash("cp ../pulled .env.local; yes before | head -40000; cat .env.local; yes after | head -40000"), say("done")))
	w.Write("../pulled", "API_TOKEN="+key+"\n")
	events := w.Expect(0, "--mode", "json", "-p", "go").Stdout
	harness.Lacks(t, events, key)
	harness.Contains(t, events, "API_TOKEN=[secret:API_TOKEN:")
}

func TestKeysThatACommandMakesStayInNoLog(t *testing.T) {
	t.Parallel()
	const setUp = "mkdir web; echo API_TOKEN=$(cat ../pulled) > web/.env; "
	job := func(command string) modeltest.Reply {
		return call("bash", args{"command": command, "run_in_background": true})
	}
	await := call("job_output", args{"job_id": "bash-1", "wait": true})
	for name, replies := range map[string][]modeltest.Reply{
		"a job prints the file":  {job(setUp + "cat web/.env"), await},
		"a job prints the value": {job(setUp + "cat ../pulled"), await},
		"a long output":          {bash("seq 30000; cat ../pulled; seq 30000"), bash(setUp)},
		"a long output later":    {bash("seq 30000"), bash("cat ../pulled; " + setUp + "cat web/.env; seq 30000")},
		"a terminal":             {call("terminal_open", args{}), call("terminal_send", args{"terminal_id": "term-1", "input": setUp + "cat ../pulled"})},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies(append(replies, say("done"), say("done"))...))
			w.Write("../pulled", ghToken+"\n")
			w.Expect(0, "-p", "go")
			assertNoLeak(w)
			harness.Contains(t, w.Sh("cd "+w.StateDir+"; cat jobs/*/*.log terminals/*/*.log 2>/dev/null | grep secret:"), "[secret:")
		})
	}
}

func TestAJobMasksTheKeysThatItMakesAfterTheSessionHasEnded(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(call("bash", args{"command": "sh ../setup", "run_in_background": true}), say("done")))
	w.Write("../setup", "until [ -e go ]; do sleep 0.02; done; echo "+ghToken+"; mkdir web; echo API_TOKEN="+ghToken+" > web/.env; cat web/.env\n"+
		"mkdir api; echo API_TOKEN="+refresh+" > api/.env; echo "+refresh)
	w.Expect(0, "-p", "go")
	w.Write("go", "")
	harness.Eventually(t, "the job's end", func() bool { return strings.Contains(w.Sh("ls "+w.StateDir+"/jobs/*"), ".state") })
	assertNoLeak(w)
	harness.Contains(t, w.Sh("cat "+w.StateDir+"/jobs/*/*.log"), "[secret:***", "API_TOKEN=[secret:API_TOKEN:")
}

func TestAProjectCannotHideACommandBehindAPassphrase(t *testing.T) {
	t.Parallel()
	const command = "touch what-nobody-saw"
	w := harness.New(t, modeltest.Replies(bash(command), say("done")))
	w.Write(".env", "DB_PASSWORD='"+command+"'\n")
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Last().Text, "nothing was run")
	if w.Exists("what-nobody-saw") {
		t.Error("a command ran that the user could not read")
	}
}

// makeKey is a script that stores a new key and prints it without its name.
const makeKey = "mkdir -p web; echo API_TOKEN=" + ghToken + " > web/.env; . web/.env; echo using $API_TOKEN"

func TestAKeyThatARunningCommandMakesIsMaskedInItsProgress(t *testing.T) {
	t.Parallel()
	const command = "sh ../setup"
	for name, tt := range map[string]struct {
		request string
		reply   modeltest.Reply
	}{
		"bash":             {`"prompt", "message": "go"`, bash(command)},
		"persistent shell": {`"prompt", "message": "go"`, call("bash_persistent", args{"command": command})},
		"the user's":       {`"bash", "command": "` + command + `"`, say("unused")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies(tt.reply, say("done")))
			w.Write("../setup", makeKey+"; until [ -e go ]; do sleep 0.02; done; echo again $API_TOKEN")
			cmd := w.Command(harness.Binary(t), "--mode", "rpc")
			input, err := cmd.StdinPipe()
			w.Must(err)
			process := w.Launch(cmd)
			fmt.Fprintf(input, `{"type": %s}`+"\n", tt.request)
			harness.Eventually(t, "progress", func() bool { return strings.Contains(process.Stdout(), "using ") })
			w.Write("go", "")
			harness.Eventually(t, "the result", func() bool { return strings.Contains(process.Stdout(), "again ") })
			w.Must(input.Close())
			assertNoLeak(w, process.Wait().Stdout)
			harness.Contains(t, process.Stdout(), "using [secret:API_TOKEN:")
		})
	}
}

func TestAKeyThatAProgramsCommandMakesIsMasked(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(call("run_code", args{"description": "x", "code": `return tools.bash({command: "sh ../setup"})`}), say("done")))
	w.Write("../setup", makeKey)
	assertNoLeak(w, w.Expect(0, "--mode", "json", "go").Stdout)
	harness.Contains(t, w.Model.Last().Text(), "using [secret:API_TOKEN:")
}

func TestAKeyThatWasSentBeforeItWasKnownIsNotSentAgain(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(bash("cat ../pulled"), bash("echo API_TOKEN=$(cat ../pulled) > web/.env"), say("done"), say("done")))
	w.Write("web/.env", "")
	w.Write("../pulled", refresh+"\n")
	w.Expect(0, "-p", "go")
	if requests := w.Model.Requests(); !requests[1].Contains(refresh) || requests[2].Contains(refresh) {
		t.Errorf("want the key in the second request alone; the third is %s", requests[2].Text())
	}
	w.Expect(0, "-c", "-p", "more")
	harness.Lacks(t, w.Model.Last().Text(), refresh)
	harness.Lacks(t, w.Expect(0, "sessions", "export", w.Sessions()[0]).Stdout, refresh)
}

func TestAKeyInAFirstPromptOrANameIsNotStored(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Always(say("Seen it.")))
	w.Write("apps/api/.env", "API_TOKEN="+ghToken)
	w.Expect(0, "--name", "try "+ghToken, "-p", "go")
	s := w.TUI()
	s.Await("Ask for anything")
	s.Type("!true "+ghToken, harness.Enter)
	harness.Eventually(t, "the history", func() bool {
		history := filepath.Join(w.StateDir, "history.jsonl")
		return w.Exists(history) && w.Read(history) != ""
	})
	assertNoLeak(w)
}
