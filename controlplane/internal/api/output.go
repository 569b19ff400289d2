package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// LiveLogs keeps the logs of attempts that have no result. logs.Dir says what each call does.
type LiveLogs interface {
	Announce(attempt string) (done func() error)
	Append(ctx context.Context, attempt string, kind heddlev1.OutputKind, offset int64, data []byte) (size int64, err error)
	Pause(size int) time.Duration
	Open(ctx context.Context, attempt string, kind heddlev1.OutputKind) (*os.File, error)
	// Remove is called on the loop's goroutine, and must not wait for the network.
	Remove(attempt string) error
	List(context.Context) (map[string]int64, error)
	Erase(ctx context.Context, attempt string) error
}

// ReadOutput implements RunService.
func (a *API) ReadOutput(req *heddlev1.ReadOutputRequest, wire heddlev1.RunService_ReadOutputServer) error {
	if req.GetOffset() < 0 {
		return refusal.Invalid("the offset is negative")
	}
	run, task, err := a.task(req.GetRun(), req.GetTask())
	if err != nil {
		return err
	}
	find := func(r store.Reader) (*record.Attempt, error) {
		return findAttempt(r, run.GetNumber(), task, req.GetAttempt())
	}
	attempt, err := read(a, find)
	if errors.Is(err, store.ErrNotFound) {
		return refusal.New(refusal.ErrNotFound, "task %s has no attempt %d; `heddle status %s` lists its attempts", req.GetTask(), req.GetAttempt(), req.GetRun())
	}
	if err != nil {
		return err
	}
	id := attempt.GetStatus().GetId()
	out := &outputWriter{wire: wire, offset: req.GetOffset()}
	if attempt.GetStatus().GetFinishedAt() != nil {
		return a.copyFinal(out, attempt, req)
	}
	changed, unsubscribe := a.outputs.Subscribe(id)
	defer unsubscribe()

	for {
		// The live log comes first. If the attempt ends and the log is removed
		// in between, the record that is read next has the rest.
		if err := a.copyLiveLog(out, id, req.GetKind()); err != nil {
			return err
		}
		attempt, err := read(a, find)
		switch {
		case errors.Is(err, store.ErrNotFound) || err == nil && attempt.GetStatus().GetId() != id:
			return nil // The lease went back without starting.
		case err != nil:
			return err
		case attempt.GetStatus().GetFinishedAt() != nil:
			return a.copyFinal(out, attempt, req)
		case !req.GetFollow():
			return nil
		}
		select {
		case <-changed:
		case <-wire.Context().Done():
			return wire.Context().Err()
		}
	}
}

// findAttempt returns an attempt that is running or has ended.
func findAttempt(r store.Reader, run uint64, task int, number uint32) (*record.Attempt, error) {
	rec, err := r.Task(run, task)
	if err != nil {
		return nil, err
	}
	if running := rec.GetLease().GetAttempt(); running != nil && running.GetNumber() == number {
		return &record.Attempt{Status: running}, nil
	}
	if kept := rec.GetKept(); kept != nil {
		run, task = kept.GetRun(), int(kept.GetTask())
	}
	return r.Attempt(run, task, number)
}

func (a *API) copyLiveLog(out *outputWriter, attempt string, kind heddlev1.OutputKind) error {
	file, err := a.Logs.Open(out.wire.Context(), attempt, kind)
	if file == nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(out.offset, io.SeekStart); err != nil {
		return err
	}
	_, err = io.Copy(out, file)
	return err
}

func (a *API) copyFinal(out *outputWriter, attempt *record.Attempt, req *heddlev1.ReadOutputRequest) error {
	receipt := findReceipt(attempt, req.GetKind(), req.GetPath())
	if receipt == nil && !gc.NeedsLiveLogs(attempt) {
		return nil
	}
	if receipt == nil {
		// A lost attempt has only what was appended while it ran.
		return a.copyLiveLog(out, attempt.GetStatus().GetId(), req.GetKind())
	}
	content, err := a.openReceipt(attempt, receipt, out.offset)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(out, content)
	return err
}

func findReceipt(attempt *record.Attempt, kind heddlev1.OutputKind, path []byte) *heddlev1.ArtifactReceipt {
	for _, receipt := range attempt.GetStatus().GetReceipts() {
		if receipt.GetKind() == kind && bytes.Equal(receipt.GetPath(), path) {
			return receipt
		}
	}
	return nil
}

// openReceipt returns a receipt's bytes from an offset on.
func (a *API) openReceipt(attempt *record.Attempt, receipt *heddlev1.ArtifactReceipt, offset int64) (io.ReadCloser, error) {
	if inline, ok := attempt.GetInline()[int32(receipt.GetKind())]; ok {
		return io.NopCloser(bytes.NewReader(inline[min(offset, int64(len(inline))):])), nil
	}
	d, err := digest.Parse(receipt.GetSha256())
	if err != nil {
		return nil, err
	}
	content, err := a.blobs.Open(d)
	if err != nil {
		return nil, err
	}
	// Reading past the start, rather than seeking, keeps the digest checked.
	if _, err := io.CopyN(io.Discard, content, min(offset, receipt.GetSize())); err != nil {
		return nil, errors.Join(err, content.Close())
	}
	return content, nil
}

// outputWriter sends what it is given, and counts it.
type outputWriter struct {
	wire   heddlev1.RunService_ReadOutputServer
	offset int64
}

func (w *outputWriter) Write(data []byte) (int, error) {
	if err := w.wire.Send(&heddlev1.ReadOutputResponse{Data: bytes.Clone(data)}); err != nil {
		return 0, err
	}
	w.offset += int64(len(data))
	return len(data), nil
}
