package controlplane_test

import (
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/heddle-run/heddle/internal/wire/link"
)

func TestRunnerWhoseClockIsBehindJoinsAndWorks(t *testing.T) {
	c := startController(t)
	request := link.JoinRequest{
		Token: c.token(asRunner), Name: "behind", Runner: true, File: filepath.Join(t.TempDir(), "identity"),
	}
	c.admin.submit(nil, task("t"))
	// In here it is the year 2000, long before any of the certificates begins.
	synctest.Test(t, func(t *testing.T) {
		w := newCaller(t, must(must(link.Join(t.Context(), request)).Dial())).attach()
		if got := w.lease().GetTask().GetId(); got != "t" {
			t.Errorf("it was given %q", got)
		}
	})
}
