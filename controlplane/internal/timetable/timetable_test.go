package timetable

import (
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"
)

func TestEachTimeFiresOnce(t *testing.T) {
	const layout = "2006-01-02 15:04 -0700"
	for _, tc := range []struct {
		name, line, zone, from string
		want                   []string
	}{
		{"no zone is UTC", "30 6 * * *", "", "2026-06-01 09:00 +0200",
			[]string{"2026-06-02 06:30 +0000"}},
		{"the skipped hour", "30 2 * * *", "Europe/Berlin", "2026-03-28 12:00 +0100",
			[]string{"2026-03-29 03:30 +0200", "2026-03-30 02:30 +0200"}},
		{"the skipped hour, and the one after it", "30 2,3 * * *", "Europe/Berlin", "2026-03-28 12:00 +0100",
			[]string{"2026-03-29 03:30 +0200", "2026-03-30 02:30 +0200"}},
		{"a skipped midnight", "0 0 * * *", "America/Santiago", "2026-09-05 12:00 -0400",
			[]string{"2026-09-06 01:00 -0300", "2026-09-07 00:00 -0300"}},
		{"the repeated hour", "30 2 * * *", "Europe/Berlin", "2026-10-24 12:00 +0200",
			[]string{"2026-10-25 02:30 +0200", "2026-10-26 02:30 +0100"}},
		{"twice in the repeated hour", "0,30 1 * * *", "America/New_York", "2026-10-31 12:00 -0400",
			[]string{"2026-11-01 01:00 -0400", "2026-11-01 01:30 -0400", "2026-11-02 01:00 -0500"}},
		{"just after the repeated hour", "0 3 * * *", "Europe/Berlin", "2026-10-24 12:00 +0200",
			[]string{"2026-10-25 03:00 +0100", "2026-10-26 03:00 +0100"}},
		{"a repeated half hour", "45 1 * * *", "Australia/Lord_Howe", "2026-04-04 12:00 +1100",
			[]string{"2026-04-05 01:45 +1100", "2026-04-06 01:45 +1030"}},
		{"every hour keeps its rhythm", "15 * * * *", "Europe/Berlin", "2026-10-25 02:00 +0200",
			[]string{"2026-10-25 02:15 +0200", "2026-10-25 02:15 +0100", "2026-10-25 03:15 +0100"}},
		{"so does an interval", "@every 40m", "Europe/Berlin", "2026-10-25 02:00 +0200",
			[]string{"2026-10-25 02:40 +0200", "2026-10-25 02:20 +0100"}},
		{"a day or a weekday", "0 0 13 * fri", "", "2026-01-08 00:00 +0000",
			[]string{"2026-01-09 00:00 +0000", "2026-01-13 00:00 +0000"}},
		{"a leap day", "0 0 29 2 *", "", "2096-03-01 00:00 +0000", []string{"2104-02-29 00:00 +0000"}},
	} {
		now, err := time.Parse(layout, tc.from)
		var got []string
		for err == nil && len(got) < len(tc.want) {
			// A firing is always a little late.
			now, err = Next(tc.line, tc.zone, now.Add(time.Millisecond))
			got = append(got, now.Format(layout))
		}
		if err != nil || !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %v, %v", tc.name, got, err)
		}
	}
}

func TestAWrongLineOrZoneIsRefusedWithItsCause(t *testing.T) {
	for _, tc := range []struct{ line, zone, want string }{
		{"0 6 * *", "", "5 fields"},
		{"0 0 6 * * *", "", "5 fields"},
		{"0 24 * * *", "", "24"},
		{"0 0 30 2 *", "", "never"},
		{"@manual", "", "never"},
		{"@every 10ms", "", "1s"},
		{"@every -1h", "", "wrong"},
		{"@sometimes", "", "wrong"},
		{"TZ=Asia/Tokyo 0 6 * * *", "", "--tz"},
		{"0 6 * * *", "Europe/Atlantis", "not a time zone"},
		{"0 6 * * *", "Local", "not a time zone"},
		{"0 6 * * *", "../zone", "not a time zone"},
	} {
		if _, err := Next(tc.line, tc.zone, time.Unix(1e9, 0)); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%+v: got %v", tc, err)
		}
	}
}
