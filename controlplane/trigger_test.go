package controlplane_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/core/feature"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const shopURL = "https://git.example.com/team/shop.git"

func (c *caller) triggers() heddlev1.TriggerServiceClient {
	return heddlev1.NewTriggerServiceClient(c.conn)
}

func (c *caller) addTrigger(spec *heddlev1.TriggerSpec) error {
	whole := &heddlev1.TriggerSpec{Name: "nightly", Repo: shopURL, PlanPath: "heddle.yaml"}
	proto.Merge(whole, spec)
	_, err := c.triggers().AddTrigger(c.t.Context(), &heddlev1.AddTriggerRequest{Spec: whole})
	return err
}

func (c *caller) awaitTrigger(reached func(*heddlev1.Trigger) bool) *heddlev1.Trigger {
	c.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		trigger := must(c.triggers().ListTriggers(c.t.Context(), &heddlev1.ListTriggersRequest{})).GetTriggers()[0]
		if reached(trigger) {
			return trigger
		} else if time.Now().After(deadline) {
			c.t.Fatalf("the trigger stays %v", trigger)
		}
	}
}

// attachGranted attaches a runner that was granted the team's repositories.
func (c *caller) attachGranted() *worker {
	w := &worker{caller: c, stream: must(c.Attach(c.t.Context()))}
	w.send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Hello{Hello: &heddlev1.Hello{
		Features: feature.Supported(), Protocol: link.Protocol, Incarnation: "first", MachineId: "machine", Slots: 1,
		Repos: []string{"https://git.example.com/team"}, Tools: []*heddlev1.Tool{{Name: "kilo"}},
	}}})
	w.receive()
	return w
}

// runErrands attaches such a runner, which refuses every fetch.
func (c *caller) runErrands(answer func(*heddlev1.Errand) *heddlev1.ErrandDone) {
	w := c.attachGranted()
	// A send fails only once the stream has ended.
	go func() {
		for m, err := w.stream.Recv(); err == nil; m, err = w.stream.Recv() {
			if errand := m.GetErrand(); errand != nil {
				done := answer(errand)
				done.Id = errand.GetId()
				stray := &heddlev1.ErrandDone{Id: errand.GetId() + 1000, Problem: "nobody asked"}
				_ = w.stream.Send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_ErrandDone{ErrandDone: stray}})
				_ = w.stream.Send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_ErrandDone{ErrandDone: done}})
			}
			for _, lease := range m.GetLeases().GetLeases() {
				_ = w.stream.Send(&heddlev1.AttachRequest{Message: &heddlev1.AttachRequest_Result{Result: &heddlev1.AttemptResult{
					Attempt: lease.GetAttempt(), Run: lease.GetRun(), Task: lease.GetTask().GetId(),
					Termination: heddlev1.Termination_TERMINATION_EXITED, Cleanup: heddlev1.Cleanup_CLEANUP_CONFIRMED,
					Failure: &heddlev1.Failure{Kind: heddlev1.FailureKind_FAILURE_KIND_REFUSED, Message: "the plan is broken"},
				}}})
			}
		}
	}()
}

func allIsWell(*heddlev1.Errand) *heddlev1.ErrandDone { return &heddlev1.ErrandDone{} }

func TestAWrongTriggerIsRefusedWithItsCause(t *testing.T) {
	c := startController(t)
	c.join(asRunner, "one").runErrands(func(errand *heddlev1.Errand) *heddlev1.ErrandDone {
		if probe := errand.GetProbe(); probe.GetRef() == "absent" && probe.GetSource().GetNeedsBudget() {
			return &heddlev1.ErrandDone{Problem: "there is no such ref"}
		}
		return &heddlev1.ErrandDone{}
	})
	for cause, spec := range map[string]*heddlev1.TriggerSpec{
		"a cron line or an issue label": {},
		"and not both":                  {Cron: "@daily", IssueLabel: "go"},
		"five fields":                   {Cron: "daily"},
		"not a time zone":               {Cron: "@daily", TimeZone: "Berlin"},
		"only for a cron line":          {IssueLabel: "go", TimeZone: "UTC"},
		"not one label":                 {IssueLabel: "a,b"},
		"not a trigger's name":          {Cron: "@daily", Name: "a b"},
		"not a repository's URL":        {Cron: "@daily", Repo: "shop"},
		"no runner was granted":         {Cron: "@daily", Repo: "https://git.example.com/team-b/shop.git"},
		"the plan's path":               {Cron: "@daily", PlanPath: "../heddle.yaml"},
		"git does not take":             {Cron: "@daily", Ref: "-f"},
		"there is no such ref":          {Cron: "@daily", Ref: "absent"},
		"at most 16 KiB":                {Cron: "@daily", Vars: map[string]string{"a": strings.Repeat("a", 1<<14)}},
	} {
		err := c.admin.addTrigger(spec)
		if wantCode(t, cause, err, codes.InvalidArgument); err != nil && !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q in %v", cause, err)
		}
	}
}

func TestATriggerIsItsOwnersAndOutlastsARestore(t *testing.T) {
	c := startController(t)
	ada, bob := c.join(asUser, "ada"), c.join(asUser, "bob")
	viewer := c.join(heddlev1.CallerKind_CALLER_KIND_VIEWER, "wall")
	c.join(asRunner, "one").runErrands(allIsWell)
	yearly := &heddlev1.TriggerSpec{Cron: "@every 8760h"}
	wantCode(t, "a viewer adds", viewer.addTrigger(yearly), codes.PermissionDenied)
	wantCode(t, "a user adds", ada.addTrigger(yearly), codes.OK)
	wantCode(t, "the same again", ada.addTrigger(yearly), codes.OK)
	wantCode(t, "another user's of that name", bob.addTrigger(yearly), codes.AlreadyExists)

	fire := &heddlev1.FireTriggerRequest{Name: "nightly", Run: "firedbyhand"}
	pause := &heddlev1.PauseTriggerRequest{Name: "nightly", Paused: true}
	remove := &heddlev1.RemoveTriggerRequest{Name: "nightly"}
	for _, who := range []*caller{bob, viewer} {
		_, err := who.triggers().FireTrigger(t.Context(), fire)
		wantCode(t, "another fires", err, codes.PermissionDenied)
		_, err = who.triggers().PauseTrigger(t.Context(), pause)
		wantCode(t, "another pauses", err, codes.PermissionDenied)
		_, err = who.triggers().RemoveTrigger(t.Context(), remove)
		wantCode(t, "another removes", err, codes.PermissionDenied)
	}
	for range 2 {
		must(ada.triggers().PauseTrigger(t.Context(), pause))
		if run := must(c.admin.triggers().FireTrigger(t.Context(), fire)).GetRun(); run.GetOwner() != "ada" {
			t.Errorf("the run is %v", run)
		}
	}

	c.restore(c.admin.backup(nil), viewer)
	viewer.awaitTrigger(func(got *heddlev1.Trigger) bool { return got.GetPaused() && got.GetLastRun() == fire.GetRun() })
	must(c.admin.RevokeMember(t.Context(), &heddlev1.RevokeMemberRequest{Name: "ada"}))
	_, err := c.admin.triggers().PauseTrigger(t.Context(), &heddlev1.PauseTriggerRequest{Name: "nightly"})
	wantCode(t, "resuming a revoked member's", err, codes.FailedPrecondition)
	must(c.admin.triggers().RemoveTrigger(t.Context(), remove))
	var acts []string
	for _, act := range must(c.admin.ListHistory(t.Context(), &heddlev1.ListHistoryRequest{})).GetActs() {
		if verb, ok := strings.CutPrefix(act.GetKind().String(), "ACT_KIND_TRIGGER_"); ok {
			acts = append(acts, verb)
		}
	}
	if got := strings.Join(acts, " "); got != "ADDED PAUSED FIRED REMOVED" {
		t.Errorf("the history has %s", got)
	}
}

func TestAFiringThatCannotStartIsToldOnceAndTheNextStillHappens(t *testing.T) {
	t.Parallel()
	posts := make(chan map[string]string, 1000)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var post map[string]string
		if err := json.NewDecoder(r.Body).Decode(&post); err != nil || len(post) != 1 {
			t.Errorf("a post for a chat is %v: %v", post, err)
		}
		posts <- post
	}))
	t.Cleanup(receiver.Close)
	c := startController(t)
	c.config.Webhook = receiver.URL
	c.config.WebhookFormat = "chat"
	c.restart()
	c.join(asRunner, "one").runErrands(allIsWell)
	must(0, c.admin.addTrigger(&heddlev1.TriggerSpec{Cron: "@every 1s"}))

	var told []string
	readUntil := func(text string, times int) {
		for times > 0 {
			post := (<-posts)["text"]
			if strings.HasPrefix(post, "Trigger nightly") {
				told = append(told, post)
			}
			if strings.Contains(post, text) {
				times--
			}
		}
	}
	readUntil("trigger nightly) failed", 2)
	c.admin.awaitTrigger(func(got *heddlev1.Trigger) bool { return strings.Contains(got.GetProblem(), "the plan is broken") })
	must(c.admin.RevokeMember(t.Context(), &heddlev1.RevokeMemberRequest{Name: "one"}))
	readUntil("no runner was granted", 1)
	if len(told) != 2 || !strings.Contains(told[0], "the plan is broken") {
		t.Errorf("the webhook was told %q", told)
	}
}

func TestALookTellsOfARestore(t *testing.T) {
	t.Parallel()
	c := startController(t)
	c.config.Poll = 50 * time.Millisecond
	runner := c.join(asRunner, "one")
	runner.runErrands(allIsWell)
	must(0, c.admin.addTrigger(&heddlev1.TriggerSpec{IssueLabel: "go"}))
	archive, taken := c.admin.backup(nil), time.Now()
	c.restore(archive, runner)
	var watch atomic.Pointer[heddlev1.LabelWatch]
	runner.runErrands(func(errand *heddlev1.Errand) *heddlev1.ErrandDone {
		for _, asked := range errand.GetLook().GetLabels() {
			watch.Store(asked)
		}
		return &heddlev1.ErrandDone{}
	})
	c.admin.awaitTrigger(func(*heddlev1.Trigger) bool { return watch.Load() != nil })
	if watch.Load().GetRestoredAt().AsTime().Before(taken) {
		t.Errorf("the runner is asked for %v", watch.Load())
	}
}

func TestPollingStaysWithOneRunnerUntilThatFails(t *testing.T) {
	t.Parallel()
	c := startController(t)
	c.config.Poll = 50 * time.Millisecond
	c.restart()
	var failing [2]atomic.Bool
	var looks [2]atomic.Int64
	for i, name := range []string{"one", "two"} {
		c.join(asRunner, name).runErrands(func(*heddlev1.Errand) *heddlev1.ErrandDone {
			if failing[i].Load() {
				return &heddlev1.ErrandDone{Problem: "the forge is away"}
			}
			looks[i].Add(1)
			return &heddlev1.ErrandDone{}
		})
	}
	wantOnly := func(i int) {
		t.Helper()
		ours, others := looks[i].Load(), looks[1-i].Load()
		c.admin.awaitTrigger(func(got *heddlev1.Trigger) bool { return looks[i].Load() > ours+3 && got.GetForgeProblem() == "" })
		// One may have been under way.
		if looks[1-i].Load() > others+1 {
			t.Errorf("runner %d is asked too", 1-i)
		}
	}
	must(0, c.admin.addTrigger(&heddlev1.TriggerSpec{IssueLabel: "go"}))
	wantOnly(0)
	failing[0].Store(true)
	wantOnly(1)
	failing[0].Store(false)
	wantOnly(1)
	failing[0].Store(true)
	failing[1].Store(true)
	c.admin.awaitTrigger(func(got *heddlev1.Trigger) bool { return strings.Contains(got.GetForgeProblem(), "the forge is away") })
	failing[0].Store(false)
	wantOnly(0)
}
