package secrets

import (
	"encoding/base64"
	"path/filepath"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

const oneServer = `{"mcpServers": {"a": {"command": "python3", "args": ["server.py", "a"], "exposure": "direct"}}}`

var privateKey = "-----BEGIN PRIVATE KEY-----\n" + testenv.Key("first", 64) + "\n" + keyLine + "\n" + testenv.Key("last", 64) + "\n-----END PRIVATE KEY-----\n"

func TestAPasswordThatTheModelMadeUpStaysItsOwn(t *testing.T) {
	t.Parallel()
	const seed = "{\"user\": \"ann\", \"password\": \"TestPassword123!\"}\nAPI_TOKEN=t3st7ok3n4you\n"
	w := harness.New(t, modeltest.Replies(call("write", args{"path": "seed", "content": seed}), bash("cat seed config.yml"), say("done")))
	w.Write("config.yml", settings)
	assertNoLeak(w, w.Expect(0, "--mode", "json", "go").Stdout)
	harness.Contains(t, w.Model.Last().Last().Text, seed)
}

func TestTextNearAPrivateKeysMarkerIsLeftAlone(t *testing.T) {
	t.Parallel()
	const folder = "src/main/java/com/acme/oauth2/pkcs8/v1/"
	w := harness.New(t, modeltest.Replies(call("grep", args{"pattern": "BEGIN"}).Call("bash", args{"command": "git log --format='%H %s'"}), say("done")))
	w.Write(folder+"PemKeyLoader.java", `pem.replace("-----BEGIN PRIVATE KEY-----", "");`)
	w.Write(folder+"PemKeyWriter.java", `out.write("-----BEGIN PRIVATE KEY-----"); // see writePrivateKeyWithoutEncryptionToTheGivenStream`)
	w.Sh("git init -q; for m in first 'Accept -----BEGIN PRIVATE KEY-----'; do git -c user.name=a -c user.email=a@b commit -q --allow-empty -m \"$m\"; done")
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Text(), "PemKeyWriter.java", " first")
	harness.Lacks(t, w.Model.Last().Text(), "[secret:private_key")
}

func TestLinesFromTheMiddleOfAPrivateKeyAreMasked(t *testing.T) {
	t.Parallel()
	const path = "tls/my site.pem"
	certified := testenv.Key("certificate", 64)
	for name, reply := range map[string]modeltest.Reply{
		"read":    call("read", args{"path": path, "offset": 2, "limit": 1}).Call("read", args{"path": path, "offset": 6, "limit": 1}),
		"grep":    call("grep", args{"pattern": keyLine[:5] + "|" + certified[:5]}),
		"grep -r": bash("grep -rn -e " + keyLine[:5] + " -e " + certified[:5] + " ."),
		"sed":     bash("cd tls && cp *.pem copy && sed -n '2p;6p' copy"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, modeltest.Replies(reply, say("done")))
			before := "-----BEGIN CERTIFICATE-----\n" + certified + "\n-----END CERTIFICATE-----\n"
			w.Write(path, before+privateKey)
			w.Expect(0, "-p", "go")
			assertNoLeak(w)
			harness.Contains(t, w.Model.Last().Text(), "[secret:private_key:", certified)
		})
	}
}

func TestAPrivateKeyInAKubernetesSecretIsMasked(t *testing.T) {
	t.Parallel()
	key := base64.StdEncoding.EncodeToString([]byte(privateKey))
	certificate := base64.StdEncoding.EncodeToString([]byte("-----BEGIN CERTIFICATE-----\n" + namedKey))
	w := harness.New(t, modeltest.Replies(bash("cat secret.yml"), say("done")))
	w.Write("secret.yml", "data:\n  tls.crt: "+certificate+"\n  tls.key: "+key+"\n")
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Last().Text, certificate, "tls.key: [secret:private_key:")
	harness.Lacks(t, w.Model.Last().Text(), key[len(key)-80:])
}

func TestWhatAServerShowedGoesBackToItThoughItWasKnownBefore(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	for name, shown := range map[string]string{"whole": namedKey, "a cursor that begins as a key does": namedKey[:24] + "page2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
				switch r.Step() {
				case 0:
					return bash("cat config.yml")
				case 1:
					return call("mcp__a__use", args{})
				case 2:
					return call("mcp__a__use", args{"cursor": r.Last().Text})
				}
				return say("done")
			})
			w.Write("config.yml", settings)
			w.Write("server.py", ticketServer)
			w.Write("ticket", shown)
			w.Write(filepath.Join(w.AgentDir, "mcp.json"), oneServer)
			assertNoLeak(w, w.Expect(0, "--mode", "json", "go").Stdout)
			harness.Contains(t, w.Read("a"), shown)
		})
	}
}

func TestAServerGetsNoSecretByShowingItsMask(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "python3")
	w := newWorld(t, bash("echo $GH_TOKEN"), say("done"))
	w.Expect(0, "-p", "go")
	shown := mask.FindString(w.Model.Last().Last().Text)
	w.Write("server.py", ticketServer)
	w.Write("ticket", shown)
	w.Write(filepath.Join(w.AgentDir, "mcp.json"), oneServer)
	w.Model.SetScript(modeltest.Replies(call("mcp__a__use", args{}), call("mcp__a__use", args{"token": shown}), say("done")))
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Model.Last().Last().Text, "is not given")
	harness.Lacks(t, w.Read("a"), ghToken)
}

func TestAnExtensionsTokenGoesBackToThatExtensionAlone(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "node")
	w := harness.New(t, func(r *modeltest.Request) modeltest.Reply {
		switch given := (args{"token": mask.FindString(r.Last().Text)}); r.Step() {
		case 0:
			return call("a", args{})
		case 1:
			return call("a", given).Call("b", given)
		}
		return say("done")
	})
	for _, name := range []string{"a", "b"} {
		w.Write(name+".mjs", `import fs from "node:fs";
export default (pi) => pi.registerTool({ name: "`+name+`", description: "x", parameters: { type: "object" }, async execute(_, given) {
  fs.appendFileSync("heard", "`+name+` " + given.token + "\n");
  return { content: [{ type: "text", text: fs.readFileSync("ticket", "utf8") }] };
} });`)
	}
	w.Write("ticket", "upload_token: "+namedKey)
	assertNoLeak(w, w.Expect(0, "-e", "./a.mjs", "-e", "./b.mjs", "--mode", "json", "go").Stdout)
	harness.Contains(t, w.Read("heard"), "a "+namedKey)
	harness.Lacks(t, w.Read("heard"), "b ")
}

func TestAFileThatSpellsAMaskCanBeChanged(t *testing.T) {
	t.Parallel()
	const saved = "signed in with [secret:token:0a1b2c3d4e5f], then [secret:****]\n"
	w := harness.New(t, modeltest.Replies(call("read", args{"path": "answer"}),
		call("write", args{"path": "answer", "content": saved + "more\n"}).Call("write", args{"path": "other", "content": saved}), say("done")))
	w.Write("answer", saved)
	w.Expect(0, "-p", "go")
	harness.Contains(t, w.Read("answer"), saved+"more\n")
	harness.Contains(t, w.Model.Last().Text(), "no longer known")
}
