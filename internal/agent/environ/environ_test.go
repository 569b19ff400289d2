package environ

import (
	"strings"
	"testing"
)

var own = []string{
	"PATH=/bin", "LC_ALL=C", "EDITOR=vi", "MODEL_KEY=model-secret", "OPAQUE=opaque-secret",
	"HEDDLE_TOKEN=heddle-token", "JOIN=join-token", "GIT_DIR=/x", "HEDDLE_MODEL=outer",
	"HEDDLE_JOIN=other-token", "HEDDLE_SLOTS=2", "HEDDLE_WEBHOOK=http://127.0.0.1",
}

func TestWhatTasksGet(t *testing.T) {
	for _, tc := range []struct {
		policy       Policy
		want, masked string
	}{
		{Policy{}, "PATH=/bin LC_ALL=C", "model-secret opaque-secret ***"},
		{Policy{Plain: []string{"EDITOR", "PATH=/opt", "UNSET"}, Secret: []string{"OPAQUE"}}, "PATH=/opt LC_ALL=C EDITOR=vi OPAQUE=opaque-secret", "model-secret *** ***"},
		{Policy{Inherit: true, JoinToken: "join-token"}, "PATH=/bin LC_ALL=C EDITOR=vi MODEL_KEY=model-secret OPAQUE=opaque-secret", "*** opaque-secret ***"},
	} {
		env, err := tc.policy.Apply(own)
		masked := env.Secrets.Hide("model-secret opaque-secret heddle-token")
		if got := strings.Join(env.Variables, " "); err != nil || got != tc.want || masked != tc.masked {
			t.Errorf("%+v: %s; %s; %v", tc.policy, got, masked, err)
		}
	}
}

func TestBadPolicyIsRefusedWithoutShowingAValue(t *testing.T) {
	for _, policy := range []Policy{
		{Secret: []string{"UNSET"}}, {Secret: []string{"A=typed-secret"}}, {Secret: []string{"HEDDLE_TOKEN"}}, {Plain: []string{"HEDDLE_JOIN"}},
		{Plain: []string{"JOIN"}, JoinToken: "join-token"}, {Plain: []string{"not a name=1"}},
	} {
		if _, err := policy.Apply(own); err == nil || strings.Contains(err.Error(), "typed-secret") {
			t.Errorf("%+v: %v", policy, err)
		}
	}
}
