package attempt

import (
	"cmp"
	"context"
	"slices"
)

// This file has the order of an attempt's steps. Each is a method that returns its
// output and changes no other's. result.go makes the result from those outputs.

// opening provides the folder, and what an agent is told. The task's timeout begins after it.
func (a *attempt) opening() []step {
	return []step{
		{unlessFailed, a.checkClaims},
		{unlessFailed, a.checkVariables},
		{unlessFailed, into(&a.terms, a.openSandbox)},
		{unlessFailed, into(&a.blobs, a.borrowBlobs)},
		{unlessFailed, into(&a.workspace, a.chooseWorkspace)},
		{unlessFailed, into(&a.folder, a.enter)},
		{unlessFailed, into(&a.brief, a.fetchBrief)},
		{unlessFailed, into(&a.out.thread, a.fetchThread)},
	}
}

// preparing makes the folder ready for the work.
func (a *attempt) preparing() []step {
	return []step{
		{unlessFailed, into(&a.out.failedSetup, a.setUp)},
		{unlessFailed, into(&a.out.resumed, a.stage)},
	}
}

// working is the task's own command or agent.
func (a *attempt) working() []step {
	work := a.runCommand
	if isAgent(a.lease) {
		work = a.runAgent
	} else if a.lease.GetMerge() != nil {
		work = a.regenerate
	}
	return []step{{unlessFailed, into(&a.out.work, a.inView(a.withServices(work)))}}
}

// finishing keeps what was done, even by an attempt that failed or was stopped.
func (a *attempt) finishing() []step {
	collect := a.withRoom(into(&a.out.change, a.collect))
	readQuestion := into(&a.out.question, a.readQuestion)
	readPlan := a.withRoom(into(&a.out.planned, a.readPlan))
	return []step{
		{always, a.pauseServices},
		{ifWorkBegan, collect},
		{unlessFailed, readQuestion},
		{unlessFailed, readPlan},

		// An agent's second chance repeats those steps, and replaces their outputs.
		{unlessFailed, into(&a.out.mending, a.findMendable)},
		{ifMending, into(&a.out.work, a.inView(a.mend))},
		{ifMending, a.pauseServices},
		{ifMending, collect},
		{ifMended, readQuestion},
		{ifMended, readPlan},

		{unlessFailed, a.checkBounds},
		{unlessFailed, into(&a.out.gateDoubts, a.checkGate)},
		{unlessFailed, into(&a.out.pick, a.readPick)},
		{unlessFailed, into(&a.out.verifyDoubts, a.verify)},
		{always, into(&a.out.serviceDoubts, a.endServices)},
		{unlessFailed, into(&a.out.sandboxDoubts, a.checkSandbox)},
		{ifWorkBegan, a.withRoom(into(&a.out.artifacts, a.collectArtifacts))},
		{ifWorkBegan, into(&a.out.conversation, a.storeConversation)},
		{unlessFailed, into(&a.out.finishDoubts, a.checkFinished)},
	}
}

// exchanging is all that a fetching or a delivering task does. It has no folder and no sandbox.
func (a *attempt) exchanging() []step {
	return []step{
		{unlessFailed, into(&a.blobs, a.borrowBlobs)},
		{unlessFailed, into(&a.out.exchange, a.exchange)},
	}
}

// step is one part of an attempt, and when it is taken.
type step struct {
	when condition
	run  func(context.Context) error
}

// condition is given the first thing that has gone wrong, if any has.
type condition func(out *outputs, failure error) bool

func always(*outputs, error) bool { return true }

func unlessFailed(_ *outputs, failure error) bool { return failure == nil }

func ifWorkBegan(out *outputs, _ error) bool { return out.work.Ending != nil }

func ifMending(out *outputs, _ error) bool { return out.mending != nil }

func ifMended(out *outputs, failure error) bool { return out.mending != nil && failure == nil }

// into makes a step of a function, whose output it keeps even after an error.
func into[T any](output *T, run func(context.Context) (T, error)) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		*output, err = run(ctx)
		return err
	}
}

// withRoom repeats a step for as long as a full disk is all that is wrong.
func (a *attempt) withRoom(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error { return a.room.Retry(func() error { return run(ctx) }) }
}

// take goes through steps in order, and returns the first thing that went wrong.
func (a *attempt) take(ctx context.Context, steps ...[]step) (failure error) {
	for _, s := range slices.Concat(steps...) {
		if s.when(&a.out, failure) {
			failure = cmp.Or(failure, s.run(ctx))
		}
	}
	return failure
}
