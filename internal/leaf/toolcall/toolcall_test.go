package toolcall

import "testing"

func TestDetailsOfAnotherShapeAreNeverTakenForAnExitCode(t *testing.T) {
	for _, stored := range []string{``, `null`, `[1]`, `"text"`, `{"exitCode":"1"}`, `{"exitCode":null}`} {
		if code := ReadDetails([]byte(stored)).ExitCode; code != nil {
			t.Errorf("ReadDetails(%s) has the exit code %d", stored, *code)
		}
	}
	if d := ReadDetails([]byte(`{"diff":7,"exitCode":2}`)); !d.CommandFailed() {
		t.Errorf("a field of the wrong type hid the exit code: %+v", d)
	}
}
