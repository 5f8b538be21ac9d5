package debuglog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/leaf/secret"
)

const key = "sk-test-0123456789abcdefghij"

func faulty() error { panic("broke on " + key) }

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(string(data), key) {
		t.Errorf("%s holds the secret", path)
	}
	return string(data)
}

func TestAPanicsStackIsSavedOnceOrElseReturned(t *testing.T) {
	secret.Add("KEY", key)
	path := filepath.Join(t.TempDir(), "state", "panics.log")
	SavePanicsIn(path)
	for range 3 {
		if err := Guard(faulty); !strings.Contains(err.Error(), path) || strings.Contains(err.Error(), key) {
			t.Errorf("err = %v", err)
		}
	}
	if saved := read(t, path); strings.Count(saved, "debuglog.faulty") != 1 {
		t.Errorf("want one stack in:\n%s", saved)
	}
	SavePanicsIn(filepath.Join(path, "cannot be made"))
	if err := Guard(faulty); !strings.Contains(err.Error(), "debuglog.faulty") {
		t.Errorf("the stack was lost: %v", err)
	}
}

func TestOutputIsLoggedByLineHoweverItIsCut(t *testing.T) {
	secret.Add("KEY", key)
	path := filepath.Join(t.TempDir(), "log")
	if err := Open(path); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { logger.Store(nil) })
	lines := NewLines("stderr")
	for _, b := range []byte("one\x1b[2J\n" + key + "\nunfinished") {
		_, _ = lines.Write([]byte{b})
	}
	lines.Flush()
	if got := read(t, path); strings.Count(got, "\n") != 3 || !strings.Contains(got, `"one\u001b[2J"`) || !strings.Contains(got, `"unfinished"`) {
		t.Errorf("the log is:\n%s", got)
	}
}
