package transfer

import (
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Receive serves UploadBlobs, whose first message the caller has read in order
// to authorize it. It calls expect before it adds each blob to batch, stores every
// blob or none, and returns a gRPC status.
func Receive(
	first *heddlev1.UploadBlobsRequest, recv func() (*heddlev1.UploadBlobsRequest, error),
	batch blob.Writer, expect func(digest.Digest) error,
) error {
	stream := chunkReader{chunks: first.GetChunks(), recv: func() ([]*heddlev1.BlobChunk, error) {
		message, err := recv()
		return message.GetChunks(), err
	}}
	defer batch.Abort()
	for {
		ref, content, err := stream.next()
		if errors.Is(err, io.EOF) {
			return toStatus(batch.Commit())
		}
		if err == nil {
			err = expect(ref.Digest)
		}
		if err == nil {
			_, err = batch.Add(content)
		}
		if errors.Is(err, blob.ErrDamaged) { // The sender's fault, not a loss here.
			return status.Error(codes.InvalidArgument, err.Error())
		}
		if err != nil {
			return toStatus(err)
		}
	}
}

// Sized is a source that knows the sizes of its blobs.
type Sized interface {
	blob.Source
	Size(digest.Digest) (int64, error)
}

// Send serves DownloadBlobs, and returns a gRPC status.
func Send(src Sized, digests [][]byte, send func(*heddlev1.DownloadBlobsResponse) error) error {
	stream := chunkWriter{send: func(chunks []*heddlev1.BlobChunk) error {
		return send(&heddlev1.DownloadBlobsResponse{Chunks: chunks})
	}}
	for _, raw := range digests {
		d, err := digest.FromBytes(raw)
		if err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
		size, err := src.Size(d)
		if err == nil {
			err = stream.write(src, digest.Ref{Digest: d, Size: size})
		}
		if err != nil {
			// What is already read still goes out, so the client can tell which
			// blob failed.
			_ = stream.flush()
			return toStatus(err)
		}
	}
	return toStatus(stream.flush())
}

func toStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	code := codes.Internal
	switch {
	case disk.IsFull(err):
		code = codes.ResourceExhausted
	case errors.Is(err, blob.ErrUnavailable):
		code = codes.Unavailable
	case errors.Is(err, blob.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, blob.ErrDamaged):
		code = codes.DataLoss
	case errors.Is(err, blob.ErrTooLarge), errors.Is(err, errMalformed):
		code = codes.InvalidArgument
	}
	return link.ToStatus(code, err)
}
