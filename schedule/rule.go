package schedule

import (
	"fmt"
	"strings"
	"time"
)

// Kind names a sort of rule.
type Kind string

// The kinds. After and At fire once.
const (
	After  Kind = "after"
	At     Kind = "at"
	Every  Kind = "every"
	Daily  Kind = "daily"
	Weekly Kind = "weekly"
	Cron   Kind = "cron"
)

// Rule says when a reminder fires. Kind says which fields apply.
type Rule struct {
	Kind         Kind   `json:"kind"`
	AfterSeconds int64  `json:"afterSeconds,omitempty"`
	EverySeconds int64  `json:"everySeconds,omitempty"`
	Time         string `json:"time,omitempty"` // HH:mm:ss.SSS
	Expression   string `json:"expression,omitempty"`
	TimeZone     string `json:"timeZone,omitempty"`
	Weekdays     []int  `json:"weekdays,omitempty"` // Monday is 1
}

const (
	clockLayout   = "15:04:05.000"
	instantLayout = "2006-01-02T15:04:05.000Z"
	lastYear      = 9999
)

// Instant is a time that is stored in UTC, to the millisecond.
type Instant struct{ time.Time }

func (i Instant) String() string { return i.UTC().Format(instantLayout) }

// MarshalJSON always writes three decimals.
func (i Instant) MarshalJSON() ([]byte, error) { return []byte(`"` + i.String() + `"`), nil }

// recurs reports whether the rule fires more than once.
func (r Rule) recurs() bool { return r.Kind != After && r.Kind != At }

// Next returns a recurring rule's first occurrence after an instant. A fixed
// rate needs one known occurrence to keep in step with; the other kinds ignore it.
func (r Rule) Next(after, known time.Time) (time.Time, error) {
	var next time.Time
	if r.Kind == Every {
		if r.EverySeconds < minPeriod || r.EverySeconds > maxSeconds {
			return next, refuse(InvalidRule, "everySeconds is out of range")
		}
		period := r.EverySeconds * 1000
		intoPeriod := ((after.UnixMilli()-known.UnixMilli())%period + period) % period
		next = time.UnixMilli(after.UnixMilli() - intoPeriod + period).UTC()
	} else {
		c, err := r.calendar()
		if err != nil {
			return next, err
		}
		zone, err := loadZone(r.TimeZone)
		if err != nil {
			return next, err
		}
		var fires bool
		if next, fires = c.next(after, zone); !fires {
			return next, refuse(InvalidRule, "%s never fires: it names no date and time that exist", r)
		}
	}
	if next.Year() > lastYear {
		return next, refuse(TimeOutOfRange, "the next time is after the year %d", lastYear)
	}
	return next, nil
}

// latest returns the last occurrence up to now, given one that has passed. It
// looks back in doubling strides, so a long downtime costs little.
func (r Rule) latest(passed, now time.Time) (time.Time, error) {
	for stride := time.Minute; stride > 0 && now.Add(-stride).After(passed); stride *= 2 {
		next, err := r.Next(now.Add(-stride), passed)
		if err != nil {
			return passed, err
		}
		if !next.After(now) {
			passed = next
			break
		}
	}
	for {
		next, err := r.Next(passed, passed)
		if err != nil || next.After(now) {
			return passed, err
		}
		passed = next
	}
}

func (r Rule) calendar() (calendar, error) {
	if r.Kind == Cron {
		c, _, err := parseCron(r.Expression)
		return c, err
	}
	clock, err := time.Parse(clockLayout, r.Time)
	if err != nil || r.Kind != Daily && r.Kind != Weekly {
		return calendar{}, refuse(InvalidRule, "%q is not a rule that recurs", r.Kind)
	}
	c := calendar{
		minutes: 1 << clock.Minute(), hours: 1 << clock.Hour(), days: span(1, 31), months: span(1, 12),
		within: time.Duration(clock.Second())*time.Second + time.Duration(clock.Nanosecond()),
	}
	if r.Kind == Daily {
		c.weekdays = span(0, 6)
	}
	for _, day := range r.Weekdays {
		c.weekdays |= 1 << (uint(day) % 7)
	}
	return c, nil
}

// sameAs reports whether two recurring rules are the same but for spelling.
func (r Rule) sameAs(other Rule) bool {
	mine, _ := r.calendar() // a fixed rate has none, and compares as the zero calendar
	theirs, _ := other.calendar()
	return r.Kind == other.Kind && r.EverySeconds == other.EverySeconds && r.TimeZone == other.TimeZone && mine == theirs
}

// String describes the rule to a person.
func (r Rule) String() string {
	clock := strings.TrimSuffix(strings.TrimSuffix(r.Time, ".000"), ":00") + " " + r.TimeZone
	switch r.Kind {
	case Every:
		for _, unit := range []struct {
			seconds int64
			name    string
		}{{86400, "d"}, {3600, "h"}, {60, "min"}} {
			if r.EverySeconds%unit.seconds == 0 {
				return fmt.Sprintf("every %d %s", r.EverySeconds/unit.seconds, unit.name)
			}
		}
		return fmt.Sprintf("every %d s", r.EverySeconds)
	case Daily:
		return "daily at " + clock
	case Weekly:
		var days []string
		for _, day := range r.Weekdays {
			days = append(days, time.Weekday(uint(day) % 7).String()[:3])
		}
		return strings.Join(days, ",") + " at " + clock
	case Cron:
		return "cron " + r.Expression + " " + r.TimeZone
	}
	return "once"
}
