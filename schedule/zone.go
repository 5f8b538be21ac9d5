package schedule

import (
	"os"
	"path/filepath"
	"strings"
	"time"
	_ "time/tzdata" // zones work on machines that have no database
)

func loadZone(name string) (*time.Location, error) {
	area, _, located := strings.Cut(name, "/")
	if name == "UTC" || located && area != "posix" && area != "right" && area != "." {
		if zone, err := time.LoadLocation(name); err == nil {
			return zone, nil
		}
	}
	return nil, refuse(InvalidTimeZone, "%q is not a time zone; give an IANA name such as Europe/Berlin, or UTC", name)
}

// UserZone returns the machine's zone under a name that rules accept, or else UTC.
func UserZone() *time.Location {
	name, set := os.LookupEnv("TZ")
	if name = strings.TrimPrefix(name, ":"); !set {
		name = "/etc/localtime"
	}
	if target, err := os.Readlink(name); err == nil && filepath.IsAbs(name) {
		name = target
	}
	if _, inDatabase, found := strings.Cut(name, "zoneinfo/"); found {
		name = inDatabase
	}
	if zone, err := loadZone(name); err == nil {
		return zone
	}
	return time.UTC
}

// wall returns what a zone's clocks show at an instant, written as if it were UTC.
func wall(instant time.Time, zone *time.Location) time.Time {
	_, offset := instant.In(zone).Zone()
	return instant.UTC().Add(time.Duration(offset) * time.Second)
}

// instantOf finds when a zone's clocks first show a wall time. time.Date will
// not do: it picks either of two instants, and invents one where there is none.
func instantOf(shown time.Time, zone *time.Location) (first time.Time, exists bool) {
	for _, near := range []time.Duration{-24 * time.Hour, 0, 24 * time.Hour} {
		_, offset := shown.Add(near).In(zone).Zone()
		instant := shown.Add(-time.Duration(offset) * time.Second)
		if wall(instant, zone).Equal(shown) && (!exists || instant.Before(first)) {
			first, exists = instant, true
		}
	}
	return first, exists
}
