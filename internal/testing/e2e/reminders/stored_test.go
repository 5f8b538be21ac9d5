package reminders_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pi-dsh/pi-dsh/internal/roster"
	"github.com/pi-dsh/pi-dsh/internal/testing/harness"
	. "github.com/pi-dsh/pi-dsh/internal/testing/modeltest"
	"github.com/pi-dsh/pi-dsh/schedule"
)

// withStored makes a session as Pi would, with a file of reminders.
func withStored(t *testing.T, reminders string, script Script) (*harness.World, schedule.Store) {
	w := harness.New(t, script)
	w.Write("old.jsonl", `{"type":"session","version":3,"id":"old","timestamp":"2026-01-01T00:00:00.000Z","cwd":"`+w.Workspace+`"}`+"\n")
	store := schedule.Store{Path: filepath.Join(roster.ScheduleDir(w.AgentDir), "old.json")}
	w.Write(store.Path, reminders)
	return w, store
}

func TestTheTypeScriptPacksRemindersAreConverted(t *testing.T) {
	t.Parallel()
	fixture, err := os.ReadFile("../../../../schedule/testdata/typescript.json")
	w, store := withStored(t, string(fixture), Always(Say("ok")))
	w.Must(err)
	harness.Contains(t, w.Expect(0, "schedule", "list").Stdout, "Build")
	w.Expect(0, "--session", "old.jsonl", "-p", "hello")
	harness.Contains(t, w.Model.Last().Text(), "check the build")
	harness.Lacks(t, w.Model.Last().Text(), "already done")
	want(t, w.Read(store.Path+".typescript"), string(fixture))

	_, err = store.Update(func(b *schedule.Book) error {
		b.Reminders[0].ScheduledAt.Time = b.Reminders[0].ScheduledAt.AddDate(0, 0, -1)
		return nil
	})
	w.Must(err)
	w.Expect(0, "schedule", "run", "--once")
	want(t, outcomes(w), `["completed","completed"]`)
}

func TestAnUnknownShapeIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	for _, stored := range []string{
		`{"version":1,"alarms":[{"at":"noon"}]}`,
		`{"version":1,"tasks":[{"when":"noon"}]}`,
		`{"version":1,"reminders":[{"id":"a","kind":"lunar","scheduledAt":"2026-01-01T00:00:00.000Z"}]}`,
	} {
		w, store := withStored(t, stored, Replies(Call("schedule_create", weekdays), Say("ok")))
		harness.Contains(t, w.Expect(0, "--session", "old.jsonl", "-p", "remind me").Stderr, "paused")
		want(t, w.Read(store.Path), stored)
	}
}
