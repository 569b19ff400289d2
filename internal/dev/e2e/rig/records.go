package rig

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func decode[M proto.Message](t testing.TB, text string, into M) M {
	t.Helper()
	if err := protojson.Unmarshal([]byte(text), into); err != nil {
		t.Fatalf("%v in %s", err, lastPart(text))
	}
	return into
}

// Outcome waits for a command with --json to end with a status, and returns the
// run that it printed.
func (p *Process) Outcome(status int) *heddlev1.Run {
	p.site.t.Helper()
	return decode(p.site.t, p.Expect(status), &heddlev1.Run{})
}

// Status returns a run with its tasks.
func (h *Host) Status(run string) *heddlev1.Run {
	h.site.t.Helper()
	return h.Start("status", run, "--json").Outcome(0)
}

// Events returns a run's journal.
func (h *Host) Events(run string) (journal []*heddlev1.Event) {
	h.site.t.Helper()
	for line := range strings.Lines(h.Heddle("events", run, "--json")) {
		journal = append(journal, decode(h.site.t, line, &heddlev1.Event{}))
	}
	return journal
}

// AwaitOutput waits until a task, which need not exist yet, has printed text.
func (h *Host) AwaitOutput(run, task, text string) {
	h.site.t.Helper()
	h.site.Await(task+" to print "+text, func() bool {
		logs := h.Start("logs", "--raw", run, task)
		return logs.Wait() == 0 && strings.Contains(logs.Output(), text)
	})
}

// Runner returns what the controller knows of a runner, or nil.
func (h *Host) Runner(name string) *heddlev1.Runner {
	h.site.t.Helper()
	for _, runner := range decode(h.site.t, h.Heddle("runners", "--json"), &heddlev1.ListRunnersResponse{}).GetRunners() {
		if runner.GetName() == name {
			return runner
		}
	}
	return nil
}

// Claims returns the claims that are held or quarantined.
func (h *Host) Claims() []*heddlev1.Claim {
	h.site.t.Helper()
	return decode(h.site.t, h.Heddle("claims", "--json"), &heddlev1.ListClaimsResponse{}).GetClaims()
}

// Nodes returns the controllers of the cluster, or none if none answers.
func (h *Host) Nodes() []*heddlev1.Node {
	h.site.t.Helper()
	asked := h.Start("cluster", "--json")
	if asked.Wait() != 0 {
		return nil
	}
	return decode(h.site.t, asked.Output(), &heddlev1.GetClusterResponse{}).GetMembers()
}

// Runs returns every run.
func (h *Host) Runs() []*heddlev1.Run {
	h.site.t.Helper()
	return decode(h.site.t, h.Heddle("runs", "--all", "--json"), &heddlev1.ListRunsResponse{}).GetRuns()
}

// Task returns a task that the run must have.
func Task(t testing.TB, run *heddlev1.Run, id string) *heddlev1.Task {
	t.Helper()
	for _, task := range run.GetTasks() {
		if task.GetId() == id {
			return task
		}
	}
	t.Fatalf("run %s has no task %s", run.GetId(), id)
	return nil
}

// OnlyAttempt returns the attempt of a task that must have had exactly one.
func OnlyAttempt(t testing.TB, run *heddlev1.Run, id string) *heddlev1.Attempt {
	t.Helper()
	task := Task(t, run, id)
	if len(task.GetAttempts()) != 1 {
		t.Fatalf("want one attempt: %v", task)
	}
	return task.GetAttempts()[0]
}

// Mentions fails the test unless text holds every part.
func Mentions(t testing.TB, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, lastPart(text))
		}
	}
}
