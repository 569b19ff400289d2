package api

import (
	"context"
	"slices"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/evidence"
	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const maxDigestsPerCall = 1 << 17

type blobService struct {
	heddlev1.UnimplementedBlobServiceServer
	live     *query.Live
	runs     *query.Runs
	examiner *evidence.Examiner
	uploads  uploads
	blobs    content.Blobs
	logger   hclog.Logger
}

// FindMissingBlobs implements BlobService.
func (s *blobService) FindMissingBlobs(
	ctx context.Context, req *heddlev1.FindMissingBlobsRequest,
) (*heddlev1.FindMissingBlobsResponse, error) {
	p, err := s.promiser(ctx, req.GetAttempt(), req.GetUpload())
	if err != nil {
		return nil, err
	}
	digests, err := parseDigests(req.GetSha256())
	if err != nil {
		return nil, err
	}
	defer s.blobs.Guard.Enter()()
	reply := &heddlev1.FindMissingBlobsResponse{}
	var present []digest.Digest
	for _, d := range digests {
		if _, err := s.blobs.Size(d); err == nil {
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
func (s *blobService) UploadBlobs(wire heddlev1.BlobService_UploadBlobsServer) error {
	first, err := wire.Recv()
	if err != nil {
		return refusal.Invalid("the upload has no first message: %v", err)
	}
	p, err := s.promiser(wire.Context(), first.GetAttempt(), first.GetUpload())
	if err != nil {
		return err
	}
	// A long upload keeps renewing what was promised at its start.
	recv := func() (*heddlev1.UploadBlobsRequest, error) {
		if err := p.promise(); err != nil {
			return nil, toStatus(s.logger, err)
		}
		return wire.Recv()
	}
	expect := func(d digest.Digest) error { return toStatus(s.logger, p.promise(d)) }
	if err := transfer.Receive(first, recv, s.blobs.Store.NewWriter(), expect); err != nil {
		if status.Code(err) == codes.ResourceExhausted {
			s.logger.Error("an upload failed", "error", status.Convert(err).Message())
		}
		return err
	}
	return wire.SendAndClose(&heddlev1.UploadBlobsResponse{})
}

func (s *blobService) promiser(ctx context.Context, attempt, upload string) (*promiser, error) {
	if _, err := leaseIfRunner(ctx, s.live, attempt); err != nil {
		return nil, err
	}
	return s.uploads.promiser(ctx, attempt, upload), nil
}

// DownloadBlobs implements BlobService.
func (s *blobService) DownloadBlobs(
	req *heddlev1.DownloadBlobsRequest, wire heddlev1.BlobService_DownloadBlobsServer,
) error {
	digests, err := parseDigests(req.GetSha256())
	if err != nil {
		return err
	}
	lease, err := leaseIfRunner(wire.Context(), s.live, req.GetAttempt())
	if err == nil && lease != nil {
		err = s.mayRead(*lease, digests)
	}
	if err != nil {
		return err
	}
	s.blobs.Prefetch(digests)
	blobs, done := s.blobs.InBulk()
	defer done()
	return transfer.Send(blobs, req.GetSha256(), wire.Send)
}

// mayRead refuses the blobs that are not a lease's conversation, among its inputs, or part of its run's workspace.
func (s *blobService) mayRead(lease ledger.LiveLease, digests []digest.Digest) error {
	inputs, err := s.runs.Inputs(lease)
	if err != nil {
		return err
	}
	if len(inputs) > 0 || lease.Conversation != "" {
		given := map[string]bool{lease.Conversation: true}
		for _, receipt := range inputs {
			given[receipt.GetSha256()] = true
		}
		digests = slices.DeleteFunc(slices.Clone(digests), func(d digest.Digest) bool { return given[d.String()] })
		if len(digests) == 0 {
			return nil
		}
	}
	return s.examiner.BelongToRun(lease, digests)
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
