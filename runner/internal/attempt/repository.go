package attempt

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/logs"
	"github.com/heddle-run/heddle/runner/internal/mirror"
)

// This file has the work of the tasks that fetch and deliver, which the runner does itself.
// It is safe to repeat, so its start is not put on record: after a crash the task is queued
// again, and spends no retry.

// Repositories does that work. It is an interface so that a client, which has in-place attempts,
// is built without the forges' libraries.
type Repositories interface {
	Fetch(context.Context, mirror.Job) (*heddlev1.Fetched, error)
	Deliver(context.Context, mirror.Job, *blob.Store) (*heddlev1.Delivered, []*heddlev1.Reservation, error)
	// Answer returns texts that have yet to be masked.
	Answer(context.Context, *heddlev1.Errand) (*heddlev1.ErrandDone, error)
}

// errandPatience bounds an errand, which may have to fetch a repository for the first time.
const errandPatience = 10 * time.Minute

func (a *attempt) isForRepository() bool { return plan.RepoOf(a.task) != "" }

// exchanged is what such a task has done.
type exchanged struct {
	fetched      *heddlev1.Fetched
	delivered    *heddlev1.Delivered
	reservations []*heddlev1.Reservation
	ending       *launch.Ending
}

func (a *attempt) exchange(ctx context.Context) (out exchanged, err error) {
	stdout := a.launcher.Logs.Log(logs.Stdout)
	job := mirror.Job{Lease: a.lease, Controller: a.host.Controller, Log: mirror.Log{
		Note:   func(format string, args ...any) { fmt.Fprintf(stdout, format+"\n", args...) },
		Stderr: a.launcher.Logs.Log(logs.Stderr),
	}}
	if a.host.Deadline.Passed() {
		return out, fault.ErrOutOfTouch
	}
	if a.task.GetFetch() != nil {
		out.fetched, err = a.host.Repos.Fetch(ctx, job)
	} else {
		out.delivered, out.reservations, err = a.host.Repos.Deliver(ctx, job, a.blobs)
	}
	out.ending = launch.Success()
	if err != nil {
		out.ending.Code = 1
	}
	return out, err
}

// Answer carries out an errand.
func (h *Host) Answer(ctx context.Context, errand *heddlev1.Errand) *heddlev1.ErrandDone {
	late := fmt.Errorf("the runner %s gave up after %s", h.Name, errandPatience)
	ctx, cancel := context.WithTimeoutCause(ctx, errandPatience, late)
	defer cancel()
	answer := h.editsOf
	if errand.GetEditsOf() == "" {
		answer = h.Repos.Answer
	}
	done, err := answer(ctx, errand)
	sendable := func(text string) string { return fault.Of(errors.New(text)).Failure(h.Roster.Secrets()).GetMessage() }
	if err != nil {
		return &heddlev1.ErrandDone{Id: errand.GetId(), Problem: sendable(err.Error())}
	}
	for _, texts := range [][]string{done.GetWarnings(), done.GetSighting().GetProblems()} {
		for i := range texts {
			texts[i] = sendable(texts[i])
		}
	}
	for _, pull := range done.GetSighting().GetPulls() {
		for _, check := range pull.GetFailedChecks() {
			check.Log = h.Roster.Secrets().Hide(check.GetLog())
		}
	}
	return done
}
