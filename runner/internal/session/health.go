package session

import (
	"strings"
	"time"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

// healthInterval is how often the disks are looked at besides, since nothing
// announces that space has returned.
const healthInterval = time.Second

func (s *session) watchHealth() {
	for retry.Sleep(s.online, healthInterval) {
		s.checkHealth()
	}
}

// checkHealth returns why the runner can take no work. By then the controller's
// copy is queued, ahead of any lease that is handed back because of it.
func (s *session) checkHealth() string {
	err := s.CheckDisks()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.leaving, s.draining:
	// The first message stands, or each change in the free space would be news.
	case err != nil && s.problem == "":
		s.Host.Logger.Error("taking no more work", "error", err)
		s.setProblem(strings.ToValidUTF8(err.Error(), "\uFFFD"))
	case err == nil && s.problem != "":
		s.Host.Logger.Info("taking work again")
		s.setProblem("")
	}
	return s.problem
}

// setProblem needs the lock.
func (s *session) setProblem(problem string) {
	s.problem = problem
	health := &heddlev1.Health{Problem: problem, Leaving: s.draining}
	s.outgoing.push(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Health{Health: health}})
}
