package admit

import (
	"errors"

	"github.com/heddle-run/heddle/controlplane/internal/evidence"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Results checks results before the ledger takes them: their evidence, and then the preflight
// of what they bring into their run.
type Results struct {
	Examiner *evidence.Examiner
	Admitter *Admitter
	Live     *query.Live
}

// Slow reports whether examining a result takes more than a moment.
func (r Results) Slow(result *heddlev1.AttemptResult) bool {
	lease, err := r.Live.Lease(result.GetAttempt())
	return evidence.NeedsDisk(result) || err == nil && len(lease.Work.Parents(lease.Task)) > 0
}

// Examine fails a result that does not hold up. After an error it can be asked again. member is
// who sent the result. The caller has entered the guard.
func (r Results) Examine(member string, result *heddlev1.AttemptResult) (ledger.Report, error) {
	report, err := r.Examiner.Examine(member, result)
	if err != nil || report.Result.GetFailure() != nil {
		return report, err
	}
	lease, err := r.Live.Lease(result.GetAttempt())
	if err != nil || lease.Member != member {
		return report, nil //nolint:nilerr // The ledger will not take the result either.
	}
	kind := heddlev1.FailureKind_FAILURE_KIND_PLAN
	switch {
	case result.GetFetched() != nil:
		kind = heddlev1.FailureKind_FAILURE_KIND_REFUSED
		report.Fetched, err = r.Admitter.fetched(lease, result.GetFetched())
		if errors.Is(err, errNotWhole) || !refusal.Is(err) {
			kind = heddlev1.FailureKind_FAILURE_KIND_EVIDENCE // The next attempt takes nothing on trust, and sends it all.
		}
	case len(lease.Work.Parents(lease.Task)) > 0:
		err = r.Examiner.WithLinks(lease, func(readlink scope.Readlink) (err error) {
			report.Added, err = r.Admitter.added(lease, ledger.WithWork(result, lease.Merges), readlink)
			return err
		})
	}
	if err == nil || errors.Is(err, blob.ErrUnavailable) || errors.Is(err, loop.ErrStopped) || disk.IsFull(err) {
		return report, err
	}
	result.Failure = evidence.Refusal(kind, "%v", err)
	return report, nil
}
