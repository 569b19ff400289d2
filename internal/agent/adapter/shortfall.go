package adapter

import (
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/text/plain"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Work that a tool stopped or refused is never a plain success. It is a trouble if the
// agent did nothing about it, and a reservation if the agent went on working.

// named describes a call or a job. Its subject stays as it is, so that a secret in it can be masked.
func named(kind, subject string) string {
	if subject == "" {
		return kind
	}
	return kind + " `" + subject + "`"
}

// cutShort is the trouble of background work that ended with its tool. Nothing tells a
// server that was left on purpose from a job that has written half of a file.
func cutShort(tool string, jobs []string) Trouble {
	return failedf("%s cut off work that was still running in the background: %s; "+
		"the agent must wait for such work, or stop it, before it answers", tool, plain.Some(jobs))
}

// refusals returns the reservation about some refused calls, if there are any.
func refusals(tool string, calls []string) []*heddlev1.Reservation {
	if len(calls) == 0 {
		return nil
	}
	return []*heddlev1.Reservation{{
		Concern:    fmt.Sprintf("%s refused %s, and the agent went on without that", tool, plain.Some(slices.Compact(calls))),
		Suggestion: "check that the work did not need it",
	}}
}

// jobs is the background work that is running, oldest first.
type jobs []job

type job struct{ id, what string }

func (j *jobs) start(id, what string) {
	if !slices.ContainsFunc(*j, func(running job) bool { return running.id == id }) {
		*j = append(*j, job{id, what})
	}
}

func (j *jobs) end(id string) {
	*j = slices.DeleteFunc(*j, func(running job) bool { return running.id == id })
}

func (j jobs) names() []string {
	var names []string
	for _, running := range j {
		names = append(names, running.what)
	}
	return names
}
