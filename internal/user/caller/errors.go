package caller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The kinds of error that a caller treats differently. They add nothing to the
// Text of an error that matches them.
var (
	ErrInvalid     = errors.New("bad input")
	ErrUnreachable = errors.New("the controller is unreachable")
	ErrDenied      = errors.New("access denied")
)

type kindError struct{ kind, cause error }

func (e *kindError) Error() string        { return e.cause.Error() }
func (e *kindError) Unwrap() error        { return e.cause }
func (e *kindError) Is(target error) bool { return target == e.kind }

// Invalid returns an error that matches ErrInvalid.
func Invalid(format string, args ...any) error {
	return &kindError{ErrInvalid, fmt.Errorf(format, args...)}
}

// Unreachable returns an error that matches ErrUnreachable.
func Unreachable(format string, args ...any) error {
	return &kindError{ErrUnreachable, fmt.Errorf(format, args...)}
}

// FromStatus turns an error that holds a gRPC status into one of a kind, with
// the controller's own words. Any other error is returned as it is.
func FromStatus(err error) error {
	var carrier interface{ GRPCStatus() *status.Status }
	if !errors.As(err, &carrier) {
		return err
	}
	s := carrier.GRPCStatus()
	plain := errors.New(strings.Replace(err.Error(), s.String(), s.Message(), 1))
	switch s.Code() {
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition, codes.Aborted:
		return &kindError{ErrInvalid, plain}
	case codes.Unavailable, codes.DeadlineExceeded:
		return &kindError{ErrUnreachable, plain}
	case codes.Unauthenticated, codes.PermissionDenied:
		return &kindError{ErrDenied, plain}
	case codes.Canceled:
		return &kindError{context.Canceled, plain}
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
	return err != nil && (ctx.Err() != nil || errors.Is(FromStatus(err), ErrUnreachable) || errors.Is(FromStatus(err), ErrDenied))
}

// EndOfStream is nil for the error with which a stream ends well.
func EndOfStream(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
