package jobs

import "testing"

func TestAStoredJobOfWhatAShellLeftHasNoExitCode(t *testing.T) {
	const stem = "testdata/left-running/bash-1"
	if status, _ := observe(stem, must(readRecord(stem))); status.State != Completed || status.ExitCode != nil {
		t.Errorf("its status is %+v", status)
	}
}
