package fleet

import (
	"errors"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/client"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestATriggerThroughTheCommandAndTheGoClient(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	admin, host := site.Host("controller"), site.Host("runner")
	host.Write("ci/greet.yaml", "vars: {who: nobody}\ntasks: [{id: greet, run: 'echo hello {{vars.who}}'}]\n")
	host.Git("init", "-q")
	host.Git("add", ".")
	host.Git("commit", "-qm", "Add a plan")
	add := []string{
		"trigger", "add", "greet", "--repo", host.Project, "--plan", "./ci/greet.yaml", "--var", "who=ada",
		"--cron", "0 6 29 2 *", "--tz", "Europe/Berlin",
	}
	refused := admin.Start(add...)
	refused.Expect(2)
	rig.Mentions(t, "a laptop's refusal", refused.Log(), "need a deployed controller")

	controller := admin.StartController("127.0.0.1:0")
	controller.Join(host, controller.Token("runner"), "--repo", host.Project)
	rig.Mentions(t, "the answer", admin.Heddle(append(add, "--json")...), `"next_at"`, "-02-29T05:00:00Z")
	run := strings.TrimSpace(admin.Heddle("trigger", "fire", "greet"))
	admin.Heddle("wait", run)
	rig.Mentions(t, "the log", admin.Heddle("logs", run, "greet"), "hello ada")
	admin.Heddle("trigger", "pause", "greet")
	rig.Mentions(t, "the list", admin.Heddle("trigger", "list"), "(Europe/Berlin)", "paused", run+" succeeded")
	rig.Mentions(t, "the completions", admin.Heddle("__complete", "trigger", "resume", ""), "greet")
	admin.Heddle("trigger", "remove", "greet")

	c, err := client.Open(t.Context(), client.Options{Home: admin.State})
	rig.Check(t, err)
	defer c.Close()
	spec := &heddlev1.TriggerSpec{Name: "again", Repo: host.Project, PlanPath: "ci/greet.yaml", Cron: "@every 8760h"}
	_, _, err = c.AddTrigger(t.Context(), spec)
	rig.Check(t, errors.Join(err, c.PauseTrigger(t.Context(), "again"), c.ResumeTrigger(t.Context(), "again")))
	fired, err := c.FireTrigger(t.Context(), "again", 0)
	rig.Check(t, err)
	if all, err := c.Triggers(t.Context()); len(all) != 1 || all[0].GetLastRun() != fired.GetId() || all[0].GetNextAt() == nil {
		t.Errorf("the triggers are %v: %v", all, err)
	}
	rig.Check(t, c.RemoveTrigger(t.Context(), "again"))
	if err := c.RemoveTrigger(t.Context(), "again"); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("removing it twice gave %v", err)
	}
}
