package proc

import (
	"bufio"
	"os/exec"
	"testing"
)

func TestAMarkIsFoundByItsOwnersAndNotByTheirOthers(t *testing.T) {
	t.Parallel()
	outer := NewMark(t.TempDir())
	for _, root := range []Mark{outer, outer.Within("session")} {
		child := root.Within("child")
		cmd := exec.Command("sh", "-c", child.Export()+"; exec sh -c 'echo; sleep 600'")
		out, err := cmd.StdoutPipe()
		if err != nil {
			t.Fatal(err)
		}
		p, err := Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		_, err = bufio.NewReader(out).ReadByte()
		own, above, beside := len(child.Sessions()), len(root.Sessions()), len(root.Within("sibling").Sessions())
		p.Stop(0)
		if err != nil || own != 1 || above != 1 || beside != 0 {
			t.Errorf("%s: the child found %d, its root %d and a sibling %d (%v)", child, own, above, beside, err)
		}
	}
}

func TestStoppingAMarkSparesAServerThatRanItsCommand(t *testing.T) {
	t.Parallel()
	client := NewMark(t.TempDir())
	cmd := exec.Command("sh", "-c", string(client)+"=1 sh -c 'echo; sleep 600; :'; sleep 600")
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	server, err := Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Stop(0)
	_, err = bufio.NewReader(out).ReadByte()
	if found := client.Stop(0); err != nil || !found || len(client.Sessions()) > 0 || !server.ID.Alive() {
		t.Errorf("found: %t, left: %v, the server is alive: %t (%v)", found, client.Sessions(), server.ID.Alive(), err)
	}
}
