package attempt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/agent/resolve"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

var errToolAborted = errors.New("stopped by its adapter")

// reply is what came of one launch of an agent's tool, with one model.
type reply struct {
	resolve.Resolution
	outcome adapter.Outcome
	verdict heddlev1.Verdict
	// err is why there is no answer to rely on.
	err error
}

// ask adds the launch's usage and reservations to the result.
func (a *attempt) ask(ctx context.Context, text, member string) *reply {
	t := &reply{}
	if t.Resolution, t.err = a.resolveModel(ctx, member); t.err == nil {
		t.err = a.launchWatched(ctx, t, text)
	}
	a.result.Usage = usage.Sum(a.result.GetUsage(), t.outcome.Usage)
	a.reserve(t.Reservations...)
	a.reserve(prompt.Gaps(a.host.Roster.Secrets().Hide(t.outcome.Answer))...)
	// A model that never answered has left no work to doubt.
	if short := roster.Shortfall(a.task.GetStrengths(), t.Producer, t.Model); short != nil && (t.err == nil || t.outcome.Usage != nil) {
		a.reserve(short)
	}
	if t.err == nil && a.task.GetGate() {
		if t.verdict = prompt.Verdict(t.outcome.Answer); t.verdict == heddlev1.Verdict_VERDICT_UNSPECIFIED {
			t.err = faultf(heddlev1.FailureKind_FAILURE_KIND_GATE, "no verdict: the answer's last line must be `VERDICT: pass` or `VERDICT: fail`")
		}
	}
	return t
}

// launchWatched launches the tool, and records which model answered.
func (a *attempt) launchWatched(ctx context.Context, t *reply, text string) error {
	gatewayURL, served := "", func() []string { return nil }
	if t.ViaGateway {
		watcher, err := resolve.Watch(a.host.GatewayURL)
		if err != nil {
			return err
		}
		defer watcher.Close()
		gatewayURL, served = watcher.URL(), watcher.Served
	}
	err := a.launchTool(ctx, t, text, gatewayURL)
	launched := t.outcome.Strict && (t.outcome.Answer != "" || usage.Tokens(t.outcome.Usage) > 0)
	substituted := resolve.Conclude(&t.Resolution, served(), t.outcome.Model, launched)
	return cmp.Or(err, blame(heddlev1.FailureKind_FAILURE_KIND_MODEL, substituted))
}

func (a *attempt) launchTool(ctx context.Context, t *reply, text, gatewayURL string) error {
	temp, err := a.newScratch()
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	earlier := a.result.GetUsage()
	request := adapter.Request{
		MustNotWrite: a.task.GetGate() || a.task.GetReadOnly(),
		Dir:          a.dir, TempDir: temp, Title: "heddle-" + a.task.GetId(), Command: a.launchWords(),
		Model: t.Routing.GetResolved().GetModel(), GatewayURL: gatewayURL,
		SkillSocket: a.skills.socket, AlsoRead: a.skills.folders,
		ReadOnly: a.task.GetReadOnly() || len(a.task.GetPanel()) > 0 || !a.mayWrite(), Env: a.environment(), Prompt: text,
		Abort: func() { stop(errToolAborted) },
		Used:  func(used *heddlev1.Usage) { a.used(usage.Sum(earlier, used)) },
	}
	if a.coveredDiff != "" {
		request.AlsoRead = append([]string{a.coveredDiff}, request.AlsoRead...)
	}
	if a.builtin() && t.ViaGateway {
		t.Producer = &heddlev1.Producer{Name: resolve.GatewayProvider, Model: t.Model, BaseUrl: gatewayURL}
	}
	if t.Producer != nil {
		if err := a.useProducer(&request, t.Producer); err != nil {
			return err
		}
	}
	session, err := adapter.Start(a.tool(), request)
	if trouble, ok := errors.AsType[*adapter.Trouble](err); ok {
		return faultf(trouble.Kind, "%s", trouble.Problem)
	} else if err != nil {
		return err
	}
	t.Routing.Adjustments = addAdjustments(t.Routing.GetAdjustments(), session.Adjustments)
	command, err := a.toolCommand(session.Args)
	if err != nil {
		return err
	}
	stdin := session.Stdin
	if stdin == nil {
		stdin = []byte(text)
	}
	stderr := newTail(a.host)
	e, err := a.work(ctx, supervise.Command{
		Path:  command[0],
		Args:  command,
		Env:   environ.Merge(request.Env, session.Env),
		Stdin: stdin,
	}, session.Stdout, io.MultiWriter(session.Stderr, stderr))
	if err != nil {
		return a.cannotStart(err)
	}
	exit := adapter.Exit{Code: -1, Stderr: excerpt(stderr.end())}
	if e.Ending == supervise.Exited {
		exit.Code = e.Code
	}
	t.outcome = session.Conclude(exit)
	if t.Producer != nil && t.outcome.Kind == heddlev1.FailureKind_FAILURE_KIND_ENDPOINT {
		a.host.Roster.Doubt(t.Producer)
	}
	return a.judge(e, t.outcome.Trouble)
}

// judge weighs how a tool's process ended against what its adapter saw.
func (a *attempt) judge(e ending, trouble adapter.Trouble) error {
	own := &fault{kind: trouble.Kind, message: trouble.Problem, retryAfter: trouble.RetryAfter}
	stopper, _ := errors.AsType[*fault](e.cause)
	switch {
	case trouble.Awaiting && stopper != nil && stopper.silence:
		own.message += fmt.Sprintf(" (%s)", stopper)
		return own
	case trouble.Retrying && stopper != nil && stopper.termination == heddlev1.Termination_TERMINATION_TIMED_OUT:
		if stopper.silence && trouble.Kind != heddlev1.FailureKind_FAILURE_KIND_AGENT {
			return own
		}
		return timedOut("%s, while retrying after this: %s", stopper, trouble.Problem)
	case e.cause != nil && !errors.Is(e.cause, errToolAborted):
		return e.cause
	case e.Ending == supervise.Signaled:
		return faultf(heddlev1.FailureKind_FAILURE_KIND_PROCESS, "%s was %s", cmp.Or(a.task.GetTool(), "the producer"), e)
	case trouble.Problem != "":
		return own
	}
	return nil
}

// cannotStart puts a program that would not execute down to the host's tool.
func (a *attempt) cannotStart(err error) error {
	if f, ok := errors.AsType[*fault](err); ok && f.unstartable {
		return faultf(heddlev1.FailureKind_FAILURE_KIND_TOOL, "%s does not start on this runner: %s", cmp.Or(a.task.GetTool(), "the producer"), f.message)
	}
	return err
}
