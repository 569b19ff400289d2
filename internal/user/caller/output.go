package caller

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/project"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Logs are the outputs that a person reads, in the order in which they begin.
var Logs = []heddlev1.OutputKind{
	heddlev1.OutputKind_OUTPUT_KIND_SETUP, heddlev1.OutputKind_OUTPUT_KIND_STDOUT, heddlev1.OutputKind_OUTPUT_KIND_STDERR, heddlev1.OutputKind_OUTPUT_KIND_VERIFY,
}

// Attempt is an attempt, and the run and task under which it is listed.
type Attempt struct {
	*heddlev1.Attempt
	Run  string
	Task *heddlev1.Task
}

// origin is the run in which the attempt was made.
func (a Attempt) origin() string { return cmp.Or(a.Task.GetKeptFrom(), a.Run) }

func (a Attempt) request(kind heddlev1.OutputKind) *heddlev1.ReadOutputRequest {
	return &heddlev1.ReadOutputRequest{Run: a.Run, Task: a.Task.GetId(), Attempt: a.GetNumber(), Kind: kind}
}

// stream copies an output from the request's offset, and resumes where a
// restart cut it off.
func (c *Conn) stream(ctx context.Context, w io.Writer, request *heddlev1.ReadOutputRequest) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return c.retry(ctx, func() error {
		stream, err := c.runs().ReadOutput(ctx, request)
		for err == nil {
			var chunk *heddlev1.ReadOutputResponse
			if chunk, err = stream.Recv(); err == nil {
				_, err = w.Write(chunk.GetData())
				request.Offset += int64(len(chunk.GetData()))
			}
		}
		// A lease that went back without starting has said nothing.
		if request.GetFollow() && errors.Is(FromStatus(err), ErrInvalid) {
			return nil
		}
		return lostIfMissing(endOfStream(err))
	})
}

// ReadOutput copies one of an attempt's outputs to w, checked against its
// receipt if it has one yet. With follow it returns when the attempt has ended.
func (c *Conn) ReadOutput(ctx context.Context, w io.Writer, a Attempt, kind heddlev1.OutputKind, follow bool) error {
	if receipt := FindReceipt(a.Attempt, kind); receipt != nil {
		return c.ReadReceipt(ctx, w, a, receipt)
	}
	if FindReceipt(a.Attempt, heddlev1.OutputKind_OUTPUT_KIND_STDOUT) != nil {
		return nil // The runner reported, and had no such output.
	}
	request := a.request(kind)
	request.Follow = follow
	return c.stream(ctx, w, request)
}

// Tail returns the last lines of an attempt's log, in at most size bytes.
func (c *Conn) Tail(ctx context.Context, a Attempt, kind heddlev1.OutputKind, size int) ([]byte, error) {
	// A lost attempt has no receipt, so its log is read from the start.
	request := a.request(kind)
	request.Offset = max(0, FindReceipt(a.Attempt, kind).GetSize()-int64(size))
	tail := &lastBytes{size: size}
	err := c.stream(ctx, tail, request)
	if _, rest, _ := bytes.Cut(tail.data, []byte("\n")); request.GetOffset() > int64(size) && len(rest) > 0 {
		return rest, err
	}
	return tail.data, err
}

type lastBytes struct {
	size int
	data []byte
}

func (l *lastBytes) Write(data []byte) (int, error) {
	l.data = append(l.data, data...)
	l.data = l.data[max(0, len(l.data)-l.size):]
	return len(data), nil
}

// ReadReceipt copies the bytes that a receipt stands for to w. If they turn out
// to be others, it says so after writing them.
func (c *Conn) ReadReceipt(ctx context.Context, w io.Writer, a Attempt, receipt *heddlev1.ArtifactReceipt) error {
	hash, request := sha256.New(), a.request(receipt.GetKind())
	request.Path = receipt.GetPath()
	var err error
	if receipt.GetSize() != 0 {
		err = c.stream(ctx, io.MultiWriter(hash, w), request)
	}
	if got := digest.Digest(hash.Sum(nil)); err == nil && (got.String() != receipt.GetSha256() || request.GetOffset() != receipt.GetSize()) {
		err = fmt.Errorf("damaged: the receipt names %d bytes with the digest %s, but the controller has %d with %s",
			receipt.GetSize(), receipt.GetSha256(), request.GetOffset(), got)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", a.name(receipt), err)
	}
	return nil
}

func (a Attempt) name(receipt *heddlev1.ArtifactReceipt) string {
	return fmt.Sprintf("%s of task %s, attempt %d", receipt.GetName(), a.Task.GetId(), a.GetNumber())
}

// Files returns the receipts of the files that the attempt declared.
func (a Attempt) Files() []*heddlev1.ArtifactReceipt {
	return slices.DeleteFunc(slices.Clone(a.GetReceipts()), func(r *heddlev1.ArtifactReceipt) bool {
		return r.GetKind() != heddlev1.OutputKind_OUTPUT_KIND_FILE
	})
}

// SaveFiles writes an attempt's declared files below dir, with their modes. A
// file whose bytes do not match its receipt is not written.
func (c *Conn) SaveFiles(ctx context.Context, a Attempt, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return Invalid("cannot save artifacts there: %w", err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Invalid("cannot save artifacts there: %w", err)
	}
	defer root.Close()
	for _, receipt := range a.Files() {
		content, w := io.Pipe()
		var reading sync.WaitGroup
		reading.Go(func() { w.CloseWithError(c.ReadReceipt(ctx, w, a, receipt)) })
		err := project.WriteArtifact(root, string(receipt.GetPath()), receipt.GetFileKind(), content)
		content.Close()
		if reading.Wait(); err != nil {
			return err
		}
	}
	return nil
}
