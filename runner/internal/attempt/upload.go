package attempt

import (
	"context"
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
	"github.com/heddle-run/heddle/runner/internal/spool"
)

func needsUpload(output *heddlev1.Output) bool {
	return output.GetReceipt().GetSize() > int64(len(output.GetInline()))
}

// Upload gives the controller the blobs that result names, however long that
// takes, and returns the result to send, which encloses them if they are small. If
// they cannot be delivered, that is a failure which says why. The only error is the
// end of ctx.
func (h *Host) Upload(ctx context.Context, result *heddlev1.AttemptResult) (*heddlev1.AttemptResult, error) {
	if !slices.ContainsFunc(result.GetOutputs(), needsUpload) {
		return result, nil
	}
	source, err := h.outgoing(result)
	if err == nil && source.size() <= link.EnclosedLimit {
		var whole *heddlev1.AttemptResult
		if whole, err = source.enclose(result); err == nil {
			return whole, nil
		}
	}
	if err == nil {
		err = retry.InParts(ctx, func(err error) {
			h.Logger.Warn("cannot upload a result yet; trying again", "run", result.GetRun(), "task", result.GetTask(), "attempt", result.GetAttempt(), "error", plain(err))
		}, source.refs, func(part []digest.Ref) error { return h.remote(result.GetAttempt()).Upload(ctx, source, part) })
	}
	// A lease that has ended takes no blobs, but its cleanup still releases claims.
	if err == nil || status.Code(err) == codes.FailedPrecondition {
		return result, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	h.Logger.Error("a result's outputs cannot be uploaded", "run", result.GetRun(), "task", result.GetTask(), "attempt", result.GetAttempt(), "error", plain(err))
	bare := proto.CloneOf(result)
	bare.Outputs = slices.DeleteFunc(bare.Outputs, needsUpload)
	if bare.Failure == nil {
		bare.Failure = h.failure(heddlev1.FailureKind_FAILURE_KIND_HOST, "upload the outputs: "+plain(err))
		bare.Verdict = heddlev1.Verdict_VERDICT_UNSPECIFIED
	}
	return bare, nil
}

// outgoing is the blobs of one result, as a blob.Source.
type outgoing struct {
	host *Host
	refs []digest.Ref
	logs map[digest.Digest]func() (io.ReadCloser, error)
}

func (h *Host) outgoing(result *heddlev1.AttemptResult) (*outgoing, error) {
	o := &outgoing{host: h, logs: map[digest.Digest]func() (io.ReadCloser, error){}}
	for _, output := range result.GetOutputs() {
		if !needsUpload(output) {
			continue
		}
		kind := output.GetReceipt().GetKind()
		d, err := digest.Parse(output.GetReceipt().GetSha256())
		if err != nil {
			return nil, err
		}
		ref := digest.Ref{Digest: d, Size: output.GetReceipt().GetSize()}
		o.refs = append(o.refs, ref)
		if spool.IsLog(kind) {
			o.logs[d] = func() (io.ReadCloser, error) { return h.Spool.OpenLog(result.GetAttempt(), kind, ref) }
		} else if kind == heddlev1.OutputKind_OUTPUT_KIND_CHANGESET {
			changes, err := readChangeset(h.Blobs, d)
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
	return o.host.Blobs.Open(d)
}
