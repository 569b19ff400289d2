package ledger_test

import (
	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/controlplane/internal/admit"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/core/manifest"
)

// Package admit imports the ledger, so only a test outside the package can import it.
func init() {
	ledger.SimRetry = func(r ledger.SimRetryInput) (*ledger.Work, *record.Inheritance, error) {
		return admit.Retry{
			Earlier: admit.FinishedRun{
				Record: r.Record, Work: r.Work, Segments: r.Segments, Tasks: r.Tasks, Landings: r.Landings, Attempt: r.Attempt,
			},
			Work:   r.Plan,
			Redo:   r.Redo,
			Allow:  r.Allow,
			Blobs:  pathsOnly{r},
			Logger: hclog.NewNullLogger(),
		}.Decide()
	}
}

// pathsOnly are the simulation's changesets, which have no content.
type pathsOnly struct{ in ledger.SimRetryInput }

func (p pathsOnly) Changeset(sum string) (changes manifest.Changeset, _ error) {
	paths, err := p.in.Paths(sum)
	for _, path := range paths {
		changes = append(changes, manifest.Entry{Path: path})
	}
	return changes, err
}

func (p pathsOnly) Put(data []byte) (string, error) { return p.in.Put(data) }
