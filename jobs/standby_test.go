package jobs

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestAWaitingWrapperRunsACommandAsANewOneWould(t *testing.T) {
	t.Parallel()
	table, dir := open(t, t.TempDir()), filepath.Join(t.TempDir(), "work")
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	expect := func(c Command, want string) {
		t.Helper()
		got, err := table.Run(t.Context(), Shell{Command: c}, Foreground{})
		if err != nil || got.Output != want {
			t.Errorf("%q printed %q (%v), want %q", c.Argv, got.Output, err, want)
		}
	}
	waiting := func() *process {
		<-table.standby.next.started
		return table.standby.next.process
	}
	check(os.Mkdir(dir, 0o700))
	expect(Bash("true", dir), "")
	expect(Bash("echo $PPID", dir), fmt.Sprintln(waiting().ID.PID))
	for _, arg := range []string{"", " two  words ", `it's "so" \n \`, "a\n\n\tb\n", "$HOME `id` $(id) * ~ # ;", `'"$pi_dsh_newline"'`, "ünï\u0081\r"} {
		expect(Command{Argv: []string{"printf", "<%s>", arg}, Dir: dir}, "<"+arg+">")
	}

	check(os.Rename(dir, dir+".old"))
	check(os.Mkdir(dir, 0o700))
	check(os.WriteFile(filepath.Join(dir, "new"), nil, 0o600))
	expect(Bash("ls", dir), "new\n")
	expect(Command{Argv: []string{"printenv", "CHOSEN"}, Dir: dir, Env: []string{"CHOSEN=now"}}, "now\n")
	expect(Bash("echo ${CHOSEN-unset}; env | grep pi_dsh_", dir), "unset\n")

	check(waiting().cmd.Process.Kill())
	<-waiting().Done()
	expect(Bash("echo again", dir), "again\n")

	last := waiting()
	table.Close()
	if last.ID.Alive() {
		t.Error("the waiting wrapper outlived its table")
	}
}
