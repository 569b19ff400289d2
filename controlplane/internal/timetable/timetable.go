// Package timetable owns when a cron line fires.
package timetable

import (
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

const (
	// minInterval can be this short because a trigger skips while its last run goes on.
	minInterval = time.Second
	// searchYears reaches from one 29 February to the next, across a century.
	searchYears = 9
	hoursInADay = 24
)

// options are those of a crontab: if a line names both a day and a weekday, either fires.
const options = cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor |
	cron.DowOrDom | cron.StepWildcard | cron.StrictDays

// Next returns the first time after now at which a cron line fires. An empty zone is UTC.
//
// A time that daylight saving skips fires an hour later. One that it repeats fires only
// the first time, unless the line fires in every hour.
func Next(line, zone string, now time.Time) (time.Time, error) {
	location, err := time.LoadLocation(zone)
	if err != nil || location == time.Local {
		return time.Time{}, fmt.Errorf("%.80q is not a time zone; name one such as Europe/Berlin or UTC", zone)
	}
	schedule, err := parse(line)
	if err != nil {
		return time.Time{}, fmt.Errorf("the cron line %.80q is wrong: %.200s; write five fields, as in \"30 6 * * 1-5\" "+
			"(minute, hour, day, month, weekday), or \"@every 10m\"", line, err)
	}
	next := schedule.Next(now.In(location))
	if fields, ok := schedule.(*cron.SpecSchedule); ok && !inEveryHour(fields) {
		for !next.IsZero() && isRepeat(next) {
			next = schedule.Next(next)
		}
	}
	if next.IsZero() {
		return next, fmt.Errorf("the cron line %.80q never fires", line)
	}
	return next, nil
}

func parse(line string) (cron.Schedule, error) {
	if strings.Contains(line, "TZ=") {
		return nil, errors.New("its time zone is given apart from it, as with --tz")
	}
	parser := cron.MustNewParser(options).WithMinEveryInterval(minInterval).WithMaxSearchYears(searchYears)
	return parser.Parse(strings.TrimSpace(line))
}

func inEveryHour(fields *cron.SpecSchedule) bool {
	return bits.OnesCount64(fields.Hour&(1<<hoursInADay-1)) == hoursInADay
}

// isRepeat reports whether the clocks have shown this time before, and were then set back.
func isRepeat(t time.Time) bool {
	changed, _ := t.ZoneBounds()
	if changed.IsZero() {
		return false
	}
	_, before := changed.Add(-time.Second).Zone()
	_, after := t.Zone()
	return t.Sub(changed) < time.Duration(before-after)*time.Second
}
