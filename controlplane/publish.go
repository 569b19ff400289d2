package controlplane

import (
	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/evidence"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/logs"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/streams"
	"github.com/heddle-run/heddle/internal/base/wake"
	"github.com/heddle-run/heddle/internal/text/words"
)

// publisher passes on what the loop has committed: to runners, readers and the log.
// It runs on the loop's goroutine, so it waits for nobody.
type publisher struct {
	live    *query.Live
	streams *streams.Registry
	// calls are the open streams of all members.
	calls             *auth.Streams
	journals, outputs *wake.Hub
	guard             *gc.Guard
	logs              logs.Live
	examiner          *evidence.Examiner
	laptop            bool
	logger            hclog.Logger
}

func (p *publisher) publish(output ledger.Output) {
	p.live.Apply(output)
	for _, message := range output.Messages {
		p.streams.Deliver(message)
	}
	for _, member := range output.Revoked {
		p.calls.Cut(member)
	}
	for _, attempt := range output.Ended {
		p.outputs.Notify(attempt.Attempt.GetId())
		p.guard.Settle(attempt.Attempt.GetId())
		if attempt.HasLogs {
			if err := p.logs.Remove(attempt.Attempt.GetId()); err != nil {
				p.logger.Warn("cannot remove a live log", "attempt", attempt.Attempt.GetId(), "error", err)
			}
		}
	}
	for _, run := range output.Journaled {
		p.journals.Notify(run)
	}
	for _, run := range output.Finished {
		p.examiner.Forget(run.GetId())
	}
	p.log(output)
}

func (p *publisher) log(output ledger.Output) {
	for _, ended := range output.Ended {
		attempt, level := ended.Attempt, hclog.Info
		// The journal has them all. A fleet's successes would drown the rest, and a laptop's log is small.
		if attempt.GetFailure() == nil || p.laptop {
			level = hclog.Debug
		}
		if ended.Result() != "" && p.logger.GetLevel() <= level {
			p.logger.Log(level, "attempt ended", "run", ended.Run, "task", ended.Task, "attempt", attempt.GetId(),
				"runner", attempt.GetRunner(),
				"result", ended.Result(), "reason", words.Reason(attempt.GetFailure().GetMessage()))
		}
	}
	if p.logger.IsDebug() {
		for _, lease := range output.Granted {
			p.logger.Debug("attempt leased", "run", lease.Run, "task", lease.Task, "attempt", lease.Attempt,
				"runner", lease.Runner)
		}
	}
	for _, run := range output.Finished {
		p.logger.Info("run finished", "run", run.GetId(), "state", words.Of(run.GetState()))
	}
}
