package secret

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

func texts(keys []Value) (all []string) {
	for _, key := range keys {
		all = append(all, key.Text)
	}
	return all
}

func assertShows(t *testing.T, text string, want ...string) {
	t.Helper()
	if got := texts(Printed(text)); !slices.Equal(got, want) {
		t.Errorf("%q shows %q, want %q", text, got, want)
	}
}

func TestKeysAreFoundUnderANameInAnyFormat(t *testing.T) {
	key := testenv.Key("named", 32)
	for _, form := range []string{
		`{"api_key": "%s", "n": 1}`, `{"accessToken":"%s"}`, `"body": "{\"client_secret\": \"%s\"}"`, `{'password': '%s'}`,
		"  token: %s\r\n", "config.yml:7:  - oauth_token: %s # mine", "client-key-data: %s", "aws_secret_access_key = %s", `secret = "%s"`,
		"spring.datasource.password=%s", "> Authorization: Bearer %s", `curl -H "X-Api-Key: %s"`, "authorization:Basic %s",
		"//registry.invalid/:_authToken=%s", `"auth": "%s"`, "<password>%s</password>", "machine a login b password %s",
		"origin https://me:%s@git.invalid/a.git (fetch)", "https://%s@git.invalid", "GET /v1?api_key=%s&page=2", "serve --token %s",
		"STRIPE_KEY: %s", "- name: API_TOKEN\n  value: %s", `{"name": "DB_PASSWORD", "value": "%s"}`, `<add key="ClearTextPassword" value="%s" />`,
		`["PATH=/bin","API_TOKEN=%s"]`, `apiKey := "%s"`, `'secret' => '%s',`, `headers["Authorization"] = "Bearer %s"`,
	} {
		assertShows(t, fmt.Sprintf(form, key), key)
	}
	assertShows(t, "https://hooks.slack.com/services/T01/B02/"+key, "T01/B02/"+key)
	assertShows(t, `{"secret":"ab\/`+key+`"}`, `ab\/`+key)
	assertShows(t, "password: CorrectHorse42", "CorrectHorse42")
	assertShows(t, `"db_pass": "c0rrect$h&rse(7"`, "c0rrect$h&rse(7")
}

func TestIDsHashesAndCodeAreNoKeys(t *testing.T) {
	for _, form := range []string{
		`"key": "%s"`, `"nextPageToken": "%s"`, "continuation_token: %s", "idempotency_key: %s", `"integrity": "sha512-%s=="`, "commit %s",
		"- name: BUILD_ID\n  value: %s", "CACHE_KEY: linux-x64-node18-modules # %s", `"public_key": "%s"`, "token_id: %s", "https://files.invalid/a?token=%s", "https://files.invalid/a?x=1&X-Amz-Security-Token=%s",
		"arn:aws:secretsmanager:eu-west-1:1:secret:%s", "token = decode(%s)", "password: ${%s}", "task-%s", "a/b h1:%s=", "pk_live_%s",
		"-----BEGIN CERTIFICATE-----\n%[1]s%[1]s\n-----END CERTIFICATE-----",
	} {
		assertShows(t, fmt.Sprintf(form, testenv.Key("id", 32)))
	}
	for _, text := range []string{
		"--- PASS: TestAddrStringAllocs/ipv4 (0.00s)", "token: oauth2AccessTokenFromCache,", "PrivateKey: testRSA2048PrivateKey,", "password = base64Password",
		"var MAX_TOKENS=4096,SAFETY_RATIO=.15,MIN_OUTPUT=1e3", "npm_config_fetch_retry_maxtimeout_of_the_registry_v2", "ghp_" + strings.Repeat("x", 36),
		"sk-learn-compatible-estimator-for-python3-projects", `api_key: "your-api-key-goes-here-123"`, maskStart + "API_TOKEN:0a1b2c3d4e5f]",
		`if block.Type == "RSA PRIVATE KEY" || line == "-----BEGIN PRIVATE KEY-----" {`,
	} {
		assertShows(t, text)
	}
}

func TestIssuersTokensAreFoundWhereverTheyStand(t *testing.T) {
	for _, i := range issuers {
		for _, prefix := range i.prefixes {
			key := prefix + testenv.Key(prefix, i.least)
			for _, form := range []string{"%s", "use %s.", "-%s\n", `"a\n%s"`, "x=%s;"} {
				for indent := range minToken {
					if text := strings.Repeat(" ", indent) + fmt.Sprintf(form, key); !slices.Equal(texts(Issued(text)), []string{key}) {
						t.Fatalf("%q shows %v", text, Issued(text))
					}
				}
			}
		}
	}
	signature := testenv.Key("signature", 43)
	assertShows(t, "eyJ"+testenv.Key("header", 17)+".eyJ"+testenv.Key("claims", 40)+"."+signature, signature)
}

func TestEachLineOfAPrivateKeyIsFound(t *testing.T) {
	const begin, end = "-----BEGIN OPENSSH PRIVATE KEY-----", "-----END OPENSSH PRIVATE KEY-----"
	lines := []string{testenv.Key("1", 64), testenv.Key("2", 30) + "+/" + testenv.Key("3", 32), testenv.Key("4", 14) + "=="}
	for _, between := range []string{"\n", "\r\n    ", `\n`, "\n+", "\nkeys/id:2:", "\\n\" +\n\t\""} {
		body := between + strings.Join(lines, between) + between
		for _, text := range []string{begin + body + end + "\n" + testenv.Key("after", 64), begin + body, body + end} {
			assertShows(t, text, lines...)
		}
	}
}

func TestAForgottenKeysMaskRestoresNoOtherKey(t *testing.T) {
	byTag := map[string]string{}
	for i := 0; ; i++ {
		key := testenv.Key(fmt.Sprint(i), 12)
		twin := byTag[tagFor(key, shortTag)]
		if byTag[tagFor(key, shortTag)] = key; twin == "" {
			continue
		}
		stale := maskStart + (*finder)(nil).clone().label(Value{"token", twin, true}, twin) + "]"
		AddValue(Value{"token", key, true})
		if text, _ := Restore(stale); text != stale {
			t.Errorf("the mask of %s gave %s", twin, text)
		}
		Add("STORED_TOKEN", twin)
		if text, _ := Restore(stale); text != twin {
			t.Errorf("once %s is stored under another name, its mask gives %s", twin, text)
		}
		return
	}
}

func TestAMiscopiedMaskIsNotTakenForText(t *testing.T) {
	key := testenv.Key("miscopied", 32)
	AddValue(Value{"token", key, true})
	mask := Mask(key)
	if text, _ := Restore(strings.Replace(mask, "token", "TOKEN", 1)); text != key {
		t.Errorf("under another name, the mask gives %s", text)
	}
	if _, uses := Restore(mask[:len(mask)-2] + "]"); len(uses) != 1 || uses[0].Value != "" {
		t.Errorf("without its last digit, the mask gives %v", uses)
	}
}
