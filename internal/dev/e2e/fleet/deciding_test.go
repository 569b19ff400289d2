package fleet

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const releasePlan = `
workspace: {mode: none}
defaults: {approvers: [ada, release, adda]}
tasks:
  - {id: staging, approval: "To staging?"}
  - {id: production, approval: "To production?", approvers: ada}
  - {id: build, run: "true", needs: production}
`

func refused(t *testing.T, h *rig.Host, status int, says string, args ...string) {
	t.Helper()
	p := h.Start(args...)
	p.Expect(status)
	rig.Mentions(t, "the refusal of "+args[0], p.Log(), says)
}

func TestOnlyThoseWhoAreNamedDecide(t *testing.T) {
	t.Parallel()
	posts := make(chan struct{ Text, Page string }, 16)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var p struct{ Text, Page string }
		rig.Check(t, json.NewDecoder(r.Body).Decode(&p))
		posts <- p
	}))
	t.Cleanup(receiver.Close)
	site := rig.New(t)
	controller := site.Host("controller").StartController("127.0.0.1:0",
		"--webhook", receiver.URL, "--ui", "127.0.0.1:0", "--ui-url", "https://heddle.example.com")
	ada, job := site.Host("ada"), site.Host("job")
	ada.Heddle("login", controller.Token("user", "--name", "ada"))
	job.Env = append(job.Env, "HEDDLE_TOKEN="+controller.Host.Heddle("token", "create", "--ci", "--name", "release"))

	job.Write("heddle.yaml", releasePlan)
	submission := job.Start("run", "--detach")
	run := strings.TrimSpace(submission.Expect(0))
	rig.Mentions(t, "the warning", submission.Log(), "`approvers` names adda,")
	post := <-posts
	rig.Mentions(t, "the post", post.Text, "from ada", "\nhttps://heddle.example.com/runs/"+run+"?task=")
	rig.Mentions(t, "the status", ada.Heddle("status", run), "from ada, release or adda")

	refused(t, job, 4, "only ada may", "approve", run, "production")
	refused(t, job, 4, "only ada may", "reject", run, "production")
	refused(t, controller.Host, 4, "only ada may", "approve", run, "production")
	job.Heddle("approve", run, "staging")
	ada.Heddle("approve", run, "production")

	job.Write("open.yaml", "{workspace: {mode: none}, tasks: [{id: ship, approval: 'Ship?'}]}")
	open := strings.TrimSpace(job.Heddle("run", "--detach", "open.yaml"))
	refused(t, job, 4, "is a CI job", "approve", open, "ship")
	controller.Host.Heddle("approve", open, "ship")

	laptop := site.Host("laptop")
	laptop.Write("heddle.yaml", releasePlan)
	refused(t, laptop, 2, "has no members", "run")
}

func TestNoRetryCarriesAPassOverToOtherWorkAndNoUserRepricesALimit(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	controller := site.Host("controller").StartController("127.0.0.1:0")
	controller.Join(site.Host("runner"), controller.Token("runner"))
	admin, job := controller.Host, site.Host("job")
	job.Env = append(job.Env, "HEDDLE_TOKEN="+admin.Heddle("token", "create", "--ci"))
	const plan = `{workspace: {mode: none}, tasks: [{id: ship, approval: "Ship?"}, {id: deploy, needs: ship, max_retries: 0, run: "exit 1"}]}`
	job.Write("heddle.yaml", plan)
	job.Write("other.yaml", strings.Replace(plan, "exit 1", "true", 1))
	admin.Write("other.yaml", job.Read("other.yaml"))
	first := strings.TrimSpace(job.Heddle("run", "--detach"))
	admin.Heddle("approve", first, "ship")
	job.Start("wait", first).Expect(1)
	retry := func(by *rig.Host, kept bool, args ...string) string {
		t.Helper()
		run := strings.TrimSpace(by.Heddle(append([]string{"retry", "--detach"}, args...)...))
		ship := rig.Task(t, admin.Status(run), "ship")
		if passed := ship.GetState() == heddlev1.TaskState_TASK_STATE_SUCCEEDED; passed != kept {
			t.Errorf("after %s's retry %v, the approval is %v", by.Name, args, ship.GetState())
		}
		return run
	}
	retry(job, true, first)
	retry(job, false, first, "--plan", "other.yaml")
	deployed := retry(admin, true, first, "--plan", "other.yaml")
	admin.Heddle("wait", deployed)
	retry(job, false, deployed, "deploy")

	free := []string{"producer", "add", "free", "--model", "any", "--base-url", "http://127.0.0.1:1/v1", "--price", "0,0"}
	admin.Heddle("limit", "set", "--usd", "5", "--per", "day")
	refused(t, job, 4, "only an admin", free...)
	admin.Heddle(free...)
}

func TestACIJobComesBackAfterItsCertificateAndOutlastsIt(t *testing.T) {
	t.Parallel()
	const lifetime = 6 * time.Second
	site := rig.New(t)
	controller := site.Host("controller").StartController("127.0.0.1:0", "--cert-lifetime", lifetime.String())
	token := "HEDDLE_TOKEN=" + controller.Host.Heddle("token", "create", "--ci")
	brief, long, gone := site.Host("brief"), site.Host("long"), site.Host("gone")
	for _, h := range []*rig.Host{brief, long, gone} {
		h.Env = append(h.Env, token)
		h.Heddle("runs")
	}
	long.Write("heddle.yaml", "{workspace: {mode: none}, tasks: [{id: ship, approval: 'Ship?'}]}")
	following := long.Start("run")
	site.Sleep(lifetime + time.Second)

	brief.Heddle("runs")
	if members := controller.Host.Heddle("members"); strings.Count(members, " ci ") != 2 {
		t.Errorf("want the job that came back and the one that waits:\n%s", members)
	}
	controller.Host.Heddle("approve", controller.Host.Runs()[0].GetId(), "ship")
	following.Expect(0)
}

func TestARestoreVoidsTokensAndListsWhoIsBack(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	controller := site.Host("controller").StartController("127.0.0.1:0")
	ada, late := site.Host("ada"), site.Host("late")
	ada.Heddle("login", controller.Token("user", "--name", "ada"))
	unspent := controller.Token("admin")
	controller.Host.Heddle("backup", site.Path("backup.tar"))
	controller.Signal(syscall.SIGTERM)
	controller.Expect(0)

	controller.Host = site.Host("restored")
	restore := controller.Host.Start("restore", site.Path("backup.tar"))
	rig.Mentions(t, "the list of members", restore.Expect(0), "ada")
	rig.Mentions(t, "the report", restore.Log(), "Voided 1 token")
	controller.Restart()
	ada.Heddle("runs")
	refused(t, late, 4, "revoked", "login", unspent)
}
