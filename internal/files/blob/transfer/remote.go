package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Remote is a controller's blob store. Its errors keep their gRPC status.
type Remote struct {
	Client heddlev1.BlobServiceClient
	// Attempt is the live attempt on whose behalf a runner calls.
	Attempt string
	// For is the id of the run or the skills that a person uploads for.
	For string
}

// Upload sends those of refs that the controller lacks, and returns once they
// are durable there.
func (r Remote) Upload(ctx context.Context, src blob.Source, refs []digest.Ref) error {
	sizes := make(map[digest.Digest]int64, len(refs))
	var distinct []digest.Digest
	for _, ref := range refs {
		if _, seen := sizes[ref.Digest]; !seen && ref.Digest != digest.Empty {
			sizes[ref.Digest] = ref.Size
			distinct = append(distinct, ref.Digest)
		}
	}
	for page := range slices.Chunk(distinct, pageDigests) {
		answer, err := r.Client.FindMissingBlobs(ctx,
			&heddlev1.FindMissingBlobsRequest{Attempt: r.Attempt, Upload: r.For, Sha256: toBytes(page)})
		if err != nil {
			return err
		}
		missing := make([]digest.Ref, len(answer.GetSha256()))
		for i, raw := range answer.GetSha256() {
			d, err := digest.FromBytes(raw)
			size, offered := sizes[d]
			if err != nil || !offered {
				return fmt.Errorf("the controller asked for blob %.32x, which was not offered", raw)
			}
			missing[i] = digest.Ref{Digest: d, Size: size}
		}
		if err := r.send(ctx, src, missing); err != nil {
			return err
		}
	}
	return nil
}

func (r Remote) send(ctx context.Context, src blob.Source, refs []digest.Ref) error {
	if len(refs) == 0 {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	call, err := r.Client.UploadBlobs(ctx)
	if err != nil {
		return err
	}
	stream := chunkWriter{send: func(chunks []*heddlev1.BlobChunk) error {
		return call.Send(&heddlev1.UploadBlobsRequest{Attempt: r.Attempt, Upload: r.For, Chunks: chunks})
	}}
	for _, ref := range refs {
		if err = stream.write(src, ref); err != nil {
			break
		}
	}
	if err == nil {
		err = stream.flush()
	}
	// Send says only io.EOF when the server has ended the call; the reason
	// comes with the answer.
	if err == nil || errors.Is(err, io.EOF) {
		_, err = call.CloseAndRecv()
	}
	return err
}

// Download calls each for every digest in order. The reader fails rather than
// end if the bytes are wrong, and is valid only during the call.
func (r Remote) Download(ctx context.Context, digests []digest.Digest, each func(digest.Ref, io.Reader) error) error {
	for page := range slices.Chunk(digests, pageDigests) {
		if err := r.downloadPage(ctx, page, each); err != nil {
			return err
		}
	}
	return nil
}

func (r Remote) downloadPage(ctx context.Context, page []digest.Digest, each func(digest.Ref, io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.request(ctx, page)
	if err != nil {
		return err
	}
	for _, d := range page {
		ref, content, err := expect(stream, d)
		if err != nil {
			return err
		}
		if err := each(ref, content); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, content); err != nil {
			return err
		}
	}
	return nil
}

func (r Remote) request(ctx context.Context, page []digest.Digest) (*chunkReader, error) {
	call, err := r.Client.DownloadBlobs(ctx, &heddlev1.DownloadBlobsRequest{Attempt: r.Attempt, Sha256: toBytes(page)})
	if err != nil {
		return nil, err
	}
	return &chunkReader{recv: func() ([]*heddlev1.BlobChunk, error) {
		message, err := call.Recv()
		if err != nil && !errors.Is(err, io.EOF) {
			err = remoteError{err}
		}
		return message.GetChunks(), err
	}}, nil
}

func expect(stream *chunkReader, d digest.Digest) (digest.Ref, io.Reader, error) {
	ref, content, err := stream.next()
	if errors.Is(err, io.EOF) || err == nil && ref.Digest != d {
		err = fmt.Errorf("%w: blob %s was left out", errMalformed, d)
	}
	return ref, content, err
}

// remoteError lets errors.Is see a status as the blob error that it stands for.
type remoteError struct{ error }

func (e remoteError) GRPCStatus() *status.Status { return status.Convert(e.error) }

func (e remoteError) Is(target error) bool {
	code := status.Code(e.error)
	return code == codes.NotFound && target == blob.ErrNotFound || code == codes.DataLoss && target == blob.ErrDamaged
}

// Fetch stores those of digests that into lacks.
func (r Remote) Fetch(ctx context.Context, into *blob.Store, digests []digest.Digest) error {
	var missing []digest.Digest
	seen := map[digest.Digest]bool{}
	for _, d := range digests {
		if !seen[d] && !into.Has(d) {
			seen[d] = true
			missing = append(missing, d)
		}
	}
	batch := into.NewBatch()
	defer batch.Abort()
	err := r.Download(ctx, missing, func(_ digest.Ref, content io.Reader) error {
		_, err := batch.Add(content)
		return err
	})
	if err != nil {
		return err
	}
	return batch.Commit()
}

// Source reads blobs with a call each. For many, Fetch or Download is faster.
func (r Remote) Source(ctx context.Context) blob.Source { return remoteSource{ctx, r} }

type remoteSource struct {
	ctx    context.Context
	remote Remote
}

func (s remoteSource) Open(d digest.Digest) (io.ReadCloser, error) {
	if d == digest.Empty {
		return blob.Memory{}.Open(d)
	}
	ctx, cancel := context.WithCancel(s.ctx)
	var content io.Reader
	stream, err := s.remote.request(ctx, []digest.Digest{d})
	if err == nil {
		_, content, err = expect(stream, d)
	}
	if err != nil {
		cancel()
		return nil, err
	}
	return download{content, cancel}, nil
}

type download struct {
	io.Reader
	cancel context.CancelFunc
}

func (d download) Close() error {
	d.cancel()
	return nil
}

func toBytes(digests []digest.Digest) [][]byte {
	raw := make([][]byte, len(digests))
	for i := range digests {
		raw[i] = digests[i][:]
	}
	return raw
}
