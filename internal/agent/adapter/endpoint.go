package adapter

import (
	"cmp"
	"fmt"
	"net/http"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file points a tool at a producer's endpoint.

const (
	// producerProvider is what a tool's config calls that endpoint.
	producerProvider = "heddle"
	// keyVariable keeps the key out of command lines and inline configs.
	keyVariable = "HEDDLE_API_KEY"
)

// endpointEnv is what any tool is told of its producer.
func (r Request) endpointEnv() []string {
	// The tools refuse to go without a key, even to a server that wants none.
	return []string{"HEDDLE_BASE_URL=" + r.Producer.GetBaseUrl(), keyVariable + "=" + cmp.Or(r.Key, "none")}
}

// blameProducer puts a failed call down to the producer. It is no reason to
// withdraw the tool, and logging the tool in would not mend it.
func (r Request) blameProducer(t Trouble) Trouble {
	if t.call == nil || t.call.cause() == noQuota ||
		t.call.cause() == otherCause && t.call.status < http.StatusInternalServerError {
		return t
	}
	advice := "check its address and its model, and that it speaks the tool's API"
	if t.call.cause() == badKey {
		advice = "check the key in " + cmp.Or(r.Producer.GetKeyEnv(), "a variable that you name with --key-env")
	} else if t.call.cause() == unpaid {
		advice = payAdvice
	}
	t.KeyRefused = t.call.refusesKey()
	t.Kind = heddlev1.FailureKind_FAILURE_KIND_ENDPOINT
	t.Problem = fmt.Sprintf("producer %s: %s (%s)", r.Producer.GetName(), t.call, advice)
	return t
}
