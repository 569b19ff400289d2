// Package upload gives the controller the blobs that a result names.
package upload

import (
	"context"
	"io"
	"slices"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/retry"
	"github.com/heddle-run/heddle/runner/internal/spool"
)

// Uploader is safe for concurrent use.
type Uploader struct {
	// Spool has the logs of a result, and Blobs its other outputs.
	Spool      *spool.Spool
	Blobs      blob.Source
	Controller heddlev1.BlobServiceClient
	Secrets    func() mask.Secrets
	Logger     hclog.Logger
}

// Upload takes as long as it must, and returns the result to send, which encloses
// the blobs if they are small. If they cannot be delivered, that is a failure which
// says why. The only error is the end of ctx.
func (u Uploader) Upload(ctx context.Context, result *heddlev1.AttemptResult) (*heddlev1.AttemptResult, error) {
	if !slices.ContainsFunc(result.GetOutputs(), needsUpload) {
		return result, nil
	}
	log := u.Logger.With("run", result.GetRun(), "task", result.GetTask(), "attempt", result.GetAttempt())
	sent, err := u.send(ctx, result, log)
	switch {
	case err == nil:
		return sent, nil
	case status.Code(err) == codes.FailedPrecondition:
		return result, nil // A lease that has ended takes no blobs, but its cleanup still releases claims.
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	log.Error("a result's outputs cannot be uploaded", "error", fault.Plain(err))
	bare := proto.CloneOf(result)
	bare.Outputs = slices.DeleteFunc(bare.Outputs, needsUpload)
	if bare.Failure == nil {
		bare.Failure = fault.New(fault.Host, "upload the outputs: %s", fault.Plain(err)).Failure(u.Secrets())
		bare.Verdict = heddlev1.Verdict_VERDICT_UNSPECIFIED
	}
	return bare, nil
}

func needsUpload(output *heddlev1.Output) bool {
	return output.GetReceipt().GetSize() > int64(len(output.GetInline()))
}

func (u Uploader) send(
	ctx context.Context, result *heddlev1.AttemptResult, log hclog.Logger,
) (*heddlev1.AttemptResult, error) {
	source, err := u.gather(result)
	if err != nil {
		return nil, err
	}
	if source.size() <= link.EnclosedLimit {
		return source.enclose(result)
	}
	remote := transfer.Remote{Client: u.Controller, Attempt: result.GetAttempt()}
	waiting := func(err error) { log.Warn("cannot upload a result yet; trying again", "error", fault.Plain(err)) }
	return result, retry.InParts(ctx, waiting, source.refs, func(part []digest.Ref) error {
		return remote.Upload(ctx, source, part)
	})
}

// outgoing is the blobs of one result, as a blob.Source.
type outgoing struct {
	refs  []digest.Ref
	logs  map[digest.Digest]func() (io.ReadCloser, error)
	files blob.Source
}

func (u Uploader) gather(result *heddlev1.AttemptResult) (*outgoing, error) {
	o := &outgoing{files: u.Blobs, logs: map[digest.Digest]func() (io.ReadCloser, error){}}
	for _, output := range result.GetOutputs() {
		if !needsUpload(output) {
			continue
		}
		d, err := digest.Parse(output.GetReceipt().GetSha256())
		if err != nil {
			return nil, err
		}
		ref := digest.Ref{Digest: d, Size: output.GetReceipt().GetSize()}
		o.refs = append(o.refs, ref)
		switch kind := output.GetReceipt().GetKind(); {
		case spool.IsLog(kind):
			o.logs[d] = func() (io.ReadCloser, error) { return u.Spool.OpenLog(result.GetAttempt(), kind, ref) }
		case kind == heddlev1.OutputKind_OUTPUT_KIND_CHANGESET:
			changes, err := tree.ReadChangeset(u.Blobs, d)
			if err != nil {
				return nil, err
			}
			o.refs = append(o.refs, changes.Refs()...)
		}
	}
	return o, nil
}

func (o *outgoing) size() (total int64) {
	for _, ref := range o.refs {
		total += ref.Size
	}
	return total
}

// enclose returns a copy of result that carries the blobs.
func (o *outgoing) enclose(result *heddlev1.AttemptResult) (*heddlev1.AttemptResult, error) {
	whole := proto.CloneOf(result)
	for _, ref := range o.refs {
		content, err := blob.Read(o, ref.Digest, ref.Size)
		if err != nil {
			return nil, err
		}
		whole.Enclosed = append(whole.Enclosed, content)
	}
	return whole, nil
}

func (o *outgoing) Open(d digest.Digest) (io.ReadCloser, error) {
	if open, isLog := o.logs[d]; isLog {
		return open()
	}
	return o.files.Open(d)
}
