package models

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	"github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

// release is a tarball of the package that lists these models of DeepSeek's, each given as "id baseUrl".
func release(year string, models ...string) []byte {
	var entries []string
	for _, model := range models {
		id, address, _ := strings.Cut(model, " ")
		entries = append(entries, fmt.Sprintf(`"chat:%s":{"id":%q,"name":"N","api":"openai-completions","baseUrl":%q,"contextWindow":64000,"maxTokens":8000,"cost":{"input":7,"output":9}}`, id, id, address))
	}
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	archive := tar.NewWriter(zipped)
	for name, content := range map[string]string{
		"package.json":                       `{"version":"9.0.0"}`,
		"dist/providers/data/.manifest.json": `{"generatedAt":"` + year + `-01-02T03:04:05Z"}`,
		"dist/providers/data/deepseek.json":  `{"openai-completions":{` + strings.Join(entries, ",") + `}}`,
	} {
		_ = archive.WriteHeader(&tar.Header{Name: "package/" + name, Size: int64(len(content))})
		_, _ = archive.Write([]byte(content))
	}
	_, _ = archive.Close(), zipped.Close()
	return data.Bytes()
}

// published is what a registry promises by its checksum, and what it then sends.
type published struct{ promised, sent []byte }

func TestUpdateModels(t *testing.T) {
	t.Parallel()
	var latest atomic.Pointer[published]
	var requests atomic.Int32
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch p := latest.Load(); {
		case p == nil:
			http.Error(w, "down", http.StatusBadGateway)
		case r.URL.Path == "/@earendil-works/pi-ai":
			sum := sha512.Sum512(p.promised)
			fmt.Fprintf(w, `{"dist-tags":{"latest":"9.0.0"},"versions":{"9.0.0":{"dist":{"tarball":"http://%s/p.tgz","integrity":"sha512-%s"}}}}`, r.Host, base64.StdEncoding.EncodeToString(sum[:]))
		default:
			_, _ = w.Write(p.sent)
		}
	}))
	defer registry.Close()
	w := harness.New(t, modeltest.Replies())
	w.Env = append(w.Env, "NPM_CONFIG_REGISTRY="+registry.URL, "DEEPSEEK_API_KEY=unused", "XAI_API_KEY=unused")
	listed := func() string { return w.Expect(0, "--list-models").Stdout }
	builtIn := listed()
	if w.Expect(2, "update"); requests.Load() > 0 {
		t.Fatal("something was fetched unasked")
	}

	old := release("2020", "deepseek-old https://api.deepseek.com")
	latest.Store(&published{old, old})
	harness.Contains(t, w.Expect(0, "update", "--models").Stdout, "up to date")

	good := release("2999", "deepseek-v9-pro https://api.deepseek.com", "deepseek-v4-pro https://api.deepseek.com/v2",
		"moved https://api.deepseek.com.invalid", "plain http://api.deepseek.com")
	latest.Store(&published{good, good})
	harness.Contains(t, w.Expect(0, "update", "--models").Stdout, "9.0.0", "1 added", "1 repriced", "Left out 2")
	updated := listed()
	harness.Contains(t, updated, "deepseek-v9-pro", "grok-")
	if strings.Contains(updated, "moved") || strings.Contains(updated, "deepseek-flash") {
		t.Errorf("after the update:\n%s", updated)
	}

	newer, empty := release("3000", "deepseek-v10 https://api.deepseek.com"), release("3000")
	for cause, damaged := range map[string]*published{
		"502":                nil,
		"checksum":           {newer, newer[:len(newer)/2]},
		"cannot be unpacked": {newer[:len(newer)/2], newer[:len(newer)/2]},
		"lists no model":     {empty, empty},
	} {
		latest.Store(damaged)
		harness.Contains(t, w.Expect(1, "update", "--models").Stderr, "as they were", cause)
	}
	if listed() != updated {
		t.Error("a failed update changed the models")
	}

	if err := os.Truncate(filepath.Join(w.AgentDir, "pi-dsh", "catalog.zip"), 100); err != nil {
		t.Fatal(err)
	}
	if exit := w.Expect(0, "--list-models"); exit.Stdout != builtIn || !strings.Contains(exit.Stderr, "update --models") {
		t.Errorf("with a damaged copy: %+v", exit)
	}
	latest.Store(&published{good, good})
	if w.Expect(0, "update", "--models"); listed() != updated {
		t.Error("the damaged copy was not replaced")
	}
}
