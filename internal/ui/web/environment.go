package web

import (
	"strings"

	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// A background runner, and so its tasks, inherits the environment of whoever starts it. The page
// starts one only if its own is the same as the run's.

const whereItStarted = "this page has another environment than the run; " +
	"where you started it, and with the same variables, type"

func (s *Server) checkRetry(earlier *heddlev1.Run, tasks []string) error {
	if !submit.ChangesEnvironment(s.conn, earlier) {
		return nil
	}
	command := strings.Join(append([]string{"heddle retry", earlier.GetId()}, tasks...), " ")
	return caller.Invalid("the tasks of a retry inherit their environment, and %s `%.300s`", whereItStarted, command)
}

// checkRunner refuses what would start a run's dead runner from here.
func (s *Server) checkRunner(run *heddlev1.Run) error {
	if !submit.ChangesEnvironment(s.conn, run) || !runs.RunnerDead(s.conn, run) {
		return nil
	}
	return caller.Invalid("the run's background runner has ended, and %s `heddle attach %s`", whereItStarted, run.GetId())
}
