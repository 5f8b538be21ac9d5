package schedule_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pi-dsh/pi-dsh/schedule"
)

func save(t testing.TB, dir, name string, selectors ...string) schedule.Store {
	t.Helper()
	store := schedule.Store{Path: filepath.Join(dir, name+".json")}
	if _, err := store.Update(func(b *schedule.Book) error {
		b.Owner = schedule.Owner{SessionID: name, SessionFile: name}
		for _, selector := range selectors {
			create(t, b, selector, time.Now())
		}
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return store
}

// take does with a book what its session would.
func take(dir string, book *schedule.Book) error {
	_, err := schedule.Store{Path: filepath.Join(dir, book.Owner.SessionID+".json")}.Update(func(b *schedule.Book) error {
		err := b.Collect(time.Now())
		b.Outgoing = nil
		b.Settle(func(string) (schedule.Outcome, string) { return schedule.Completed, "" })
		return err
	})
	return err
}

func TestTheHostFiresOnTimeAndRestsAfterAFailure(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		good, broken := save(t, dir, "good", `"every_seconds":120`), save(t, dir, "broken", `"after_seconds":1`)
		save(t, dir, "later", `"after_seconds":9000`)
		var attempts atomic.Int64
		host := schedule.Host{Dir: dir, Report: func(schedule.Owner, error) {}, Resume: func(_ context.Context, b *schedule.Book) error {
			if b.Owner.SessionID == "good" {
				return take(dir, b)
			}
			attempts.Add(1)
			return os.ErrNotExist
		}}
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Second)
		defer cancel()
		if err := host.Run(ctx); err != nil {
			t.Fatal(err)
		}
		b, _ := good.Read()
		for _, d := range b.History {
			if late := d.FiredAt.Sub(d.OccurrenceAt.Time); late > time.Second {
				t.Errorf("fired %s late", late)
			}
		}
		waiting, _ := broken.Read()
		if len(b.History) != 4 || attempts.Load() != 2 || len(waiting.Active()) != 1 || len(waiting.History) != 1 || waiting.History[0].Outcome != schedule.NotStarted {
			t.Errorf("%d deliveries, %d attempts, and %+v", len(b.History), attempts.Load(), waiting)
		}
	})
}

// BenchmarkIdleHost watches 10,000 reminders in 1,000 sessions for a minute, in which one comes due.
func BenchmarkIdleHost(b *testing.B) {
	dir := b.TempDir()
	var selectors []string
	for range 10 {
		selectors = append(selectors, cron("0 9 29 2 *", "Europe/Berlin"))
	}
	for i := range 1000 {
		save(b, dir, fmt.Sprint(i), selectors...)
	}
	cpu := func() float64 {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
	}
	for b.Loop() {
		save(b, dir, "0", `"after_seconds":30`)
		var opened atomic.Int64
		host := schedule.Host{Dir: dir, Report: func(schedule.Owner, error) {}, Resume: func(_ context.Context, book *schedule.Book) error {
			opened.Add(1)
			return take(dir, book)
		}}
		ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
		before := cpu()
		err := host.Run(ctx)
		if cancel(); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(100*(cpu()-before)/60, "%CPU")
		b.ReportMetric(float64(opened.Load()), "sessions-opened")
	}
}
