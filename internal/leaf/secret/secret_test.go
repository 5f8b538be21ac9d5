package secret

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const (
	token    = "sk-ant-api03-Zq7Lm2Xv9Rt4Bn8Kc1Wd6Yh3Fj5Gs0PaUe7Io2NxTb4Vr9"
	password = `tr0ub"4dor&\3`
	keyLine  = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
	pem      = "-----BEGIN PRIVATE KEY-----\n" + keyLine + "\n-----END PRIVATE KEY-----"
)

func init() {
	AddEnvironment([]string{"ANTHROPIC_API_KEY=" + token, "PGPASSWORD=" + password, "DEPLOY_KEY=" + pem})
}

func TestWhichVariablesAreSecret(t *testing.T) {
	for pair, hidden := range map[string]string{
		"GH_TOKEN=ghp_16C7e42F292c6912E7710c838347Ae178B4a":                   "16C7e42F292c6912E7710c838347Ae178B4a",
		"npm_config__authToken=hunter2hunter2":                                "hunter2hunter2",
		"AWS_SECRET_ACCESS_KEY=/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY":      "K7MDENG",
		"SECRET_KEY_BASE=correct horse battery staple":                        "horse",
		"DATABASE_URL=postgres://app:s3cr%40t-pw@db.example.com/app":          "s3cr%40t-pw",
		"TOKEN_URL=https://example.com/hook/T0aB1cD2eF3gH4iJ5kL6mN7":          "T0aB1cD2eF3gH4iJ5kL6mN7",
		"DB_URL=postgres://app:n0t/esc#aped@${DB_HOST}:${DB_PORT}/app":        "n0t/esc",
		"JDBC_URL=jdbc:postgresql://db/app?user=a&password=jdbc-pw-1":         "jdbc-pw-1",
		"REMOTE=https://glpat-9aB8cD7eF6gH5iJ4kL3m@example.com/a.git":         "9aB8cD7e",
		"STORAGE=AccountName=a;AccountKey=Xy7Zw6Vu5Ts4Rq3Po2Nm1Lk==;Suffix=x": "Xy7Zw6Vu",
		"MYSQL_DSN=app:my/sql@pw-1@tcp(db:3306)/app?parseTime=true":           "my/sql@pw-1",
		"LOCAL_DSN=app:local-pw-22@/app":                                      "local-pw-22",
		"OTHER_DSN=app:${DB_PASSWORD}@tcp(db)/app":                            "",
		"IMAGE=node:22.11-alpine3@sha256:0a1b":                                "",
		"CACHE_URL=redis://app:${CACHE_PASSWORD}@${CACHE_HOST}/0":             "",
		"PROFILE=https://example.com:8443/people/Ann7/@home":                  "",
		"KEYCLOAK_URL=https://sso.example.com:8443/realms/dev":                "",
		"KEYCLOAK_REALM=customers-2024":                                       "",
		"AUTH_TOKEN_URL=https://sso.example.com/oauth2/token":                 "",
		"SSH_KEY_PATH=keys/id_ed25519":                                        "",
		"SSH_KEY=/usr/nobody/.ssh/id_ed25519":                                 "",
		"SSH_AUTH_SOCK=/nowhere/agent.4711":                                   "",
		"TOKENIZERS_PARALLELISM=false":                                        "",
		"POSTGRES_PASSWORD=postgres":                                          "",
		"MAX_TOKENS=100000000":                                                "",
		"GIT_CONFIG_KEY_0=url.ssh.insteadOf.example":                          "",
		"SONAR_PROJECT_KEY=acme-billing-service-v2":                           "",
		"STRIPE_KEY=sk_live_4eC39HqLyjWDarjtT1zdp7dc":                         "4eC39Hq",
		"MAPS_API_KEY=plain-words-as-a-key":                                   "plain-words",
		"MNEMONIC=abandon ability able about above absent":                    "ability",
		"AUTH_REALM=Restricted Area":                                          "",
		"SMTP_PASSWORD=********":                                              "",
		"PWD=elsewhere/project-2":                                             "",
	} {
		AddEnvironment([]string{pair})
		masked := Mask(pair)
		if hidden == "" && masked != pair || hidden != "" && strings.Contains(masked, hidden) {
			t.Errorf("%s became %s", pair, masked)
		}
		if restored, _ := Restore(masked); restored != pair {
			t.Errorf("%s came back as %s", pair, restored)
		}
	}
}

func TestWhichPrintedSettingsAreKeys(t *testing.T) {
	const key = "Zq81LmVx0aPw"
	for line, isKey := range map[string]bool{
		"API_TOKEN=%s\r\n":                                          true,
		"vendor/x/.env:3:export DB_PASSWORD='%s'":                   true,
		`declare -x AUTHORIZATION="Bearer %s"`:                      true,
		`    "STRIPE_KEY=%s",`:                                      true,
		"DEBUG=trueAPI_TOKEN=%s\x00HOME=/":                          true,
		"DATABASE_URL=postgres://app:%s@db/app":                     true,
		"SECRET_KEY_BASE=%s":                                        true,
		"S3_KEY=exports/2024/q1/orders-v2.csv # %s":                 false,
		"KEY_ALG=ecdsa-sha2-nistp256 # %s":                          false,
		"AUTH_COMMIT=3f786850e387550fdab836ed7e6dc881de23001b # %s": false,
		"BUILD_ID=%s":                                           false,
		"PUBLIC_KEY=%s":                                         false,
		"api_key=%s,":                                           false,
		`env = append(env, "API_TOKEN=%s")`:                     false,
		"API_TOKEN=$(vault read %s)":                            false,
		"API_TOKEN=decode(%s)":                                  false,
		"API_TOKEN=settings.%s":                                 false,
		"SSH_KEY=/usr/%s":                                       false,
		"API_TOKEN=your_api_token_here_123 # %s":                false,
		"STORAGE_KEY=UserPreferencesStorage # %s":               false,
		"DATABASE_URL=postgres://app:secret1@db/%s":             false,
		"CACHE_KEY=%s-3f786850e387550fdab836ed7e6dc881de23001b": false,
	} {
		line = fmt.Sprintf(line, key)
		if keys := Printed(line); isKey != (len(keys) > 0) || isKey && keys[0].Text != key {
			t.Errorf("%q shows %v", line, keys)
		}
	}
}

func TestPiecesOfATokenAreMaskedAndCommonTextIsNot(t *testing.T) {
	for _, piece := range []string{token[:30], token[25:], token[20:40], keyLine} {
		if masked := Mask("a " + piece + "…"); !strings.HasPrefix(masked, "a [secret:") || !strings.HasSuffix(masked, "]…") {
			t.Errorf("%s became %s", piece, masked)
		}
	}
	for _, common := range []string{"keys begin with sk-ant-api03-", "-----BEGIN PRIVATE KEY-----\nother"} {
		if masked := Mask(common); masked != common {
			t.Errorf("%s became %s", common, masked)
		}
	}
}

func TestMaskingTwiceLosesNoValue(t *testing.T) {
	const text = "BILLING_KEY_ENV=BILLING_ACCESS_TOKEN\nBILLING_ACCESS_TOKEN=Hn4vB9sQ2eXw6Jc1Tz\nSHOP_SECRET_API_KEY=YOUR_SHOP_SECRET_API_KEY"
	AddEnvironment(strings.Fields(text))
	masked := Mask(Mask(text))
	if restored, _ := Restore(masked); restored != text || strings.Contains(masked, "Hn4v") || !strings.Contains(masked, "\nSHOP_SECRET_API_KEY=") {
		t.Errorf("masked as %q, restored as %q", masked, restored)
	}
}

func TestOnlyRealMasksAreRestored(t *testing.T) {
	const example = "[secret:GH_TOKEN:1a2b3c]"
	if text, uses := Restore(example); text != example || uses != nil {
		t.Errorf("the example gave %q, %v", text, uses)
	}
	stale := maskStart + withChecksum("OLD_TOKEN:"+tagFor("no longer set", shortTag)) + "]"
	if text, uses := Restore(stale); text != stale || len(uses) != 1 || uses[0].Value != "" {
		t.Errorf("a mask from another run gave %q, %v", text, uses)
	}
}

func TestTwoValuesThatShareATagAreBothRestored(t *testing.T) {
	byLabel := map[string]string{}
	for i := 0; ; i++ {
		line := fmt.Sprint("line#", i, "#of-a-key")
		label := tagFor(line, shortTag)
		if twin := byLabel[label]; twin != "" {
			Add("LONG_KEY", twin)
			Add("LONG_KEY", line)
			both := twin + " " + line
			if text, uses := Restore(Mask(both)); len(uses) != 2 || text != both {
				t.Errorf("%s came back as %s", both, text)
			}
			return
		}
		byLabel[label] = line
	}
}

func TestStreamsAndJSONLoseNothingAndLeakNothing(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SampledFrom([]string{token, password, pem, token[:9], "s", "tr", "\n", "é", `"`, `\`, "plain text "})
		text := strings.Join(rapid.SliceOf(parts).Draw(t, "parts"), "")
		check := func(how, masked, restored string) {
			if restored != text || strings.Contains(masked, token[13:21]) || strings.Contains(masked, "4dor") || strings.Contains(masked, keyLine[8:16]) {
				t.Fatalf("%s: masked as %q, restored as %q", how, masked, restored)
			}
		}

		var out strings.Builder
		w := NewWriter(&out)
		for rest := text; rest != ""; {
			n := min(rapid.IntRange(1, 70).Draw(t, "chunk"), len(rest))
			_, _ = io.WriteString(w, rest[:n])
			pending := w.Suspend()
			rest, w = rest[n:], NewWriter(&out)
			w.Resume(pending)
		}
		_ = w.Flush()
		restored, _ := Restore(out.String())
		check("stream", out.String(), restored)
		if again := Mask(out.String()); again != out.String() {
			t.Fatalf("masking twice gave %q", again)
		}

		encoded, _ := json.Marshal([]string{text})
		masked := MaskJSON(encoded)
		back, _ := RestoreJSON(masked)
		var decoded []string
		if err := json.Unmarshal(back, &decoded); err != nil || !json.Valid(masked) {
			t.Fatalf("%s: %v", masked, err)
		}
		check("JSON", string(masked), decoded[0])
	})
}

func TestAStoredLogIsMaskedInPlace(t *testing.T) {
	dir := t.TempDir() + "/"
	for _, before := range []int{0, 256<<10 - 5, 256 << 10} { // around the border of two reads
		padding := strings.Repeat(".", before)
		if err := os.WriteFile(dir+"log", []byte(padding+token+"\n"+password), 0o600); err != nil {
			t.Fatal(err)
		}
		MaskStored(dir)
		stored, _ := os.ReadFile(dir + "log")
		got := strings.TrimPrefix(string(stored), padding)
		if want := "[secret:" + strings.Repeat("*", len(token)-9) + "]\n[secret:****]"; got != want {
			t.Errorf("after %d bytes: %.200q", before, got)
		}
		if _, uses := Restore(got); len(uses) != 2 || uses[0].Value != "" {
			t.Errorf("it could be written back in place of the value: %v", uses)
		}
	}
}

func BenchmarkWriter(b *testing.B) {
	chunk := bytes.Repeat([]byte("ok  \tgithub.com/example/project/internal/store\t0.412s\n"), 1200)
	w := NewWriter(io.Discard)
	b.SetBytes(int64(len(chunk)))
	for b.Loop() {
		_, _ = w.Write(chunk)
	}
}
