package caller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/wire/link"
)

// The kinds of error that a caller treats differently. They add nothing to the
// text of an error that matches them.
var (
	// ErrInvalid is a request that cannot be met as it stands. ErrNotFound and
	// ErrConflict narrow it down, where the request itself is well formed.
	ErrInvalid     = errors.New("bad input")
	ErrNotFound    = errors.New("not found")
	ErrConflict    = errors.New("conflict with the present state")
	ErrUnreachable = errors.New("the controller is unreachable")
	ErrDenied      = errors.New("access denied")
)

type kindError struct {
	cause error
	kinds []error
}

func (e *kindError) Error() string        { return e.cause.Error() }
func (e *kindError) Unwrap() error        { return e.cause }
func (e *kindError) Is(target error) bool { return slices.Contains(e.kinds, target) }

// Mark returns an error that reads as cause does, and also matches the kinds.
func Mark(cause error, kinds ...error) error { return &kindError{cause: cause, kinds: kinds} }

// Invalid returns an error that matches ErrInvalid.
func Invalid(format string, args ...any) error { return Mark(fmt.Errorf(format, args...), ErrInvalid) }

// NotFound returns an error that matches ErrNotFound and ErrInvalid.
func NotFound(format string, args ...any) error {
	return Mark(fmt.Errorf(format, args...), ErrNotFound, ErrInvalid)
}

// Conflict returns an error that matches ErrConflict and ErrInvalid.
func Conflict(format string, args ...any) error {
	return Mark(fmt.Errorf(format, args...), ErrConflict, ErrInvalid)
}

// Unreachable returns an error that matches ErrUnreachable.
func Unreachable(format string, args ...any) error {
	return Mark(fmt.Errorf(format, args...), ErrUnreachable)
}

// FromStatus turns an error that holds a gRPC status into one of a kind, with
// the controller's own words and code. Any other error is returned as it is.
func FromStatus(err error) error {
	var carrier interface{ GRPCStatus() *status.Status }
	if !errors.As(err, &carrier) {
		return err
	}
	s := carrier.GRPCStatus()
	remote := link.FromStatus(s)
	// What has been put around the status stays, and gRPC's own framing goes.
	plain := errors.New(strings.Replace(err.Error(), s.String(), remote.Error(), 1))
	if coded, ok := errors.AsType[*errcode.Error](remote); ok {
		plain = &errcode.Error{Code: coded.Code, Facts: coded.Facts, Cause: plain}
	}
	switch s.Code() {
	case codes.InvalidArgument:
		return Mark(plain, ErrInvalid)
	case codes.NotFound:
		return Mark(plain, ErrNotFound, ErrInvalid)
	case codes.AlreadyExists, codes.FailedPrecondition, codes.Aborted:
		return Mark(plain, ErrConflict, ErrInvalid)
	case codes.Unavailable, codes.DeadlineExceeded:
		return Mark(plain, ErrUnreachable)
	case codes.Unauthenticated, codes.PermissionDenied:
		return Mark(plain, ErrDenied)
	case codes.Canceled:
		return Mark(plain, context.Canceled)
	}
	return plain
}

// LostIfMissing is for reading what a record names: that it is not found is
// the controller's loss, and no fault of the input.
func LostIfMissing(err error) error {
	if status.Code(err) == codes.NotFound {
		return fmt.Errorf("the controller no longer has these bytes: %s", FromStatus(err).Error())
	}
	return err
}

// CannotLook reports whether an error says nothing about what was to be read.
func CannotLook(ctx context.Context, err error) bool {
	return err != nil &&
		(ctx.Err() != nil || errors.Is(FromStatus(err), ErrUnreachable) || errors.Is(FromStatus(err), ErrDenied))
}

// EndOfStream is nil for the error with which a stream ends well.
func EndOfStream(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
