package schedule

import (
	"bytes"
	"encoding/json"
	"math"
	"regexp"
	"slices"
	"sync"
	"time"
)

const (
	minPeriod = 60
	// maxSeconds reaches past the last year, and cannot overflow in milliseconds.
	maxSeconds = 1 << 40
)

// Selector is a rule as it is asked for. At most one field may be set.
type Selector struct {
	AfterSeconds *float64 `json:"after_seconds,omitempty"`
	// At is an RFC 3339 string, or {date, time, time_zone}.
	At           json.RawMessage `json:"at,omitempty"`
	EverySeconds *float64        `json:"every_seconds,omitempty"`
	Daily        json.RawMessage `json:"daily,omitempty"`  // {time, time_zone}
	Weekly       json.RawMessage `json:"weekly,omitempty"` // {time, time_zone, weekdays}
	Cron         json.RawMessage `json:"cron,omitempty"`   // {expression, time_zone}
}

func given(raw json.RawMessage) bool { return len(raw) > 0 && string(raw) != "null" }

func (s Selector) count() int {
	set := []bool{s.AfterSeconds != nil, given(s.At), s.EverySeconds != nil, given(s.Daily), given(s.Weekly), given(s.Cron)}
	return len(slices.DeleteFunc(set, func(is bool) bool { return !is }))
}

// Resolve checks the selector, and returns its rule and first occurrence.
func (s Selector) Resolve(now time.Time) (Rule, time.Time, error) {
	now = now.UTC().Truncate(time.Millisecond)
	var rule Rule
	var first time.Time
	var err error
	switch {
	case s.count() != 1:
		err = refuse(InvalidSelector, "give exactly one of after_seconds, at, every_seconds, daily, weekly and cron")
	case s.AfterSeconds != nil:
		rule.Kind = After
		rule.AfterSeconds, err = wholeSeconds("after_seconds", *s.AfterSeconds)
		first = time.UnixMilli(now.UnixMilli() + 1000*rule.AfterSeconds)
	case given(s.At):
		rule.Kind = At
		first, err = parseAt(s.At)
	default:
		if rule, err = s.recurring(); err == nil {
			first, err = rule.Next(now, now)
		}
	}
	switch first = first.UTC().Truncate(time.Millisecond); {
	case err != nil:
	case first.Year() > lastYear:
		err = refuse(TimeOutOfRange, "that is after the year %d", lastYear)
	case !first.After(now):
		err = refuse(NotFuture, "%s has passed; it is now %s", Instant{first}, Instant{now})
	}
	return rule, first, err
}

func wholeSeconds(name string, value float64) (int64, error) {
	switch {
	case value <= 0 || value != math.Trunc(value):
		return 0, refuse(InvalidRule, "%s must be a whole number above zero", name)
	case value > maxSeconds:
		return 0, refuse(TimeOutOfRange, "%s reaches past the year %d", name, lastYear)
	}
	return int64(value), nil
}

type zoned struct {
	TimeZone string `json:"time_zone"`
}

type clocked struct {
	zoned
	Time string `json:"time"`
}

func (s Selector) recurring() (Rule, error) {
	switch {
	case s.EverySeconds != nil:
		seconds, err := wholeSeconds("every_seconds", *s.EverySeconds)
		if err == nil && seconds < minPeriod {
			err = refuse(FrequencyTooHigh, "every_seconds must be %d or more", minPeriod)
		}
		return Rule{Kind: Every, EverySeconds: seconds}, err
	case given(s.Daily):
		in, err := decodeStrictly[clocked](s.Daily, "daily takes {time, time_zone}")
		if err != nil {
			return Rule{}, err
		}
		return in.rule(Daily)
	case given(s.Weekly):
		return parseWeekly(s.Weekly)
	}
	in, err := decodeStrictly[struct {
		zoned
		Expression string `json:"expression"`
	}](s.Cron, "cron takes {expression, time_zone}")
	if err == nil {
		_, in.Expression, err = parseCron(in.Expression)
	}
	return Rule{Kind: Cron, Expression: in.Expression, TimeZone: in.TimeZone}, err
}

func decodeStrictly[T any](raw json.RawMessage, shape string) (T, error) {
	var value T
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		return value, refuse(InvalidRule, "%s, and nothing else (%v)", shape, err)
	}
	return value, nil
}

// clockSyntax is stricter than time.Parse, which takes one-digit hours and any number of decimals.
var clockSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\d\d:\d\d:\d\d(\.\d{1,3})?$`) })

func (c clocked) rule(kind Kind) (Rule, error) {
	clock, err := time.Parse(time.TimeOnly, c.Time)
	if err != nil || !clockSyntax().MatchString(c.Time) {
		return Rule{}, refuse(InvalidRule, "the time %q is not HH:mm:ss, as in 09:00:00", c.Time)
	}
	return Rule{Kind: kind, Time: clock.Format(clockLayout), TimeZone: c.TimeZone}, nil
}

func parseWeekly(raw json.RawMessage) (Rule, error) {
	in, err := decodeStrictly[struct {
		clocked
		Weekdays []int `json:"weekdays"`
	}](raw, "weekly takes {time, time_zone, weekdays}")
	if err != nil {
		return Rule{}, err
	}
	days := slices.Compact(slices.Sorted(slices.Values(in.Weekdays)))
	if len(days) == 0 || len(days) != len(in.Weekdays) || days[0] < 1 || days[len(days)-1] > 7 {
		return Rule{}, refuse(InvalidRule, "weekdays lists distinct days, from Monday 1 to Sunday 7")
	}
	rule, err := in.rule(Weekly)
	rule.Weekdays = days
	return rule, err
}

func parseAt(raw json.RawMessage) (time.Time, error) {
	var written string
	if json.Unmarshal(raw, &written) == nil {
		instant, err := time.Parse(time.RFC3339, written)
		if err != nil {
			err = refuse(InvalidRule, "%q is not an RFC 3339 time with Z or an offset, as in 2030-01-31T09:00:00+01:00", written)
		}
		return instant, err
	}
	in, err := decodeStrictly[struct {
		clocked
		Date string `json:"date"`
	}](raw, "at takes an RFC 3339 string or {date, time, time_zone}")
	if err != nil {
		return time.Time{}, err
	}
	rule, err := in.rule(At)
	if err != nil {
		return time.Time{}, err
	}
	shown, err := time.Parse(time.DateOnly+" "+clockLayout, in.Date+" "+rule.Time)
	if err != nil {
		return time.Time{}, refuse(InvalidRule, "the date %q is not a real YYYY-MM-DD", in.Date)
	}
	zone, err := loadZone(in.TimeZone)
	if err != nil {
		return time.Time{}, err
	}
	instant, exists := instantOf(shown, zone)
	if !exists {
		return instant, refuse(InvalidRule, "the clocks of %s skip %s %s; choose another time", in.TimeZone, in.Date, in.Time)
	}
	return instant, nil
}
