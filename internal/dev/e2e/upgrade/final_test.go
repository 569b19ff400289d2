package upgrade

import (
	"syscall"
	"testing"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// brokenLate has a change land after the gate has passed. On those files the gate waits for the signal go.
const brokenLate = `
tasks:
  - id: test
    gate: true
    run: |
      test -e late.txt || exit 0
      echo checking
      until test -e $SITE/signals/go; do sleep 0.05; done
      exit 1
  - {id: tell, needs: test, run: touch $SITE/passed}
  - {id: late, run: "until test -e $SITE/passed; do sleep 0.05; done; touch late.txt", writes: late.txt}
  - {id: ok, needs: late, approval: "Well?"}`

func TestARunOfTheReleaseGetsAFinalCheckThatOutlastsItsController(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	admin, worker, user := releasedHost(t, site, "controller"), releasedHost(t, site, "worker"), releasedHost(t, site, "user")
	controller := admin.StartController("127.0.0.1:0")
	runner := controller.Join(worker, controller.Token("runner"), "--slots", "3")
	user.Heddle("login", controller.Token("user"))
	user.Write("late.yaml", brokenLate)
	run := submit(user, "late")
	site.Await("all but the approval", func() bool { return user.Status(run).GetCounts().GetSucceeded() == 3 })

	controller.Signal(syscall.SIGKILL)
	runner.Signal(syscall.SIGTERM)
	runner.Wait()
	for _, host := range []*rig.Host{admin, worker, user} {
		host.Upgrade()
	}
	controller.Restart()
	runner.Restart()
	user.Heddle("approve", run, "ok")
	user.AwaitOutput(run, "final.test", "checking")
	controller.Signal(syscall.SIGKILL)
	controller.Restart()
	rig.WriteFile(t, site.Path("signals/go"), "")

	user.Start("wait", run).Expect(1)
	status := user.Status(run)
	rig.Mentions(t, "the reason", status.GetReason(), "gate test does not pass", "the change of late")
	if rig.OnlyAttempt(t, status, "final.test").GetVerdict() != heddlev1.Verdict_VERDICT_FAIL || status.GetAdded() != 1 {
		t.Errorf("the run is %v", status)
	}
}
