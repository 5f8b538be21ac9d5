package schedule

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/robfig/cron/v3"
)

// calendar is a set of wall-clock times. Daily and weekly rules are special cases of cron's.
type calendar struct {
	minutes, hours, days, months, weekdays bitset
	// eitherDay makes a match of either day field enough.
	eitherDay bool
	// within is how far into its minute an occurrence falls.
	within time.Duration
}

type bitset uint64

func (b bitset) has(n int) bool { return b&(1<<n) != 0 }

func span(first, last int) bitset { return 1<<(last+1) - 1<<first }

// searchDays covers the rarest rule that does fire: a 29 February on one weekday.
const searchDays = 41 * 366

// next returns the first occurrence after an instant.
func (c calendar) next(after time.Time, zone *time.Location) (time.Time, bool) {
	// Wall times up to this one were first shown no later than after.
	shown := wall(after, zone)
	day := shown.Truncate(24 * time.Hour)
	for range searchDays {
		for hour := 0; hour < 24 && c.matches(day); hour++ {
			for minute := 0; minute < 60 && c.hours.has(hour); minute++ {
				slot := day.Add(time.Duration(60*hour+minute)*time.Minute + c.within)
				if !c.minutes.has(minute) || !slot.After(shown) {
					continue
				}
				if instant, exists := instantOf(slot, zone); exists && instant.After(after) {
					return instant, true
				}
			}
		}
		day = day.Add(24 * time.Hour)
	}
	return time.Time{}, false
}

func (c calendar) matches(day time.Time) bool {
	byDate, byWeekday := c.days.has(day.Day()), c.weekdays.has(int(day.Weekday()))
	return c.months.has(int(day.Month())) && (byDate && byWeekday || c.eitherDay && (byDate || byWeekday))
}

var cronTerm = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\d{1,2}|(\*|\d{1,2}-\d{1,2})(/\d{1,2})?)$`) })

// parseCron reads five numeric Vixie fields, and also returns them in normal form.
func parseCron(expression string) (calendar, string, error) {
	var c calendar
	layout := []struct {
		name        string
		first, last int
		set         *bitset
	}{{"minute", 0, 59, &c.minutes}, {"hour", 0, 23, &c.hours}, {"day of month", 1, 31, &c.days}, {"month", 1, 12, &c.months}, {"day of week", 0, 7, &c.weekdays}}
	fields := strings.Fields(expression)
	if len(fields) != len(layout) || len(expression) > 1000 {
		return c, "", refuse(InvalidRule, "a cron expression has five fields: minute, hour, day of month, month, day of week")
	}
	for i, field := range layout {
		set, ok := parseField(fields[i], field.first, field.last)
		if !ok {
			return c, "", refuse(InvalidRule, "the %s field %q takes numbers from %d to %d, with * , - and /; a step needs * or a range", field.name, fields[i], field.first, field.last)
		}
		*field.set = set
	}
	c.weekdays = withSundayFirst(c.weekdays)
	c.eitherDay = fields[2][0] != '*' && fields[4][0] != '*'
	return c, strings.Join(fields, " "), nil
}

// parseField has the library read every field as minutes, the widest: it knows
// no Sunday 7, and its own rules for days and clock changes are not ours.
func parseField(field string, first, last int) (bitset, bool) {
	var set bitset
	for term := range strings.SplitSeq(field, ",") {
		if !cronTerm().MatchString(term) {
			return 0, false
		}
		term = strings.Replace(term, "*", strconv.Itoa(first)+"-"+strconv.Itoa(last), 1)
		unstepped, _, _ := strings.Cut(term, "/")
		if reach, ok := parseMinutes(unstepped); !ok || reach&^span(first, last) != 0 {
			return 0, false
		}
		values, ok := parseMinutes(term)
		if !ok {
			return 0, false
		}
		set |= values
	}
	return set, true
}

func parseMinutes(term string) (bitset, bool) {
	parsed, err := cron.NewParser(cron.Minute).Parse(term)
	if err != nil {
		return 0, false
	}
	return bitset(parsed.(*cron.SpecSchedule).Minute), true
}

func withSundayFirst(weekdays bitset) bitset { return weekdays&span(0, 6) | weekdays>>7 }
