package fleet

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
)

const gatedPlan = `
name: "<!channel> @here"
tasks:
  - {id: build, run: "true"}
  - {id: flaky, run: "[ $HEDDLE_ATTEMPT = 2 ]", max_retries: 1}
  - {id: ship, needs: [build, flaky], approval: "Ship it?"}
`

type post struct {
	ID, Type, Text, Run, Task, State string
	header                           http.Header
	body                             []byte
}

func (p post) signedWith(key []byte) bool {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(p.header.Get("webhook-id") + "." + p.header.Get("webhook-timestamp") + "." + string(p.body)))
	return p.header.Get("webhook-signature") == "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func TestWebhookOutlastsAStuckReceiverAndACrash(t *testing.T) {
	t.Parallel()
	var stuck atomic.Bool
	stuck.Store(true)
	posts := make(chan post, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		p := post{header: r.Header}
		p.body, _ = io.ReadAll(r.Body)
		if err := json.Unmarshal(p.body, &p); err != nil {
			t.Errorf("%v in %s", err, p.body)
		}
		held := stuck.Load()
		if posts <- p; held {
			<-r.Context().Done()
		}
	}))
	t.Cleanup(receiver.Close)
	next := func() (p post) {
		select {
		case p = <-posts:
		case <-time.After(rig.Patience):
			t.Fatal("nothing was posted")
		}
		return p
	}
	site := rig.New(t)
	admin := site.Host("controller")
	controller := admin.StartController("127.0.0.1:0", "--webhook", receiver.URL+"/hooks/the-credential")
	controller.Join(site.Host("runner"), controller.Token("runner"))
	admin.Write("heddle.yaml", gatedPlan)
	run := strings.TrimSpace(admin.Heddle("run", "--detach"))

	unanswered := next()
	admin.Heddle("approve", run, "ship")
	admin.Heddle("wait", run)
	controller.Signal(syscall.SIGKILL)
	log := controller.Log()
	stuck.Store(false)
	controller.Restart()
	asked, finished := next(), next()
	// A slow machine may have given the first post up, and sent it again.
	for finished.ID == asked.ID {
		finished = next()
	}

	if asked.ID != unanswered.ID || asked.Type != "approval.waiting" || asked.Run != run || asked.Task != "ship" {
		t.Errorf("after %s came %s", unanswered.body, asked.body)
	}
	if finished.Type != "run.finished" || finished.State != "RUN_STATE_SUCCEEDED" {
		t.Errorf("the second post is %s", finished.body)
	}
	rig.Mentions(t, "the text", asked.Text, "heddle approve "+run+" ship", "Ship it?")
	secret := strings.TrimSpace(rig.ReadFile(t, filepath.Join(admin.State, "controller", "webhook.secret")))
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	rig.Check(t, err)
	for _, p := range []post{unanswered, asked, finished} {
		if !p.signedWith(key) || strings.Contains(p.Text, "<!channel>") || strings.Contains(p.Text, "@here") {
			t.Errorf("badly signed, or a mention: %v %s", p.header, p.body)
		}
	}
	if strings.Contains(log+controller.Log(), "the-credential") {
		t.Error("the log has the webhook's address")
	}
}

func TestMetricsAndLogsTellOfARun(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	admin := site.Host("controller")
	controller := admin.StartController("127.0.0.1:0", "--metrics", "127.0.0.1:0", "--log-format", "json", "--log-level", "debug")
	url := controller.AwaitLog(regexp.MustCompile(`http://[\d.:]+/metrics`))[0]
	await := func(samples ...string) {
		for _, sample := range samples {
			site.Await("the sample "+sample, func() bool {
				response, err := http.Get(url)
				rig.Check(t, err)
				defer response.Body.Close()
				page, err := io.ReadAll(response.Body)
				rig.Check(t, err)
				return strings.Contains(string(page), "\n"+sample+"\n")
			})
		}
	}
	admin.Write("heddle.yaml", gatedPlan)
	run := strings.TrimSpace(admin.Heddle("run", "--detach"))
	await("heddle_leader 1", "heddle_runs_running 1", "heddle_slots 0", `heddle_tasks_waiting{reason="runner"} 2`)
	runner := controller.Join(site.Host("runner"), controller.Token("runner"), "--slots", "3", "--log-format", "json")
	await(`heddle_tasks_waiting{reason="approval"} 1`, `heddle_tasks_waiting{reason="runner"} 0`, "heddle_slots 3", `heddle_runners{state="online"} 1`,
		`heddle_attempts_total{result="failed"} 1`, `heddle_attempts_total{result="succeeded"} 2`, "heddle_dispatch_delay_seconds_count 3")
	admin.Heddle("approve", run, "ship")
	await(`heddle_runs_total{state="succeeded"} 1`, "heddle_runs_running 0")

	status := admin.Status(run)
	succeeded, failed := rig.OnlyAttempt(t, status, "build").GetId(), rig.Task(t, status, "flaky").GetAttempts()[0].GetId()
	type entry struct {
		Level              string `json:"@level"`
		Message            string `json:"@message"`
		Run, Task, Attempt string
	}
	for _, want := range []struct{ who, log, level, task, attempt string }{
		{"controller", controller.Log(), "debug", "build", succeeded},
		{"controller", controller.Log(), "info", "flaky", failed},
		{"runner", runner.Log(), "info", "build", succeeded},
	} {
		found := false
		for line := range strings.Lines(want.log) {
			var got entry
			if err := json.Unmarshal([]byte(line), &got); err != nil {
				t.Errorf("the %s logged %q: %v", want.who, line, err)
			}
			found = found || got == entry{want.level, "attempt ended", run, want.task, want.attempt}
		}
		if !found {
			t.Errorf("no %s line of the %s's log names attempt %s:\n%s", want.level, want.who, want.attempt, want.log)
		}
	}
}
