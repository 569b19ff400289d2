package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/agent/tools"
	"github.com/heddle-run/heddle/internal/supervise"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/environ"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

var errToolAborted = errors.New("stopped by its adapter")

// fetchBrief gathers what an agent is told.
func (a *attempt) fetchBrief(ctx context.Context) (prompt.Input, error) {
	if !a.isAgent() {
		return prompt.Input{}, nil
	}
	if a.host.Tools[a.task.GetTool()] == "" {
		return prompt.Input{}, fmt.Errorf("the runner %s does not have the tool %q", a.host.Name, a.task.GetTool())
	}
	var reply *heddlev1.GetHandoffsResponse
	err := retry.Do(ctx, nil, func() (err error) {
		reply, err = a.host.service().GetHandoffs(ctx, &heddlev1.GetHandoffsRequest{Attempt: a.lease.GetAttempt()})
		return err
	})
	if err != nil {
		return prompt.Input{}, fmt.Errorf("fetch the reports of earlier tasks: %w", err)
	}
	in := prompt.Input{
		Objective: a.lease.GetObjective(), Task: a.task, Mode: a.mode(), LastFailure: a.lease.GetLastFailure(),
		Handoffs: reply.GetHandoffs(), OmittedHandoffs: int(reply.GetOmitted()),
		Findings: reply.GetFindings(), CoveredDiff: a.coveredDiff,
	}
	if a.snapshot != nil {
		in.CheckpointDiff, err = a.checkpointDiff(ctx)
	}
	return in, err
}

// mayWrite reports whether the task has any reason to create a file.
func (a *attempt) mayWrite() bool {
	return len(a.task.GetWrites())+len(a.task.GetArtifacts())+len(a.task.GetScratch()) > 0 ||
		a.mode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_NONE
}

func (a *attempt) runAgent(ctx context.Context, brief prompt.Input) error {
	answer := a.log(heddlev1.OutputKind_OUTPUT_KIND_ANSWER)
	temp, err := a.newScratch()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	env := a.environment()
	session, err := tools.Start(a.task.GetTool(), tools.Request{
		Dir: a.dir, TempDir: temp, Title: "heddle-" + a.task.GetId(), Model: a.task.GetModel(),
		ReadOnly: !a.mayWrite(), Env: env, Abort: func() { stop(errToolAborted) },
	})
	if err != nil {
		return blame(heddlev1.FailureKind_FAILURE_KIND_AGENT, err)
	}
	brief.Resumed = a.result.GetResumed()
	program := a.host.Tools[a.task.GetTool()]
	e, err := a.work(ctx, supervise.Command{
		Path:  program,
		Args:  append([]string{program}, session.Args...),
		Env:   environ.Merge(env, session.Env),
		Stdin: []byte(prompt.Build(brief)),
	}, session.Stdout, session.Stderr)
	if err != nil {
		return err
	}

	exit := tools.Exit{Code: -1, Stderr: excerpt(a.log(heddlev1.OutputKind_OUTPUT_KIND_STDERR).end())}
	if e.Ending == supervise.Exited {
		exit.Code = e.Code
	}
	outcome := session.Conclude(exit)
	a.result.Usage = outcome.Usage
	_, _ = io.WriteString(answer, outcome.Answer) // Sealing the log reports a failure.
	switch {
	case e.cause != nil && !errors.Is(e.cause, errToolAborted):
		return e.cause
	case e.Ending == supervise.Signaled:
		return faultf(heddlev1.FailureKind_FAILURE_KIND_PROCESS, "%s was %s", a.task.GetTool(), e)
	case outcome.Problem != "" || e.cause != nil:
		return faultf(heddlev1.FailureKind_FAILURE_KIND_AGENT, "%s", cmp.Or(outcome.Problem, e.String()))
	case !a.task.GetGate():
		return nil
	}
	switch a.result.Verdict = prompt.Verdict(outcome.Answer); a.result.GetVerdict() {
	case heddlev1.Verdict_VERDICT_PASS:
		return nil
	case heddlev1.Verdict_VERDICT_FAIL:
		a.result.Rework = prompt.Rework(a.host.Environment.Secrets.Hide(outcome.Answer))
		return faultf(heddlev1.FailureKind_FAILURE_KIND_GATE, "%s", withExcerpt("the verdict is fail", answer.end()))
	default:
		return faultf(heddlev1.FailureKind_FAILURE_KIND_GATE, "no verdict: the answer's last line must be `VERDICT: pass` or `VERDICT: fail`")
	}
}
