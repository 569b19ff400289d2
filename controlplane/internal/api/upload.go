package api

import (
	"context"
	"errors"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
)

// uploads keeps what was uploaded from a sweep until a record names it.
type uploads struct {
	loop  *loop.Loop
	guard *gc.Guard
}

// uploadID keeps one caller from closing another's upload.
func uploadID(ctx context.Context, name string) string {
	return digest.Of([]byte(auth.CallerOf(ctx).ID + "\x00" + name)).String()
}

// promiser makes the promises of one call.
type promiser struct {
	uploads uploads
	holder  string
	term    time.Duration
	// opened is when the upload was last put on record. A lease is on record anyway.
	opened time.Time
	leased bool
}

// promiser returns one for a lease, or if attempt is empty for a person's upload.
func (u uploads) promiser(ctx context.Context, attempt, upload string) *promiser {
	if attempt != "" {
		return &promiser{uploads: u, holder: attempt, term: gc.HeldTerm, leased: true}
	}
	return &promiser{uploads: u, holder: uploadID(ctx, upload), term: ledger.UploadTerm}
}

func (p *promiser) promise(digests ...digest.Digest) error {
	p.uploads.guard.Promise(p.holder, p.term, digests...)
	if p.leased || time.Since(p.opened) < time.Minute {
		return nil
	}
	p.opened = time.Now()
	return p.uploads.loop.Do(func(l *ledger.Ledger, now time.Time) { l.Retention.OpenUpload(now, p.holder) })
}

// useUpload runs a call that names what was uploaded for it, and then closes
// the upload unless the call may be repeated. To save a commit, use may close
// it in the ledger itself.
func useUpload[T any](ctx context.Context, u uploads, name string, use func(upload string) (T, error)) (T, error) {
	defer u.guard.Enter()()
	upload := uploadID(ctx, name)
	reply, err := use(upload)
	// Callers that name no upload share one, which only time can close.
	if name != "" && !errors.Is(err, blob.ErrUnavailable) && u.loop.Do(func(l *ledger.Ledger, _ time.Time) {
		l.Retention.CloseUpload(upload)
	}) == nil {
		u.guard.Settle(upload)
	}
	return reply, err
}
