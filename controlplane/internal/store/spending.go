package store

import (
	"errors"

	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// EachUsage visits the rows of a day and of all later ones, in the order of their days.
func (r Reader) EachUsage(since string, visit func(*heddlev1.UsageRow)) error {
	return scan(r, record.Table_TABLE_USAGE, nil, []byte(since), func(_ []byte, row *heddlev1.UsageRow) bool {
		visit(row)
		return true
	})
}

// Spending returns the limits, the open tabs, and the rows from a day on.
func (r Reader) Spending(since string) (s record.Spending, err error) {
	var errs [4]error
	s.Since = since
	errs[0] = r.EachUsage(since, func(row *heddlev1.UsageRow) { s.Rows = append(s.Rows, row) })
	s.Tabs, errs[1] = list[record.Tab](r, record.Table_TABLE_TABS, nil, nil, All)
	s.Limits, errs[2] = list[record.Limit](r, record.Table_TABLE_LIMITS, nil, nil, All)
	if _, err := r.value(record.Table_TABLE_FACTS, []byte(record.CountedKey)); !errors.Is(err, ErrNotFound) {
		s.Counted, errs[3] = true, err
	}
	return s, errors.Join(errs[:]...)
}

// EachAttempt visits the attempts of a run that have ended. Those of its kept tasks are another run's.
func (r Reader) EachAttempt(run uint64, visit func(*record.Attempt)) error {
	return each(r, record.Table_TABLE_ATTEMPTS, run, visit)
}
