package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/harness"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxPrompt is the most of a prompt that a result holds. Clients cut off longer ones.
const maxPrompt = 40 << 10

type takeInput struct {
	runInput
	Task string `json:"task,omitempty" jsonschema:"The task's id. The default is the one that has been ready for longest."`
}

type taken struct {
	*harness.Taken
	Next string `json:"next"`
}

type finishInput struct {
	Lease   string `json:"lease" jsonschema:"The lease from take_task."`
	Answer  string `json:"answer,omitempty" jsonschema:"What you did or found. Later tasks see this, and a gate's findings go back to the authors."`
	Verdict string `json:"verdict,omitempty" jsonschema:"For a gate: pass or fail. On any other task, fail gives up."`
	Model   string `json:"model,omitempty" jsonschema:"The id of the model that you are, if you know it. Do not guess."`
	Release bool   `json:"release,omitempty" jsonschema:"Give the task back undone instead, to be taken again."`
}

type finished struct {
	Task      string   `json:"task,omitempty"`
	State     string   `json:"state"`
	Outcome   string   `json:"outcome"`
	Landed    uint32   `json:"paths_landed"`
	Discarded []string `json:"discarded,omitempty"`
	Kept      string   `json:"folder_kept,omitempty"`
	Next      string   `json:"next"`
}

func (s *server) addTaskTools() {
	add(s, "take_task", exclusive, "Take a task that wait_run lists under for_you. "+
		"Returns its lease, its prompt, and the dir to do it in, "+
		"which is a copy of the project with the run's changes so far. "+
		"Read and edit files only in that dir, and then call finish_task.", s.takeTask)
	add(s, "finish_task", mutating, "Hand in a task that you have taken. Its change is collected and its verify is "+
		"run. If that names a fault, the lease stays open: put it right and call this again.", s.finishTask)
}

func (s *server) takeTask(ctx context.Context, c call, in takeInput) (*taken, error) {
	run, err := in.find(ctx, c)
	if err != nil {
		return nil, err
	}
	lease, err := harness.Take(ctx, c.conn, run, harness.TakeOptions{Task: in.Task, Harness: c.client})
	if errors.Is(err, harness.ErrNotYet) {
		return nil, fmt.Errorf("%w; %s",
			err, cmp.Or(harness.Holding(ctx, c.conn, run.GetId()), "wait_run returns when it can be"))
	} else if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.leases = append(s.leases, lease.Lease)
	s.mu.Unlock()
	out := &taken{lease, "Do what the prompt says in dir, and call finish_task with the lease and your answer."}
	if lease.Gate {
		out.Next = "Judge the work in dir, and call finish_task with the lease, your findings as the answer, " +
			"and the verdict."
	}
	if len(lease.Prompt) > maxPrompt {
		lease.Prompt = head(lease.Prompt, maxPrompt) + "\nRead the whole prompt in " + lease.PromptFile
	}
	return out, nil
}

func (s *server) finishTask(ctx context.Context, c call, in finishInput) (_ *finished, err error) {
	work := harness.Work{Answer: in.Answer, Model: in.Model}
	if in.Verdict != "" {
		if work.Verdict, err = words.Parse[heddlev1.Verdict](in.Verdict); err != nil {
			return nil, caller.Invalid("verdict: %w", err)
		}
	}
	if err := c.conn.Connect(ctx); err != nil {
		return nil, err
	}
	if in.Release {
		released, err := harness.Release(ctx, c.conn, in.Lease)
		if err != nil {
			return nil, err
		}
		s.forgetLease(in.Lease)
		return &finished{State: "released", Outcome: released.Outcome(), Kept: released.Kept, Next: "Call wait_run."}, nil
	}
	done, err := harness.Finish(ctx, c.conn, in.Lease, work)
	if err != nil {
		return nil, err
	}
	s.forgetLease(in.Lease)
	return &finished{
		Task: done.Task.GetId(), State: words.Of(done.Task.GetState()), Outcome: done.Outcome(), Landed: done.Landed(),
		Discarded: somePaths(done.Attempt.GetDiscarded(), maxListed), Kept: done.Kept, Next: "Call wait_run.",
	}, nil
}

func (s *server) forgetLease(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.leases = slices.DeleteFunc(s.leases, func(lease string) bool { return lease == name })
}
