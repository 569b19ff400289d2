package api

import (
	"context"
	"errors"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/controlplane/internal/logs"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/refusal"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/wire/link"
)

// toStatus gives an error the code that tells a caller what to do about it.
func toStatus(logger hclog.Logger, err error) error {
	if _, isStatus := status.FromError(err); isStatus {
		return err
	}
	code := codes.Internal
	switch {
	case errors.Is(err, refusal.ErrNotFound), errors.Is(err, store.ErrNotFound), errors.Is(err, blob.ErrNotFound):
		code = codes.NotFound
	case errors.Is(err, refusal.ErrDenied):
		code = codes.PermissionDenied
	case errors.Is(err, refusal.ErrBadToken):
		code = codes.Unauthenticated
	case errors.Is(err, refusal.ErrState):
		code = codes.FailedPrecondition
	case errors.Is(err, refusal.ErrConflict):
		code = codes.Aborted
	case errors.Is(err, loop.ErrStopped), errors.Is(err, blob.ErrUnavailable):
		code = codes.Unavailable
	case errors.Is(err, context.Canceled):
		code = codes.Canceled
	case errors.Is(err, context.DeadlineExceeded):
		code = codes.DeadlineExceeded
	case errors.Is(err, refusal.ErrExists):
		code = codes.AlreadyExists
	case errors.Is(err, refusal.ErrInvalid), errors.Is(err, blob.ErrTooLarge), errors.Is(err, logs.ErrTooLong):
		code = codes.InvalidArgument
	case errors.Is(err, refusal.ErrLost), errors.Is(err, store.ErrDamaged), errors.Is(err, blob.ErrDamaged):
		code = codes.DataLoss
	case disk.IsFull(err):
		code = codes.ResourceExhausted
	}
	if code == codes.Internal || code == codes.DataLoss || code == codes.ResourceExhausted {
		logger.Error("a call failed", "error", err)
	}
	return link.ToStatus(code, err)
}
