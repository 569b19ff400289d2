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

func (d *session) watchHealth() {
	for retry.Sleep(d.online, healthInterval) {
		d.checkHealth()
	}
}

// checkHealth returns why the runner can take no work. By then the controller's
// copy is queued, ahead of any lease that is handed back because of it.
func (d *session) checkHealth() string {
	err := d.CheckDisks()
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.leaving, d.draining:
	// The first message stands, or each change in the free space would be news.
	case err != nil && d.problem == "":
		d.Host.Logger.Error("taking no more work", "error", err)
		d.setProblem(strings.ToValidUTF8(err.Error(), "\uFFFD"))
	case err == nil && d.problem != "":
		d.Host.Logger.Info("taking work again")
		d.setProblem("")
	}
	return d.problem
}

// setProblem needs the lock.
func (d *session) setProblem(problem string) {
	d.problem = problem
	d.outgoing.push(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Health{Health: &heddlev1.Health{Problem: problem, Leaving: d.draining}}})
}
