package signin_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/internal/testing/testenv"
)

const claudeOnBedrock = "amazon-bedrock/us.anthropic.claude-opus-5-5"

type awsKeys struct{ id, secret, token string }

var (
	longTerm      = awsKeys{"AKIALONGTERM", "long-term-secret-0123456789", ""}
	temporary     = awsKeys{"ASIATEMPORARY", "temporary-secret-0123456789", "session-token-0123456789"}
	signatureForm = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=(\w+)/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)$`)
)

// signedBy works Signature Version 4 out from what arrived, without the library that made it.
func signedBy(keys awsKeys, region, service string) func(*http.Request, []byte) (int, string) {
	return func(r *http.Request, body []byte) (int, string) {
		parts, stamp := signatureForm.FindStringSubmatch(r.Header.Get("Authorization")), r.Header.Get("X-Amz-Date")
		at, err := time.Parse("20060102T150405Z", stamp)
		scope := at.Format("20060102") + "/" + region + "/" + service + "/aws4_request"
		if parts == nil || err != nil || time.Since(at).Abs() > 5*time.Minute || parts[1] != keys.id || parts[2] != scope || r.Header.Get("X-Amz-Security-Token") != keys.token {
			return http.StatusForbidden, "The security token included in the request is invalid"
		}
		r.Header.Set("Host", r.Host)
		r.Header.Set("Content-Length", fmt.Sprint(len(body)))
		path, query, _ := strings.Cut(r.RequestURI, "?")
		canonical := r.Method + "\n" + strings.NewReplacer("%", "%25", ":", "%3A").Replace(path) + "\n" + query + "\n"
		for name := range strings.SplitSeq(parts[3], ";") {
			if r.Header.Values(name) == nil {
				return http.StatusForbidden, "the signed header " + name + " was not sent"
			}
			canonical += name + ":" + strings.Join(r.Header.Values(name), ",") + "\n"
		}
		canonical += fmt.Sprintf("\n%s\n%x", parts[3], sha256.Sum256(body))
		key := []byte("AWS4" + keys.secret)
		for _, step := range append(strings.Split(scope, "/"), fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", stamp, scope, sha256.Sum256([]byte(canonical)))) {
			mac := hmac.New(sha256.New, key)
			mac.Write([]byte(step))
			key = mac.Sum(nil)
		}
		if fmt.Sprintf("%x", key) != parts[4] {
			return http.StatusForbidden, "The request signature we calculated does not match"
		}
		return 0, ""
	}
}

func (w *world) serveBedrock(region string, keys awsKeys) {
	w.serveModel("bedrock-runtime."+region+".amazonaws.com", signedBy(keys, region, "bedrock"))
}

func (k awsKeys) variables() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + k.id, "AWS_SECRET_ACCESS_KEY=" + k.secret, "AWS_SESSION_TOKEN=" + k.token}
}

// Pi signs with Amazon's JavaScript SDK, so it is an outside judge of signedBy.
func TestTheBedrockStandInAcceptsPi(t *testing.T) {
	pi := testenv.Need(t, "pi")
	w := newWorld(t, toolTurn)
	near := httptest.NewServer(http.HandlerFunc(w.route))
	defer near.Close()
	w.serveModel(near.Listener.Addr().String(), signedBy(temporary, "eu-west-1", "bedrock"))
	w.Write(filepath.Join(w.AgentDir, "models.json"), `{"providers":{"amazon-bedrock":{"baseUrl":"`+near.URL+`"}}}`)
	w.setenv(append(temporary.variables(), "AWS_REGION=eu-west-1", "AWS_BEDROCK_FORCE_HTTP1=1", "NO_PROXY=127.0.0.1")...)
	const model = "amazon-bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0"
	exit := w.Launch(w.Command(pi, "--offline", "--no-session", "--model", model, "-p", "go")).Wait()
	harness.Contains(t, exit.Stdout+exit.Stderr, "the tool said ran")
	fromPi := w.Model.Last()
	w.works(model)
	if ours := w.Model.Last(); ours.Path != fromPi.Path || ours.Get("additionalModelRequestFields.thinking.type").Str != fromPi.Get("additionalModelRequestFields.thinking.type").Str {
		t.Errorf("%s %s, but Pi sends %s %s", ours.Path, ours.Get("additionalModelRequestFields"), fromPi.Path, fromPi.Get("additionalModelRequestFields"))
	}
}

func TestBedrockWithKeysInTheEnvironment(t *testing.T) {
	w := newWorld(t, toolTurn)
	harness.Lacks(t, w.Expect(0, "--list-models").Stdout, "amazon-bedrock")
	harness.Lacks(t, w.fails(claudeOnBedrock, "found no credentials", "pi-dsh login amazon-bedrock"), "etry")

	w.setenv(temporary.variables()...)
	harness.Contains(t, w.Expect(0, "--list-models").Stdout, "amazon-bedrock")
	w.serveBedrock("us-east-1", temporary)
	w.works(claudeOnBedrock)
	w.serveBedrock("eu-west-3", temporary)
	w.works("amazon-bedrock/arn:aws:bedrock:eu-west-3:123456789012:application-inference-profile/abc")
	if n := w.requests("bedrock-runtime.eu-west-3.amazonaws.com/model/arn%3Aaws%3Abedrock%3Aeu-west-3%3A123456789012%3Aapplication-inference-profile%2Fabc/converse-stream"); n != 2 {
		t.Errorf("%d requests in %v", n, w.seen)
	}
	w.setenv("AWS_SECRET_ACCESS_KEY=mistyped-secret-0123456789")
	w.fails(claudeOnBedrock, "does not match", "AWS_PROFILE")

	w.setenv("AWS_BEARER_TOKEN_BEDROCK="+goodKey, "AWS_DEFAULT_REGION=us-west-2")
	w.serveModel("bedrock-runtime.us-west-2.amazonaws.com", wantsHeader("Authorization", "Bearer "+goodKey))
	w.works(claudeOnBedrock)
}

func TestBedrockWithAProfileThatAssumesARole(t *testing.T) {
	w := newWorld(t, toolTurn)
	w.Write(filepath.Join(w.Home, ".aws", "credentials"), "[base]\naws_access_key_id="+longTerm.id+"\naws_secret_access_key="+longTerm.secret+"\n")
	w.Write(filepath.Join(w.Home, ".aws", "config"), "[profile work]\nregion=us-east-2\nsource_profile=base\nrole_arn=arn:aws:iam::123456789012:role/coder\n")
	w.serve("sts.us-east-2.amazonaws.com", func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if status, _ := signedBy(longTerm, "us-east-2", "sts")(r, body); status != 0 {
			rw.WriteHeader(status)
			return
		}
		// The keys that the run gets first are dead on arrival, as if they had been revoked.
		keys := temporary
		if w.requests("sts.") == 2 {
			keys = awsKeys{"ASIAREVOKED", "revoked-secret-0123456789", "revoked"}
		}
		fmt.Fprintf(rw, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey>
			<SessionToken>%s</SessionToken><Expiration>%s</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
			keys.id, keys.secret, keys.token, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
	})
	w.serveBedrock("us-east-2", temporary)
	harness.Contains(t, w.pipe("werk\n", 1, "auth", "login", "bedrock").Stderr, "nothing was saved", "werk")
	harness.Contains(t, w.pipe("work\n", 0, "auth", "login", "bedrock").Stdout, "it works")
	w.works(claudeOnBedrock)
	if n := w.requests("sts."); n != 3 {
		t.Errorf("the role was assumed %d times", n)
	}
}

func TestABrokenBedrockStreamIsAskedForAgain(t *testing.T) {
	w := newWorld(t, modeltest.Replies(
		modeltest.Say("half").Cut(), modeltest.Say("half").ThenError("try later"), modeltest.Fail(http.StatusTooManyRequests, "slow down"),
		modeltest.Say("whole").WithUsage(modeltest.Usage{Input: 7, Output: 5, CacheRead: 300, CacheWrite: 20}),
	))
	w.setenv(longTerm.variables()...)
	w.serveBedrock("us-east-1", longTerm)
	if said := w.Expect(0, "--model", claudeOnBedrock, "-p", "go").Stdout; said != "whole\n" {
		t.Errorf("it printed %q", said)
	}
	messages := w.Entries("message")
	if usage := messages[len(messages)-1].Get("message.usage.[input,output,cacheRead,cacheWrite]").Raw; usage != "[7,5,300,20]" {
		t.Errorf("usage %s", usage)
	}
}
