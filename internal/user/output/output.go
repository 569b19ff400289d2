// Package output owns reading what an attempt put out: its logs, its answer and its
// declared files, each checked against its receipt.
package output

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
	"strings"
	"sync"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/runs"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Logs are the outputs that a person reads, in the order in which they begin.
var Logs = []heddlev1.OutputKind{
	heddlev1.OutputKind_OUTPUT_KIND_SETUP, heddlev1.OutputKind_OUTPUT_KIND_SERVICES,
	heddlev1.OutputKind_OUTPUT_KIND_STDOUT, heddlev1.OutputKind_OUTPUT_KIND_STDERR,
	heddlev1.OutputKind_OUTPUT_KIND_VERIFY,
}

// Attempt is an attempt, and the run and task under which it is listed.
type Attempt struct {
	*heddlev1.Attempt
	Run  string
	Task *heddlev1.Task
}

// Find returns a task's attempt by its number, or the latest for zero.
func Find(ctx context.Context, conn *caller.Conn, runID, taskID string, number uint32) (Attempt, error) {
	task, err := runs.Task(ctx, conn, runID, taskID)
	if err != nil {
		return Attempt{}, err
	}
	attempt, err := runs.FindAttempt(task, number)
	return Attempt{Attempt: attempt, Run: runID, Task: task}, err
}

// Origin is the run in which the attempt was made.
func (a Attempt) Origin() string { return cmp.Or(a.Task.GetKeptFrom(), a.Run) }

// reported says that its runner's result has come, so that each of its outputs has a receipt.
func (a Attempt) reported() bool {
	return runs.FindReceipt(a.Attempt, heddlev1.OutputKind_OUTPUT_KIND_STDOUT) != nil
}

func (a Attempt) request(kind heddlev1.OutputKind) *heddlev1.ReadOutputRequest {
	return &heddlev1.ReadOutputRequest{Run: a.Run, Task: a.Task.GetId(), Attempt: a.GetNumber(), Kind: kind}
}

// stream copies an output from the request's offset, and resumes where a
// restart cut it off.
func stream(ctx context.Context, conn *caller.Conn, w io.Writer, request *heddlev1.ReadOutputRequest) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return conn.Repeat(ctx, func() error {
		stream, err := conn.RunService().ReadOutput(ctx, request)
		for err == nil {
			var chunk *heddlev1.ReadOutputResponse
			if chunk, err = stream.Recv(); err == nil {
				_, err = w.Write(chunk.GetData())
				request.Offset += int64(len(chunk.GetData()))
			}
		}
		// A lease that went back without starting has said nothing.
		if request.GetFollow() && errors.Is(caller.FromStatus(err), caller.ErrInvalid) {
			return nil
		}
		return caller.LostIfMissing(caller.EndOfStream(err))
	})
}

// Read copies one of an attempt's outputs to w, checked against its
// receipt if it has one yet. With follow it returns when the attempt has ended.
func Read(ctx context.Context, conn *caller.Conn, w io.Writer, a Attempt, kind heddlev1.OutputKind, follow bool) error {
	if receipt := runs.FindReceipt(a.Attempt, kind); receipt != nil {
		return ReadReceipt(ctx, conn, w, a, receipt)
	}
	if a.reported() {
		return nil // It had no such output.
	}
	request := a.request(kind)
	request.Follow = follow
	return stream(ctx, conn, w, request)
}

// Tail returns the last lines of an attempt's log, in at most size bytes.
func Tail(ctx context.Context, conn *caller.Conn, a Attempt, kind heddlev1.OutputKind, size int) ([]byte, error) {
	// A lost attempt has no receipt, so its log is read from the start.
	request := a.request(kind)
	request.Offset = max(0, runs.FindReceipt(a.Attempt, kind).GetSize()-int64(size))
	tail := &lastBytes{size: size}
	err := stream(ctx, conn, tail, request)
	if _, rest, _ := bytes.Cut(tail.data, []byte("\n")); request.GetOffset() > int64(size) && len(rest) > 0 {
		return rest, err
	}
	return tail.data, err
}

// ReadableTail is Tail with an agent's events as steps.
func ReadableTail(ctx context.Context, conn *caller.Conn, a Attempt, kind heddlev1.OutputKind, size int) (string, error) {
	tail, err := Tail(ctx, conn, a, kind, size)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	steps := adapter.RenderLog(a.Task, kind, &text)
	_, err = steps.Write(tail)
	err = cmp.Or(err, steps.Close())
	return text.String(), err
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
func ReadReceipt(ctx context.Context, conn *caller.Conn, w io.Writer, a Attempt, receipt *heddlev1.ArtifactReceipt) error {
	hash := sha256.New()
	request := a.request(receipt.GetKind())
	request.Path = receipt.GetPath()
	var err error
	if receipt.GetSize() != 0 {
		err = stream(ctx, conn, io.MultiWriter(hash, w), request)
	}
	got := digest.Digest(hash.Sum(nil))
	if err == nil && (got.String() != receipt.GetSha256() || request.GetOffset() != receipt.GetSize()) {
		err = fmt.Errorf("damaged: the receipt names %d bytes with the digest %s, but the controller has %d with %s",
			receipt.GetSize(), receipt.GetSha256(), request.GetOffset(), got)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", a.Describe(receipt), err)
	}
	return nil
}

// Describe names one of the attempt's outputs in a message.
func (a Attempt) Describe(receipt *heddlev1.ArtifactReceipt) string {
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
func SaveFiles(ctx context.Context, conn *caller.Conn, a Attempt, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return caller.Invalid("cannot save artifacts there: %w", err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return caller.Invalid("cannot save artifacts there: %w", err)
	}
	defer root.Close()
	for _, receipt := range a.Files() {
		content, w := io.Pipe()
		var reading sync.WaitGroup
		reading.Go(func() { w.CloseWithError(ReadReceipt(ctx, conn, w, a, receipt)) })
		file := manifest.File{Kind: receipt.GetFileKind()}
		entry := manifest.Entry{Path: string(receipt.GetPath()), After: file, Private: receipt.GetPrivate()}
		err := project.WriteArtifact(root, entry, content)
		content.Close()
		reading.Wait()
		if err != nil {
			return err
		}
	}
	return nil
}
