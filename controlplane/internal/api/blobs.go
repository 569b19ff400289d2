package api

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/controlplane/internal/auth"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the calls that move blobs, and what they promise.

const maxDigestsPerCall = 1 << 17

// BlobStore keeps blobs in a folder or a bucket. A store that is away fails
// with blob.ErrUnavailable, which says nothing about any blob.
type BlobStore interface {
	blob.Source
	// Size succeeds only for a blob that is durable.
	Size(digest.Digest) (int64, error)
	NewWriter() blob.Writer
	Prune(ctx context.Context, sieve blob.Sieve, dryRun bool) (blob.Pruned, error)
}

// guardedBlobs tells a sweep of every blob that a handler looks at.
type guardedBlobs struct {
	store BlobStore
	guard *gc.Guard
}

func (b guardedBlobs) Open(d digest.Digest) (io.ReadCloser, error) {
	b.guard.Touch(d)
	return b.store.Open(d)
}

func (b guardedBlobs) Size(d digest.Digest) (int64, error) {
	b.guard.Touch(d)
	return b.store.Size(d)
}

func (b guardedBlobs) Put(data []byte) (digest.Ref, error) {
	b.guard.Touch(digest.Of(data))
	return blob.Put(b.store.NewWriter(), data)
}

func (b guardedBlobs) Prefetch(digests []digest.Digest) { blob.Prefetch(b.store, digests) }

// heldTerm bounds a promise that is settled by an event, should that be missed.
const heldTerm = 30 * 24 * time.Hour

// uploadID keeps one caller from closing another's upload.
func uploadID(ctx context.Context, name string) string {
	return digest.Of([]byte(auth.CallerOf(ctx).ID + "\x00" + name)).String()
}

// promiser makes the promises of one call.
type promiser struct {
	api    *API
	holder string
	term   time.Duration
	// opened is when the upload was last put on record. A lease is on record anyway.
	opened time.Time
	leased bool
}

func (a *API) newPromiser(ctx context.Context, attempt, upload string) (*promiser, error) {
	lease, err := a.mayMoveBlobs(ctx, attempt)
	if lease != nil {
		return &promiser{api: a, holder: attempt, term: heldTerm, leased: true}, err
	}
	return &promiser{api: a, holder: uploadID(ctx, upload), term: ledger.UploadTerm}, err
}

func (p *promiser) promise(digests ...digest.Digest) error {
	p.api.guard.Promise(p.holder, p.term, digests...)
	if p.leased || time.Since(p.opened) < time.Minute {
		return nil
	}
	p.opened = time.Now()
	return p.api.Loop.Do(func(l *ledger.Ledger, now time.Time) { l.Retention.OpenUpload(now, p.holder) })
}

// useUpload runs a call that names what was uploaded for it, and then closes
// the upload unless the call may be repeated. To save a commit, use may close
// it in the ledger itself.
func useUpload[T any](ctx context.Context, a *API, name string, use func(upload string) (T, error)) (T, error) {
	defer a.guard.Enter()()
	upload := uploadID(ctx, name)
	reply, err := use(upload)
	// Callers that name no upload share one, which only time can close.
	if name != "" && !errors.Is(err, blob.ErrUnavailable) && a.Loop.Do(func(l *ledger.Ledger, _ time.Time) { l.Retention.CloseUpload(upload) }) == nil {
		a.guard.Settle(upload)
	}
	return reply, err
}

// unlessAway returns cause if it is that the blob store is away, and otherwise
// the refusal that blames the caller for it.
func unlessAway(cause, otherwise error) error {
	if errors.Is(cause, blob.ErrUnavailable) {
		return cause
	}
	return otherwise
}

// FindMissingBlobs implements BlobService.
func (a *API) FindMissingBlobs(ctx context.Context, req *heddlev1.FindMissingBlobsRequest) (*heddlev1.FindMissingBlobsResponse, error) {
	p, err := a.newPromiser(ctx, req.GetAttempt(), req.GetUpload())
	if err != nil {
		return nil, err
	}
	digests, err := parseDigests(req.GetSha256())
	if err != nil {
		return nil, err
	}
	defer a.guard.Enter()()
	reply := &heddlev1.FindMissingBlobsResponse{}
	var present []digest.Digest
	for _, d := range digests {
		if _, err := a.blobs.Size(d); err == nil {
			present = append(present, d)
		} else {
			reply.Sha256 = append(reply.Sha256, d[:])
		}
	}
	if len(present) == 0 {
		return reply, nil
	}
	return reply, p.promise(present...)
}

// UploadBlobs implements BlobService.
func (a *API) UploadBlobs(wire heddlev1.BlobService_UploadBlobsServer) error {
	first, err := wire.Recv()
	if err != nil {
		return refusal.Invalid("the upload has no first message: %v", err)
	}
	p, err := a.newPromiser(wire.Context(), first.GetAttempt(), first.GetUpload())
	if err != nil {
		return err
	}
	// A long upload keeps renewing what was promised at its start.
	recv := func() (*heddlev1.UploadBlobsRequest, error) {
		if err := p.promise(); err != nil {
			return nil, a.toStatus(err)
		}
		return wire.Recv()
	}
	expect := func(d digest.Digest) error { return a.toStatus(p.promise(d)) }
	if err := transfer.ReceiveEach(first, recv, a.Blobs.NewWriter(), expect); err != nil {
		if status.Code(err) == codes.ResourceExhausted {
			a.Logger.Error("an upload failed", "error", status.Convert(err).Message())
		}
		return err
	}
	return wire.SendAndClose(&heddlev1.UploadBlobsResponse{})
}

// mayMoveBlobs lets people through, and holds a runner to a lease of its own.
// The lease is nil for a person.
func (a *API) mayMoveBlobs(ctx context.Context, attempt string) (*ledger.LiveLease, error) {
	if attempt == "" && auth.CallerOf(ctx).Kind != heddlev1.CallerKind_CALLER_KIND_RUNNER {
		return nil, nil
	}
	lease, err := a.ownLease(ctx, attempt)
	return &lease, err
}

// DownloadBlobs implements BlobService.
func (a *API) DownloadBlobs(req *heddlev1.DownloadBlobsRequest, wire heddlev1.BlobService_DownloadBlobsServer) error {
	digests, err := parseDigests(req.GetSha256())
	if err != nil {
		return err
	}
	lease, err := a.mayMoveBlobs(wire.Context(), req.GetAttempt())
	if err == nil && lease != nil {
		err = a.belongToRun(*lease, digests)
	}
	if err != nil {
		return err
	}
	a.blobs.Prefetch(digests)
	return transfer.Send(a.blobs, req.GetSha256(), wire.Send)
}

func (a *API) belongToRun(lease ledger.LiveLease, digests []digest.Digest) error {
	if lease.Snapshot == nil {
		return refusal.New(refusal.ErrDenied, "run %s has no blobs for a runner to read", lease.Run)
	}
	return a.withHead(lease, func(h *head) error {
		for _, d := range digests {
			if !h.blobs[d] {
				return refusal.New(refusal.ErrDenied, "blob %s is not part of run %s", d, lease.Run)
			}
		}
		return nil
	})
}

func parseDigests(raw [][]byte) ([]digest.Digest, error) {
	if len(raw) > maxDigestsPerCall {
		return nil, refusal.Invalid("one call may name at most %d blobs", maxDigestsPerCall)
	}
	digests := make([]digest.Digest, len(raw))
	for i := range raw {
		var err error
		if digests[i], err = digest.FromBytes(raw[i]); err != nil {
			return nil, refusal.Invalid("%v", err)
		}
	}
	return digests, nil
}
