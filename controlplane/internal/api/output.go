package api

import (
	"bytes"
	"errors"
	"io"

	"github.com/heddle-run/heddle/controlplane/internal/content"
	"github.com/heddle-run/heddle/controlplane/internal/gc"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/text/errcode"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ReadOutput implements RunService.
func (s *runService) ReadOutput(req *heddlev1.ReadOutputRequest, wire heddlev1.RunService_ReadOutputServer) error {
	if req.GetOffset() < 0 {
		return refusal.Invalid("the offset is negative")
	}
	run, task, err := s.runs.Task(req.GetRun(), req.GetTask())
	if err != nil {
		return err
	}
	find := func(r store.Reader) (*record.Attempt, error) {
		return findAttempt(r, run.GetNumber(), task, req.GetAttempt())
	}
	attempt, err := store.Read(s.store, find)
	if errors.Is(err, store.ErrNotFound) {
		return errcode.AttemptNotFound.Wrap(
			refusal.New(refusal.ErrNotFound, "task %s has no attempt %d", req.GetTask(), req.GetAttempt()),
			req.GetRun())
	}
	if err != nil {
		return err
	}
	id := attempt.GetStatus().GetId()
	out := &outputWriter{wire: wire, offset: req.GetOffset()}
	if attempt.GetStatus().GetFinishedAt() != nil {
		return s.copyFinal(out, attempt, req)
	}
	changed, unsubscribe := s.outputs.Subscribe(id)
	defer unsubscribe()

	for {
		// The live log comes first. If the attempt ends and the log is removed
		// in between, the record that is read next has the rest.
		if err := s.copyLiveLog(out, id, req.GetKind()); err != nil {
			return err
		}
		attempt, err := store.Read(s.store, find)
		switch {
		case errors.Is(err, store.ErrNotFound) || err == nil && attempt.GetStatus().GetId() != id:
			return nil // The lease went back without starting.
		case err != nil:
			return err
		case attempt.GetStatus().GetFinishedAt() != nil:
			return s.copyFinal(out, attempt, req)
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

func (s *runService) copyLiveLog(out *outputWriter, attempt string, kind heddlev1.OutputKind) error {
	file, err := s.logs.Open(out.wire.Context(), attempt, kind)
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

func (s *runService) copyFinal(out *outputWriter, attempt *record.Attempt, req *heddlev1.ReadOutputRequest) error {
	receipt := content.FindReceipt(attempt, req.GetKind(), req.GetPath())
	if receipt == nil && !gc.NeedsLiveLogs(attempt) {
		return nil
	}
	if receipt == nil {
		// A lost attempt has only what was appended while it ran.
		return s.copyLiveLog(out, attempt.GetStatus().GetId(), req.GetKind())
	}
	reader, err := content.OpenReceipt(s.blobs, attempt, receipt, out.offset)
	if err != nil {
		return err
	}
	defer reader.Close()
	_, err = io.Copy(out, reader)
	return err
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
