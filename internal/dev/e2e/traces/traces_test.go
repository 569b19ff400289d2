//go:build traces

package traces

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-run/heddle/internal/dev/e2e/model"
	"github.com/heddle-run/heddle/internal/dev/e2e/rig"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	jobTrace, jobSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	inJob             = "TRACEPARENT=00-" + jobTrace + "-" + jobSpan + "-01"

	onePlan = "workspace: {mode: none}\ntasks: [{id: a, run: env}]"
)

func run(h *rig.Host, status int, plan string, flags ...string) *heddlev1.Run {
	h.Write("heddle.yaml", plan)
	return h.Start(append([]string{"run", "--json"}, flags...)...).Outcome(status)
}

func detach(h *rig.Host, plan string) string {
	h.Write("heddle.yaml", plan)
	return strings.TrimSpace(h.Heddle("run", "--detach"))
}

func awaitState(site *rig.Site, h *rig.Host, id string, state heddlev1.RunState) (found *heddlev1.Run) {
	site.Await(state.String(), func() bool {
		found = h.Status(id)
		return found.GetState() == state
	})
	return found
}

func awaitApproval(t *testing.T, site *rig.Site, h *rig.Host, id string) {
	site.Await("the approval", func() bool {
		return rig.Task(t, h.Status(id), "ask").GetWaiting() == heddlev1.WaitKind_WAIT_KIND_APPROVAL
	})
}

func TestARunOnALaptopIsOneTrace(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"", "grpc", "http/json"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			site := rig.New(t)
			c, h := newCollector(t, site).start(), site.Host("laptop")
			h.Env = slices.Concat(h.Env, c.variables(protocol),
				[]string{"OTEL_SERVICE_NAME=nightly", "OTEL_RESOURCE_ATTRIBUTES=team=shop%20front"})
			server := model.Start(t, model.Steps(model.Read("heddle.yaml"), model.Say("PRIVATE answer")))
			h.Heddle("producer", "add", "a", "--model", "acme", "--base-url", server.URL+"/v1", "--price", "2,10")
			ran := run(h, 1, `
max_parallel: 1
tasks:
  - {id: agent, prompt: PRIVATE prompt, writes: []}
  - {id: env, needs: agent, run: env, sandbox: off}
  - {id: fails, run: echo PRIVATE output; exit 3, max_retries: 1}`)
			tr := c.await(ran)

			root := tr.only("run ", "")
			root.has(t, map[string]any{"heddle.run.state": "failed", "heddle.usage.cost_usd": 0.005})
			if root.Resource["service.name"] != "nightly" || root.Resource["team"] != "shop front" ||
				!slices.Equal(root.Authorization, []string{"Bearer " + credential}) || tr.repeated > 0 {
				t.Errorf("the run's span is %+v, and %d came twice", root, tr.repeated)
			}
			calls, agent := tr.named("chat acme", "agent"), tr.only("invoke_agent", "agent")
			agent.has(t, map[string]any{"heddle.usage.input_tokens": 2 * model.InputTokens, "gen_ai.usage.input_tokens": nil})
			if len(calls) != 2 || calls[0].Parent != agent.ID || calls[0].Kind != "Client" {
				t.Fatalf("the calls are %+v", calls)
			}
			calls[0].has(t, map[string]any{
				"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": "acme",
				"gen_ai.usage.input_tokens": model.InputTokens, "gen_ai.usage.output_tokens": model.OutputTokens,
				"heddle.usage.cost_usd": 0.0025, "server.address": "127.0.0.1", "error.type": nil,
			})
			tr.only("wait dependency", "env").has(t, map[string]any{"heddle.wait.on": "agent"})
			tr.only("wait backoff", "fails")
			if tries := tr.named("attempt", "fails"); len(tries) != 2 || tries[1].Status != "Error" {
				t.Errorf("the tries are %+v", tries)
			}

			env := h.Heddle("logs", "last", "env")
			rig.Mentions(t, "the task's variables", env, "TRACEPARENT=00-"+root.Trace+"-"+tr.only("attempt", "env").ID+"-01")
			rig.Mentions(t, "the status", h.Heddle("status", "last"), root.Trace)
			if strings.Contains(env, "HEADERS") || strings.Contains(c.Output(), "PRIVATE") {
				t.Errorf("something has leaked into the task or into a span:\n%s\n%s", env, c.Output())
			}
		})
	}
}

func TestACallThatFailsHasASpanToo(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	c, h := newCollector(t, site).start(), site.Host("laptop")
	h.Env = append(h.Env, c.variables("")...)
	server := model.Start(t, model.Steps(model.Refuse(http.StatusBadRequest, "PRIVATE refusal")))
	h.Heddle("producer", "add", "a", "--model", "acme", "--base-url", server.URL+"/v1")
	first := c.await(run(h, 1, "tasks: [{id: agent, prompt: Work., writes: [], max_retries: 0}]"))
	first.named("chat", "agent")[0].has(t, map[string]any{"error.type": "400"})

	// The producer cools down after its error.
	second := c.await(h.Start("retry", "last", "--json").Outcome(1))
	second.only("wait producer", "agent")
	retry := second.only("run ", "")
	if !slices.Equal(retry.Links, []string{first.only("run ", "").ID}) || strings.Contains(c.Output(), "PRIVATE") {
		t.Errorf("the retry's span is %+v, among\n%s", retry, c.Output())
	}
}

func TestEachOfALaptopsRunsGoesByItsOwnCommandsVariables(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	c, h := newCollector(t, site).start(), site.Host("laptop")
	plain, traced := slices.Clip(h.Env), slices.Clip(slices.Concat(h.Env, c.variables("")))
	// This keeps up a controller that has none of the variables.
	holder := detach(h, "workspace: {mode: none}\ntasks: [{id: ask, approval: 'Go?'}]")

	h.Env = append(traced, inJob)
	if ran := run(h, 0, onePlan); c.await(ran).only("run ", "").Parent != jobSpan || ran.GetTraceId() != jobTrace {
		t.Errorf("the run is not part of the job's trace: %v", ran)
	}
	h.Env = append(plain, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://"+c.http+"/v1/traces", "TRACEPARENT=nonsense")
	if root := c.await(run(h, 0, onePlan)).only("run ", ""); root.Authorization != nil || root.Resource["service.name"] != "heddle" {
		t.Errorf("the run has another command's settings: %+v", root)
	}
	for _, env := range [][]string{
		plain,
		append(traced, "OTEL_SDK_DISABLED=true"),
		append(traced, "OTEL_TRACES_EXPORTER=none"),
		append(traced, "OTEL_TRACES_SAMPLER=traceidratio", "OTEL_TRACES_SAMPLER_ARG=0"),
		append(traced, strings.TrimSuffix(inJob, "1")+"0"),
	} {
		h.Env = env
		if ran := run(h, 0, onePlan); ran.GetTraceId() != "" {
			t.Errorf("the run is traced with %q", env[len(env)-1])
		}
	}
	for _, bad := range []string{"OTEL_EXPORTER_OTLP_PROTOCOL=pigeon", "OTEL_EXPORTER_OTLP_ENDPOINT=localhost:4318"} {
		h.Env = append(traced, bad)
		p := h.Start("run")
		p.Expect(0)
		name, _, _ := strings.Cut(bad, "=")
		rig.Mentions(t, "the warning", p.Log(), "not traced", name)
	}
	h.Heddle("cancel", holder)
}

func TestADeployedRunIsOneTraceAcrossARestartAndAnOutage(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	c, central, user := newCollector(t, site), site.Host("central"), site.Host("user")
	central.Env = append(central.Env, c.variables("grpc")...)
	controller := central.StartController("127.0.0.1:0")
	controller.Join(site.Host("worker"), controller.Token("runner"))
	user.Heddle("login", controller.Token("user"))
	user.Env = append(user.Env, inJob)
	id := detach(user, `
workspace: {mode: none}
tasks:
  - {id: build, run: env}
  - {id: ask, needs: build, approval: 'Go?'}
  - {id: ship, needs: ask, run: 'true'}`)
	awaitApproval(t, site, user, id)

	stopping := time.Now()
	controller.Signal(syscall.SIGTERM)
	if controller.Wait(); time.Since(stopping) > 5*time.Second {
		t.Errorf("with its collector away the controller took %v to stop", time.Since(stopping))
	}
	c.start()
	controller.Restart()
	site.Await("the first spans", func() bool { return strings.Contains(c.Output(), "task build") })
	controller.Signal(syscall.SIGKILL)
	controller.Restart()
	user.Heddle("approve", id, "ask")

	tr := c.await(awaitState(site, user, id, heddlev1.RunState_RUN_STATE_SUCCEEDED))
	if wait := tr.only("wait approval", "ask"); wait.Start.After(stopping) || wait.Attributes["heddle.wait.decided_by"] == nil {
		t.Errorf("the wait for a person is %+v", wait)
	}
	tr.only("wait dependency", "ship").has(t, map[string]any{"heddle.wait.on": "ask"})
	rig.Mentions(t, "the task's variables", user.Heddle("logs", id, "build"), jobTrace+"-"+tr.only("attempt", "build").ID)
}

func TestALaptopLeavesACollectorThatHangsAndSendsLater(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	c, h := newCollector(t, site).start(), site.Host("laptop")
	h.Env = append(h.Env, c.variables("")...)
	c.Signal(syscall.SIGSTOP)
	first := run(h, 0, onePlan)
	site.Await("the end of the background processes", func() bool { return len(site.Processes()) == 1 })
	c.Signal(syscall.SIGCONT)
	h.Heddle("status", "last")
	c.await(first).only("attempt", "a")
}

func TestWhatACollectorRefusesIsNotSentAgain(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		http.Error(w, "we do not know "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}))
	defer refusing.Close()
	site := rig.New(t)
	h := site.Host("laptop")
	h.Env = append(h.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+refusing.URL, "OTEL_EXPORTER_OTLP_HEADERS=authorization="+credential)
	gone := func() bool { return len(site.Processes()) == 0 }
	run(h, 0, onePlan)
	site.Await("the end of the background processes", gone)
	sent := requests.Load()
	h.Heddle("status", "last")
	site.Await("the end of the second controller", gone)
	log := rig.ReadFile(t, h.State+"/logs/background-controller.log")
	rig.Mentions(t, "the controller's log", log, "refused", "401")
	if sent == 0 || requests.Load() != sent || strings.Contains(log, credential) {
		t.Errorf("%d requests became %d, with the log\n%s", sent, requests.Load(), log)
	}
}

func TestTenThousandTasksLoseNoSpan(t *testing.T) {
	const tasks = 10000
	site := rig.New(t)
	c, h := newCollector(t, site).start(), site.Host("laptop")
	h.Env = append(h.Env, c.variables("")...)
	var plan strings.Builder
	plan.WriteString("workspace: {mode: none}\ntasks:\n")
	for n := range tasks {
		fmt.Fprintf(&plan, "  - {id: t%d, run: 'true', sandbox: off}\n", n)
	}
	tr := c.await(run(h, 0, plan.String(), "--slots", "8"))
	made, tried, waited := len(tr.named("task ", "")), len(tr.named("attempt ", "")), len(tr.named("wait slot", ""))
	if made != tasks || tried != tasks || waited < tasks-8 || tr.repeated > 0 {
		t.Errorf("there are %d tasks, %d attempts and %d waits, and %d spans came twice", made, tried, waited, tr.repeated)
	}
}
