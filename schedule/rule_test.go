package schedule_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pi-dsh/pi-dsh/internal/testing/mutants"
	"github.com/pi-dsh/pi-dsh/schedule"
)

func instant(t testing.TB, s string) time.Time {
	t.Helper()
	at, err := time.Parse(time.RFC3339, s)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func draft(t testing.TB, selector string) schedule.Draft {
	t.Helper()
	d := schedule.Draft{Title: new("title"), Prompt: new("prompt")}
	if err := json.Unmarshal([]byte("{"+selector+"}"), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func cron(expression, zone string) string {
	return fmt.Sprintf(`"cron":{"expression":%q,"time_zone":%q}`, expression, zone)
}

func TestFirstOccurrence(t *testing.T) {
	const ny = `"time_zone":"America/New_York"`
	for _, tt := range []struct{ name, selector, now, want string }{
		{"a missing time is skipped", `"daily":{"time":"02:30:00",` + ny + `}`, "2026-03-08T00:00:00-05:00", "2026-03-09T02:30:00-04:00"},
		{"a repeated time fires early", `"daily":{"time":"01:30:00",` + ny + `}`, "2026-11-01T00:00:00-04:00", "2026-11-01T01:30:00-04:00"},
		{"and only once", `"daily":{"time":"01:30:00",` + ny + `}`, "2026-11-01T01:30:00-04:00", "2026-11-02T01:30:00-05:00"},
		{"a repeated one-shot", `"at":{"date":"2026-11-01","time":"01:30:00.25",` + ny + `}`, "2026-01-01T00:00:00Z", "2026-11-01T01:30:00.25-04:00"},
		{"Sunday is 7", `"weekly":{"time":"09:00:00","weekdays":[7,3],` + ny + `}`, "2026-01-01T00:00:00Z", "2026-01-04T09:00:00-05:00"},
		{"either day field", cron("0 0 13 * 5", "UTC"), "2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"},
		{"both, after a star", cron("0 0 */2 * 5", "UTC"), "2026-01-01T00:00:00Z", "2026-01-09T00:00:00Z"},
		{"a leap Sunday", cron("0 0 29 2 */7", "UTC"), "2090-01-01T00:00:00Z", "2128-02-29T00:00:00Z"},
		{"a fixed rate", `"every_seconds":90`, "2026-01-01T00:00:00.5Z", "2026-01-01T00:01:30.5Z"},
	} {
		if _, got, err := draft(t, tt.selector).Resolve(instant(t, tt.now)); err != nil || !got.Equal(instant(t, tt.want)) {
			t.Errorf("%s: got %s, %v; want %s", tt.name, got, err, tt.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	daily := func(clock, zone string) string { return fmt.Sprintf(`"daily":{"time":%q,"time_zone":%q}`, clock, zone) }
	for code, selectors := range map[schedule.Code][]string{
		schedule.InvalidPrompt:    {`"prompt":" ","after_seconds":1`, `"title":"` + strings.Repeat("é", 121) + `","after_seconds":1`},
		schedule.InvalidSelector:  {``, `"after_seconds":1,"every_seconds":60`},
		schedule.FrequencyTooHigh: {`"every_seconds":59`},
		schedule.NotFuture:        {`"at":"2026-01-01T00:00:00Z"`},
		schedule.TimeOutOfRange:   {`"after_seconds":1e30`, `"after_seconds":3e11`, `"every_seconds":3e11`},
		schedule.InvalidTimeZone:  {daily("09:00:00", "Local"), daily("09:00:00", "EST"), daily("09:00:00", ""), daily("09:00:00", "../../etc/passwd"), cron("* * * * *", "Mars/Base")},
		schedule.InvalidRule: {
			`"after_seconds":0`, `"after_seconds":1.5`, `"at":"2030-01-01T09:00:00"`, daily("9:00:00", "UTC"), daily("24:00:00", "UTC"), daily("09:00:00.1234", "UTC"),
			`"at":{"date":"2026-03-08","time":"02:30:00","time_zone":"America/New_York"}`, `"daily":{"time":"09:00:00","time_zone":"UTC","extra":1}`,
			`"weekly":{"time":"09:00:00","time_zone":"UTC","weekdays":[1,1]}`, `"weekly":{"time":"09:00:00","time_zone":"UTC","weekdays":[0]}`,
			cron("@daily", "UTC"), cron("* * * * * *", "UTC"), cron("5/2 * * * *", "UTC"), cron("*/0 * * * *", "UTC"), cron("0 0 * * MON", "UTC"), cron("0 0 ? * *", "UTC"),
			cron("0 24 * * *", "UTC"), cron("0 5-1 * * *", "UTC"), cron("0 0 0 * *", "UTC"), cron("0 0 * * 1-8/9", "UTC"), cron("1,,2 * * * *", "UTC"),
			cron("0 0 30 2 *", "UTC"), cron("30 2 8-14 3 */7", "America/New_York"),
		},
	} {
		for _, selector := range selectors {
			_, err := new(schedule.Book).Create(draft(t, selector), nil, instant(t, "2026-01-01T00:00:00Z"))
			if refusal, ok := errors.AsType[*schedule.Error](err); !ok || refusal.Code != code {
				t.Errorf("{%s} gave %#v, want %s", selector, err, code)
			}
		}
	}
}

// field makes a random cron field, and works out its values without the parser.
func field(random *rand.Rand, first, last int, likely ...int) (string, []int) {
	from, to, step, text := first, last, 1, "*"
	switch random.IntN(5) {
	case 0:
		step = 1 + random.IntN(4)
		text = fmt.Sprint("*/", step)
	case 1:
		from = first + random.IntN(last-first+1)
		to, step = from+random.IntN(last-from+1), 1+random.IntN(3)
		text = fmt.Sprint(from, "-", to, "/", step)
	case 2:
		a, b := likely[random.IntN(len(likely))], first+random.IntN(last-first+1)
		return fmt.Sprint(a, ",", b), []int{a, b}
	}
	var values []int
	for v := from; v <= to; v += step {
		values = append(values, v)
	}
	return text, values
}

func TestNextAgreesWithAMinuteByMinuteSearch(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	const horizon = 6 * 24 * 60
	for _, change := range []struct{ zone, at string }{
		{"America/New_York", "2026-03-08T07:00:00Z"}, {"America/New_York", "2026-11-01T06:00:00Z"},
		{"Australia/Lord_Howe", "2026-04-04T15:00:00Z"}, {"Australia/Lord_Howe", "2026-10-03T15:30:00Z"}, // by half an hour
		{"America/Havana", "2026-03-08T05:00:00Z"}, {"America/Sao_Paulo", "2018-02-18T02:00:00Z"}, // at midnight
		{"Pacific/Apia", "2011-12-30T10:00:00Z"}, // by a whole day
	} {
		zone, err := time.LoadLocation(change.zone)
		if err != nil {
			t.Fatal(err)
		}
		// What the clocks show each minute, leaving out what they have shown before.
		start := instant(t, change.at).Add(-48 * time.Hour)
		var minutes []time.Time
		shown := map[string]bool{}
		for i := range horizon {
			if local := start.Add(time.Duration(i) * time.Minute).In(zone); !shown[local.Format(time.DateTime)] {
				shown[local.Format(time.DateTime)], minutes = true, append(minutes, local)
			}
		}
		for range 300 {
			m, ms := field(random, 0, 59, 0, 15, 30, 45)
			h, hs := field(random, 0, 23, 0, 1, 2, 23)
			d, ds := field(random, 1, 31, minutes[horizon/3].Day())
			w, ws := field(random, 0, 7, 0, 7, 5)
			rule := schedule.Rule{Kind: schedule.Cron, Expression: strings.Join([]string{m, h, d, "*", w}, " "), TimeZone: change.zone}
			after := instant(t, change.at).Add(time.Duration(random.NormFloat64()*7200) * time.Second)
			found := slices.IndexFunc(minutes, func(local time.Time) bool {
				if !local.After(after) || !slices.Contains(ms, local.Minute()) || !slices.Contains(hs, local.Hour()) {
					return false
				}
				byDate := slices.Contains(ds, local.Day())
				byWeekday := slices.ContainsFunc(ws, func(day int) bool { return day%7 == int(local.Weekday()) })
				return byDate && byWeekday || d[0] != '*' && w[0] != '*' && (byDate || byWeekday)
			})
			got, err := rule.Next(after, after)
			if err != nil || found >= 0 && !got.Equal(minutes[found]) || found < 0 && !got.After(minutes[len(minutes)-1]) {
				t.Fatalf("%s after %s: got %s, %v; the search found minute %d", rule, after.In(zone), got.In(zone), err, found)
			}
		}
	}
}

func FuzzCron(f *testing.F) {
	for _, seed := range []string{"* * * * *", "0 9 * * 1-5", "*/7 1-23/2 29 2 0,7", "99 * * * *", "0 0 31 4 *", "1-2-3 * * * *"} {
		f.Add(seed)
	}
	for _, parts := range mutants.Of(500, "*/7 1-23/2 29 2 0,7") {
		f.Add(parts[0])
	}
	now := instant(f, "2026-03-08T06:59:30Z")
	f.Fuzz(func(t *testing.T, expression string) {
		next, err := schedule.Rule{Kind: schedule.Cron, Expression: expression, TimeZone: "America/New_York"}.Next(now, now)
		if err == nil && (!next.After(now) || next.Second() != 0) {
			t.Fatalf("%q fires at %s", expression, next)
		}
	})
}
