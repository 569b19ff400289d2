package timetable

import (
	"testing"
	"time"
)

func FuzzCron(f *testing.F) {
	for _, seed := range []string{"30 2 * * *", "*/7 1-3 29 feb mon-fri", "@every 10m", "@daily"} {
		f.Add(seed, uint32(1774746000))
	}
	f.Fuzz(func(t *testing.T, line string, seconds uint32) {
		now := time.Unix(int64(seconds), 0)
		if next, err := Next(line, "Europe/Berlin", now); err == nil && !next.After(now) {
			t.Fatalf("after %v, %q fires at %v", now, line, next)
		}
	})
}
