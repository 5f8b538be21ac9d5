package schedule_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/schedule"
)

func create(t testing.TB, b *schedule.Book, selector string, now time.Time) schedule.Reminder {
	t.Helper()
	r, err := b.Create(draft(t, selector), nil, now)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestTheClockMayDoAnything(t *testing.T) {
	start := instant(t, "2026-01-01T00:00:00Z")
	for name, tt := range map[string]struct{ clock, fired []float64 }{ // in hours from the start
		"steady":            {[]float64{0.5, 1, 1.5, 2}, []float64{1, 2}},
		"suspended":         {[]float64{1, 9000.5, 9001}, []float64{1, 9000, 9001}},
		"put back":          {[]float64{1, 2, 0.5, 1, 2, 3}, []float64{1, 2, 3}},
		"wrong, then right": {[]float64{1, 5, 6, 1.5, 2, 3, 4, 5, 6, 7}, []float64{1, 5, 6, 2, 3, 4, 7}},
	} {
		for _, selector := range []string{`"every_seconds":3600`, cron("0 * * * *", "UTC")} {
			var b schedule.Book
			create(t, &b, selector, start)
			for _, hours := range tt.clock {
				if err := b.Collect(start.Add(time.Duration(hours * float64(time.Hour)))); err != nil {
					t.Fatal(err)
				}
			}
			var fired []float64
			for _, d := range b.History {
				fired = append(fired, d.OccurrenceAt.Sub(start).Hours())
			}
			if !slices.Equal(fired, tt.fired) {
				t.Errorf("%s, %s: fired at %v, want %v", name, selector, fired, tt.fired)
			}
		}
	}
}

func TestOneShotsGoFirstAndRecurringOnesShareAMessage(t *testing.T) {
	now := instant(t, "2026-01-01T00:00:00Z")
	var b schedule.Book
	often := create(t, &b, `"every_seconds":60`, now)
	create(t, &b, `"every_seconds":120`, now)
	once := create(t, &b, `"after_seconds":100,"prompt":"say \"hi\"\nnow"`, now)
	for _, later := range []time.Duration{2 * time.Minute, 3 * time.Minute} {
		if err := b.Collect(now.Add(later)); err != nil {
			t.Fatal(err)
		}
	}
	want := "schedule_id_json: \"" + once.ID + "\"\noccurrence_at: 2026-01-01T00:01:40.000Z\nreminder_prompt_json: \"say \\\"hi\\\"\\nnow\""
	if m := b.Outgoing; len(m) != 3 || !strings.HasSuffix(m[0].Content, want) || strings.Count(m[1].Content, "schedule_id") != 2 || m[1].Key != "" || m[2].Key != "schedule:"+often.ID {
		t.Errorf("messages = %q", m)
	}
}

func TestOnlyAChangedRuleMovesTheTarget(t *testing.T) {
	now := instant(t, "2026-01-01T00:00:00Z")
	var b schedule.Book
	r := create(t, &b, cron("0 9 * * 0", "UTC"), now)
	for _, tt := range []struct{ change, want string }{
		{`"title":"new"`, "2026-01-04T09:00:00.000Z"},
		{cron("00  9 * * 7", "UTC"), "2026-01-04T09:00:00.000Z"},
		{`"every_seconds":60`, "2026-02-01T00:01:00.000Z"},
	} {
		if got, err := b.Change(r.ID, draft(t, tt.change), nil, now.AddDate(0, 1, 0)); err != nil || got.ID != r.ID || got.ScheduledAt.String() != tt.want {
			t.Errorf("%s: %s, %v", tt.change, got.ScheduledAt, err)
		}
	}
}

func TestHistoryIsBounded(t *testing.T) {
	now := instant(t, "2026-01-01T00:00:00Z")
	var b schedule.Book
	create(t, &b, `"every_seconds":60`, now)
	create(t, &b, `"after_seconds":1`, now)
	for range 9 {
		now = now.Add(time.Minute)
		if err := b.Collect(now); err != nil {
			t.Fatal(err)
		}
	}
	b.Outgoing = nil
	b.Settle(func(string) (schedule.Outcome, string) { return schedule.Completed, "" })
	if b.Forget(now, 30, 3); len(b.History) != 4 || len(b.Reminders) != 2 || !b.History[3].FiredAt.Equal(now) {
		t.Errorf("by count: %+v", b.History)
	}
	if b.Forget(now.AddDate(0, 0, 31), 30, 3); len(b.History) != 0 || len(b.Reminders) != 1 {
		t.Errorf("by age: %+v", b)
	}
}

func TestVersion1Fixture(t *testing.T) {
	b, err := schedule.Store{Path: "testdata/v1.json"}.Read()
	if err != nil {
		t.Fatal(err)
	}
	if err := b.Collect(instant(t, "2026-01-05T08:00:00Z")); err != nil {
		t.Fatal(err)
	}
	var next []string
	for _, r := range b.Active() {
		next = append(next, r.ScheduledAt.String()[5:16])
	}
	if want := []string{"02-01T00:00", "01-05T09:00", "01-06T08:00", "01-06T08:00", "01-12T00:00"}; !slices.Equal(next, want) || len(b.Outgoing) != 2 || len(b.Grants()) != 10 {
		t.Errorf("next = %q, with %d messages and %d grants", next, len(b.Outgoing), len(b.Grants()))
	}
}
