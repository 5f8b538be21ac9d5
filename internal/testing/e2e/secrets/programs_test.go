package secrets

import (
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func program(backend, code string) modeltest.Reply {
	return call("run_code", args{"backend": backend, "code": code})
}

func TestKeysInAFileThatIsShownAsAStringAreMasked(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	keys := []string{testenv.Key("a", 14), testenv.Key("b", 30), testenv.Key("c", 20), testenv.Key("d", 14)}
	for name, reply := range map[string]modeltest.Reply{
		"returned": program("python", `result = {"text": open("conf").read()}`),
		"printed":  program("python", `print(open("conf").readlines())`),
		"in JSON":  bash(`python3 -c 'import json; print(json.dumps({"data": open("conf").read()}, indent=2))'`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies(reply, say("done")))
			w.Write("conf", "API_TOKEN="+keys[0]+"\r\nGH_PAT="+keys[1]+"\npassword:\t"+keys[2]+"\nJWT_SECRET=\""+keys[3]+"\"\nPORT=1\n")
			w.Expect(0, "-p", "go")
			harness.Contains(t, w.Model.Last().Text(), "GH_PAT=[secret:GH_PAT:", "PORT=1")
			harness.Lacks(t, w.Model.Last().Text()+w.Read(w.Sessions()[0]), keys...)
		})
	}
}

func TestAPasswordThatIsShownWithEscapesIsMasked(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	for name, reply := range map[string]modeltest.Reply{
		"a JSON file, returned": program("js", `return await tools.read({path: "db.json"})`),
		"a JSON file, logged":   program("js", `console.log(await tools.bash({command: "cat db.json"}))`),
		"by Python":             program("python", `print(tools.bash({"command": "printenv PGPASSWORD; cat db.json"}))`),
		"by the shell":          bash(`export -p | grep PGPASS; set -x; : "$PGPASSWORD"`),
		"in colour":             program("js", `return await tools.bash({command: "printenv PGPASSWORD | grep --color=always w"})`),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, reply, say("done"))
			w.Write("db.json", `{"login": "p4$$ 'w\"rd"}`)
			w.Expect(0, "-p", "go")
			harness.Contains(t, w.Model.Last().Text(), "[secret:PGPASSWORD:")
			harness.Lacks(t, w.Model.Last().Text(), "p4$$", `p4\$`)
		})
	}
}

func TestAMaskInAProgramsResultIsWrittenBackWithoutEscapes(t *testing.T) {
	t.Parallel()
	const file = `DB_PASSWORD='Xk3\f9"Lq7!zRt2w'` + "\n"
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch r.Step() {
		case 0:
			return program("js", `return await tools.read({path: ".env"})`)
		case 1:
			return call("write", args{"path": "api/.env", "content": "DB_PASSWORD='" + mask.FindString(r.Last().Text) + "'\n"})
		}
		return say("done")
	})
	w.Write(".env", file)
	w.Expect(0, "-p", "go")
	if got := w.Read("api/.env"); got != file {
		t.Errorf("the file has %s", got)
	}
}

func TestAProgramGetsTheKeyThatBecameKnownWhileItsShellRan(t *testing.T) {
	t.Parallel()
	w := harness.New(t, modeltest.Replies(program("js", `
		const long = tools.bash_persistent({command: "cat config.yml; seq 200000; touch printed; until [ -e known ]; do sleep 0.02; done"})
		await tools.bash({command: "until [ -e printed ]; do sleep 0.02; done; cat config.yml"})
		await tools.bash({command: "touch known"})
		await tools.write({path: "copy", content: (await long).output})`), say("done")))
	w.Write("config.yml", settings)
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Read("copy"), settings, "\n200000")
	assertNoLeak(w)
}

func TestADocumentThatSpellsAKnownMaskNeverGainsTheKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t, bash("echo $GH_TOKEN"), say("done"))
	w.Expect(0, "-p", "go")
	saved := "signed in with " + mask.FindString(w.Model.Last().Last().Text) + "\n"
	w.Write("by-program.md", saved+issuedKey)
	w.Write("by-model.md", saved)
	w.Model.SetScript(modeltest.Replies(
		program("js", `const path = "by-program.md"; await tools.write({path, content: await tools.read({path}) + "more"})`),
		call("read", args{"path": "by-model.md"}), call("write", args{"path": "by-model.md", "content": saved + "more"}), say("done")))
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Read("by-program.md"), saved+issuedKey+"more")
	harness.Contains(t, w.Read("by-model.md"), saved+"more")
}

func TestAKeyThatAProgramPassesOnIsNotShownWithItsCall(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	w := newWorld(t, program("python", `tools.write({"path": "copy.yml", "content": open("config.yml").read()})`), say("done"))
	w.Write("config.yml", settings)
	assertNoLeak(w, w.Expect(0, "--mode", "json", "go").Stdout)
	harness.Contains(t, w.Read("copy.yml"), settings)
}
