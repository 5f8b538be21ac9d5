package detach_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/api"
	"github.com/pi-dsh/pi-dsh/internal/host"
	"github.com/pi-dsh/pi-dsh/internal/host/background"
	"github.com/pi-dsh/pi-dsh/internal/host/socket"
	"github.com/pi-dsh/pi-dsh/internal/roster"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
)

func TestASlowClientIsDroppedAndCatchesUp(t *testing.T) {
	w := newWorld(t, Always(Say("Hello.")))
	// A session's file may have a far longer path than a socket may.
	h := host.New(roster.Options{Mode: roster.ModeRPC, Workspace: w.Workspace, AgentDir: w.AgentDir, Session: roster.SessionOptions{Dir: strings.Repeat("long", 50)}})
	service, err := background.Serve(h, "1")
	w.Must(err)
	defer func() { w.Must(service.Close()) }()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = h.Do(ctx, api.Start{})
	w.Must(err)
	_, err = service.Save()
	w.Must(err)
	client, err := socket.Dial(ctx, h.App().Session().Log().Path(), "1", true)
	w.Must(err)
	defer client.Close()

	stuck := make(chan struct{})
	var snapshots []*api.Snapshot
	events, err := api.Follow(ctx, client, api.Watch{Lossless: true}, func(e api.Event) {
		if <-stuck; e.Type == api.SessionChanged {
			snapshots = append(snapshots, e.Snapshot)
		}
	})
	w.Must(err)
	for range 30_000 {
		h.App().Session().Inform("a remark")
	}
	sent, err := client.Do(ctx, api.Prompt{Content: api.Text("hi")})
	w.Must(err)
	_, err = client.Do(ctx, api.Wait{Turn: sent.Turn})
	w.Must(err)
	close(stuck)
	w.Must(events.CatchUp(ctx))
	equal(t, "snapshots", len(snapshots), 2)
	page, err := client.Entries(ctx, api.Page{Last: snapshots[len(snapshots)-1].Leaf, Limit: 1})
	w.Must(err)
	equal(t, "the last message", page[0].Message.Content.Text(), "Hello.")

	address, err := socket.Find(h.App().Session().Log().Path())
	w.Must(err)
	for path, want := range map[string]fs.FileMode{address.Socket: fs.ModeSocket | 0o600, filepath.Dir(address.Socket): fs.ModeDir | 0o700} {
		info, err := os.Lstat(path)
		w.Must(err)
		equal(t, path, info.Mode(), want)
	}
}
