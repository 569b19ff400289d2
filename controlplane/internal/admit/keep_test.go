package admit

import (
	"testing"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestWhatMakesACorrectedTaskRunAgain(t *testing.T) {
	spec := func() *heddlev1.TaskSpec {
		return &heddlev1.TaskSpec{Id: "t", Work: &heddlev1.TaskSpec_Prompt{Prompt: "work"}, Route: &heddlev1.Route{
			Record: &heddlev1.Routing{Profile: "nightly"}, Choice: &heddlev1.ModelChoice{Model: "sonnet"},
		}}
	}
	for _, tc := range []struct {
		name   string
		change func(*heddlev1.TaskSpec)
		same   bool
	}{
		{"a renamed profile", func(s *heddlev1.TaskSpec) { s.Route.Record.Profile = "weekly" }, true},
		{"more retries and a fallback", func(s *heddlev1.TaskSpec) {
			s.MaxRetries, s.Fallback = new(uint32(3)), []string{"haiku"}
		}, true},
		{"another model", func(s *heddlev1.TaskSpec) { s.Route.Choice.Model = "opus" }, false},
		{"another scope", func(s *heddlev1.TaskSpec) { s.Writes = []string{"src"} }, false},
		{"a service", func(s *heddlev1.TaskSpec) { s.Services = []*heddlev1.Service{{Run: "db", Port: 1}} }, false},
		{"no secrets", func(s *heddlev1.TaskSpec) { s.Secrets = &heddlev1.SecretList{} }, false},
		{"no sandbox", func(s *heddlev1.TaskSpec) { s.Sandbox = &heddlev1.Sandbox{Off: true} }, false},
	} {
		after := spec()
		tc.change(after)
		if got := sameWork(spec(), after); got != tc.same {
			t.Errorf("%s: same is %v", tc.name, got)
		}
	}
}
