package api

import (
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/words"
)

// This file passes on what the loop has committed: to runners, readers, the log and the webhook.

// Publish passes on what the loop has committed.
func (a *API) Publish(output ledger.Output) {
	for _, message := range output.Messages {
		a.streams.Deliver(message)
	}
	for _, member := range output.Revoked {
		a.Calls.Cut(member)
	}
	for _, attempt := range output.Ended {
		a.outputs.Notify(attempt.Attempt.GetId())
		a.guard.Settle(attempt.Attempt.GetId())
		if attempt.HasLogs {
			if err := a.Logs.Remove(attempt.Attempt.GetId()); err != nil {
				a.Logger.Warn("cannot remove a live log", "attempt", attempt.Attempt.GetId(), "error", err)
			}
		}
	}
	for _, run := range output.Journaled {
		a.journals.Notify(run)
	}
	for _, run := range output.Finished {
		a.heads.Remove(run.GetId())
	}
	a.log(output)
}

func (a *API) log(output ledger.Output) {
	for _, ended := range output.Ended {
		attempt, level := ended.Attempt, hclog.Info
		// The journal has them all. A fleet's successes would drown the rest, and a laptop's log is small.
		if attempt.GetFailure() == nil || a.Laptop {
			level = hclog.Debug
		}
		if ended.Result() != "" && a.Logger.GetLevel() <= level {
			a.Logger.Log(level, "attempt ended", "run", ended.Run, "task", ended.Task, "attempt", attempt.GetId(), "runner", attempt.GetRunner(),
				"result", ended.Result(), "reason", words.Reason(attempt.GetFailure().GetMessage()))
		}
	}
	if a.Logger.IsDebug() {
		for _, lease := range output.Granted {
			a.Logger.Debug("attempt leased", "run", lease.Run, "task", lease.Task, "attempt", lease.Attempt, "runner", lease.Runner)
		}
	}
	for _, run := range output.Finished {
		a.Logger.Info("run finished", "run", run.GetId(), "state", words.Of(run.GetState()))
	}
}

// Notices implements webhook.Outbox.
func (a *API) Notices(after []byte) ([]record.Keyed[*record.Notice], error) {
	return read(a, func(r store.Reader) ([]record.Keyed[*record.Notice], error) { return r.Notices(after, pageSize) })
}

// Delivered implements webhook.Outbox.
func (a *API) Delivered(key []byte) error {
	return a.Loop.Do(func(l *ledger.Ledger, _ time.Time) { l.Delivered(key) })
}
