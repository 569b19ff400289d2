package attempt

import (
	"cmp"
	"slices"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// fetchVariable is how an operator lets the built-in producer fetch from private addresses.
const fetchVariable = "HEDDLE_FETCH_PRIVATE=1"

// builtin reports whether the agent is Heddle's own loop.
func (a *attempt) builtin() bool { return a.task.GetTool() == "" }

func (a *attempt) tool() string {
	if a.harness {
		return "" // Like a tool without an adapter.
	}
	return cmp.Or(a.task.GetTool(), adapter.Builtin)
}

// useProducer completes a launch whose model is a producer's.
func (a *attempt) useProducer(request *adapter.Request, p *heddlev1.Producer) (err error) {
	if request.Key, err = a.host.Roster.Key(p); err != nil {
		return faultf(heddlev1.FailureKind_FAILURE_KIND_ENDPOINT, "producer %s: %v", p.GetName(), err)
	}
	request.Producer = p
	if len(a.task.GetPanel()) == 0 && p.GetVersion() != 0 { // Otherwise it stands for the gateway.
		a.result.Producer = p.GetName()
	}
	if a.builtin() {
		request.Env, request.Secrets = a.host.Roster.WithoutKeys(request.Env), a.host.Roster.Secrets().Values()
		// From the runner's variables, which no plan can set.
		request.AllowPrivateFetch = slices.Contains(a.host.Environment.Variables, fetchVariable)
	}
	return nil
}
