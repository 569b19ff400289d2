package ledger_test

import (
	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/controlplane/internal/admit"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
)

// Package admit imports the ledger, so only a test outside the package can import it.
func init() {
	ledger.SimRetry = func(r ledger.SimRetryInput) (*record.Inheritance, error) {
		return admit.Retry{
			Earlier: admit.FinishedRun{Record: r.Record, Work: r.Work, Tasks: r.Tasks, Landings: r.Landings},
			Work:    r.Work,
			Redo:    r.Redo,
			Paths:   r.Paths,
			Logger:  hclog.NewNullLogger(),
		}.Inheritance()
	}
}
