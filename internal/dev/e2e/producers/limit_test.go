package producers

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func usageOf(t *testing.T, h *rig.Host, flags ...string) *heddlev1.GetUsageResponse {
	t.Helper()
	reply := &heddlev1.GetUsageResponse{}
	printed := h.Heddle(append([]string{"usage", "--json", "--since", "2d"}, flags...)...)
	rig.Check(t, protojson.Unmarshal([]byte(printed), reply))
	return reply
}

func checkBooks(t *testing.T, h *rig.Host, bill model.Bill) {
	t.Helper()
	total := usageOf(t, h).GetTotal()
	if total.GetInputTokens() != bill.Input || total.GetOutputTokens() != bill.Output || math.Abs(total.GetCostUsd()-bill.USD) > 1e-6 {
		t.Errorf("the books have %v, and the server %+v", total, bill)
	}
}

func awaitLimit(site *rig.Site, h *rig.Host, run string, agents int) {
	site.Await("the agents to wait at the limit", func() bool {
		waiting := 0
		for _, task := range h.Status(run).GetTasks() {
			if task.GetWaiting() == heddlev1.WaitKind_WAIT_KIND_LIMIT {
				waiting++
			}
		}
		return waiting == agents
	})
}

func TestAMembersAgentsStopAtTheirLimitAndGoOnWhenItIsRaised(t *testing.T) {
	t.Parallel()
	var raised atomic.Bool
	var begun sync.Map
	server := model.Start(t, func(_ context.Context, r model.Request) model.Reply {
		if !raised.Load() {
			begun.Store(r.Prompt, true)
		}
		// Two agents can reach the limit before the third has made a call, which then has nothing to resume.
		_, hasBegun := begun.Load(r.Prompt)
		switch {
		case strings.Contains(r.Prompt, "Just answer."):
			return model.Say("Here.").Using(dime)
		case raised.Load() && (r.IsResumed() || !hasBegun && len(r.Results) > 0):
			return model.Say("Done.").Using(dime)
		}
		return model.Shell(`echo work >> "$HEDDLE_TASK"`).Using(dime)
	})
	var posts sync.Map
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var post struct{ ID, Type, Text string }
		body, _ := io.ReadAll(r.Body)
		if json.Unmarshal(body, &post) == nil && post.Type == "limit.reached" {
			posts.Store(post.ID, post.Text)
		}
	}))
	defer hook.Close()

	site := rig.New(t)
	admin, ada, namesake := site.Host("control"), site.Host("ada"), site.Host("namesake")
	controller := admin.StartController("127.0.0.1:0", "--webhook", hook.URL)
	controller.Join(site.Host("build"), controller.Token("runner"), "--slots", "3")
	add(admin, server, "a", "acme", priceFlag, cachePriceFlag, "--cap", "3")
	// A member whose token fixes no name takes that of its account, so ada is given the same.
	namesake.Heddle("login", controller.Token("user"))
	name := run(namesake, 0, "tasks: [{id: a, prompt: Just answer., writes: []}]").GetOwner()
	capsNobody := admin.Start("limit", "set", "--member", name, "--usd", "0.95", "--per", "month")
	capsNobody.Expect(2)
	rig.Mentions(t, "the refusal", capsNobody.Log(), "would cap nobody", "token create --kind user --name "+name)
	ada.Heddle("login", controller.Token("user", "--name", name))
	admin.Heddle("limit", "set", "--member", name, "--usd", "0.95", "--per", "month")
	ada.Start("limit", "remove", "--member", name).Expect(4)

	ada.Write("heddle.yaml", `name: night
budget: {usd: 100}
tasks: [{id: a, prompt: Work., writes: a}, {id: b, prompt: Work., writes: b}, {id: c, prompt: Work., writes: c}]`)
	following := ada.Start("run", "--json", "--apply")
	site.Await("the run", func() bool { return len(ada.Runs()) == 2 })
	id := ada.Runs()[0].GetId()
	awaitLimit(site, ada, id, 3)
	if calls := server.Bill(prices).Calls - 1; calls < 10 || calls > 12 {
		t.Errorf("three agents made %d calls, and ten reach the limit", calls)
	}
	rig.Mentions(t, "the status", ada.Heddle("status", id), name+"'s limit of $0.95 a month", "00:00 UTC")
	rig.Mentions(t, "the limits", ada.Heddle("limit", "list"), "reached")

	controller.Signal(syscall.SIGKILL)
	controller.Restart()
	run(ada, 0, "tasks: [{id: command, run: 'true', writes: []}]")
	run(namesake, 0, "tasks: [{id: a, prompt: Just answer., writes: []}]")
	raised.Store(true)
	admin.Heddle("limit", "set", "--member", name, "--usd", "5", "--per", "month")
	for _, task := range following.Outcome(0).GetTasks() {
		attempts := task.GetAttempts()
		if len(attempts) != 2 || attempts[0].GetFailure().GetKind() != heddlev1.FailureKind_FAILURE_KIND_LIMIT {
			t.Fatalf("the task went %v", task)
		}
		if attempts[0].GetUsage() != nil && (!attempts[1].GetContinued() || !strings.HasPrefix(ada.Read(task.GetId()), "work")) {
			t.Errorf("the agent lost its conversation or its checkpoint: %v", attempts[1])
		}
	}
	if listed := admin.Heddle("runs", "--owner", "no-such-name") + admin.Heddle("runs", "--owner", name); strings.Count(listed, "$") != 3 {
		t.Errorf("the runs are listed as\n%s", listed)
	}
	rig.Mentions(t, "the history", admin.Heddle("history"), name+"'s limit of $5.00 a month")

	admin.Heddle("gc", "--older-than", "0")
	if left := admin.Runs(); len(left) > 0 {
		t.Fatalf("the runs %v are left", left)
	}
	checkBooks(t, admin, server.Bill(prices))
	rows := usageOf(t, ada, "--by", "owner,model,name").GetRows()
	if len(rows) != 2 || !rows[0].GetOwnerFixed() || rows[0].GetName() != "night" || rows[0].GetModel() != "acme" ||
		rows[1].GetOwnerFixed() || rows[1].GetSpent().GetCostUsd() != 0.2 {
		t.Errorf("the rows are %v", rows)
	}
	rig.Mentions(t, "the usage", ada.Heddle("usage", "--since", "2d"), name+" (self-chosen)", "$0.20")
	told := func() (n int) {
		posts.Range(func(_, _ any) bool { n++; return true })
		return n
	}
	if site.Await("the webhook's post", func() bool { return told() > 0 }); told() != 1 {
		t.Errorf("the webhook was told %d times", told())
	}
}

func TestALimitHoldsAnAgentThatWasAlreadyAtWork(t *testing.T) {
	t.Parallel()
	called, limited := make(chan struct{}), make(chan struct{})
	first := sync.OnceFunc(func() { close(called) })
	server := model.Start(t, func(ctx context.Context, _ model.Request) model.Reply {
		first()
		select {
		case <-limited:
		case <-ctx.Done():
		}
		return model.Read("heddle.yaml").Using(dime)
	})
	site := rig.New(t)
	h := site.Host("laptop")
	add(h, server, "a", "acme", priceFlag, cachePriceFlag)
	h.Write("heddle.yaml", "tasks: [{id: a, prompt: Work.}]")
	h.Heddle("run", "--detach")
	<-called
	h.Heddle("limit", "set", "--tokens", "300000", "--per", "month")
	close(limited)
	awaitLimit(site, h, "last", 1)
	if calls := server.Bill(prices).Calls; calls != 3 {
		t.Errorf("there were %d calls, and three reach the limit", calls)
	}
	h.Heddle("cancel", "last")
	detached := h.Start("run", "--detach")
	detached.Expect(0)
	rig.Mentions(t, "the submission", detached.Log(), "warning: each agent of this run waits until")
	awaitLimit(site, h, "last", 1)
	h.Heddle("cancel", "last")
	checkBooks(t, h, server.Bill(prices))
}

func TestWhatALimitCannotCountIsRefused(t *testing.T) {
	t.Parallel()
	server := model.Start(t, sayModel)
	h := rig.New(t).Host("laptop")
	add(h, server, "a", "acme", "--cost", "paid-cloud")
	const plan = "tasks: [{id: a, prompt: Work., writes: []}]"
	h.Heddle("limit", "set", "--usd", "5", "--per", "day")
	h.Heddle("limit", "set", "--tokens", "1e6", "--per", "day")
	rig.Mentions(t, "the reason", rig.Task(t, run(h, 1, plan), "a").GetReason(), "under a limit in dollars", "--price")
	if calls := len(server.Requests()); calls > 0 {
		t.Errorf("the model was called %d times", calls)
	}

	h.Heddle("limit", "remove", "--amount", "usd")
	run(h, 0, plan)
	rig.Mentions(t, "the usage", h.Heddle("usage", "--since", "2d"), "unknown", "1,050 tokens were used at an unknown price")
	h.Heddle("producer", "remove", "a")
	h.Write("agent.sh", "echo Done.")
	silent := run(h, 1, `profile: {name: own, roles: {worker: {tool: {name: mine, launch_command: sh agent.sh}}}}
tasks: [{id: a, role: worker, prompt: Work., writes: []}]`)
	rig.Mentions(t, "the reason", rig.Task(t, silent, "a").GetReason(), "under a limit", "mine does not say what it uses")
	for _, wrong := range [][]string{
		{"set", "--per", "day"}, {"set", "--usd", "5"}, {"set", "--usd", "NaN", "--per", "day"},
		{"set", "--tokens", "1.5", "--per", "day"}, {"set", "--usd", "5", "--per", "week"}, {"remove", "--per", "month"},
	} {
		h.Start(append([]string{"limit"}, wrong...)...).Expect(2)
	}
}
