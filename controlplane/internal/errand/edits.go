package errand

import (
	"context"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const editsPatience = 30 * time.Second

// Edits asks an attempt's runner what that has changed so far, and for the new content.
func (d *Desk) Edits(ctx context.Context, attempt string) (_ manifest.Changeset, contents [][]byte, err error) {
	var holder ledger.Messenger
	if failed := d.loop.Inspect(func(l *ledger.Ledger) { holder, err = l.Leases.Holder(attempt) }); failed != nil {
		return nil, nil, failed
	}
	if err != nil {
		return nil, nil, err
	}
	done, err := d.ask(ctx, editsPatience, holder, &heddlev1.Errand{Kind: &heddlev1.Errand_EditsOf{EditsOf: attempt}})
	if err != nil {
		return nil, nil, refusal.New(refusal.ErrState, "cannot show the edits so far: %w", err)
	}
	changes, err := manifest.UnmarshalChangeset(done.GetChangeset())
	if err != nil {
		return nil, nil, refusal.New(refusal.ErrState, "runner %s has sent edits that cannot be read: %w", holder.Name, err)
	}
	return changes, done.GetContents(), nil
}
