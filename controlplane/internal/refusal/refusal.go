// Package refusal owns the ways in which the controller says no. Every refusal
// is made here, and becomes a gRPC status in one place, the handlers' toStatus.
package refusal

import (
	"errors"
	"fmt"
)

// The kinds of refusal. Each refusal matches one, with errors.Is.
var (
	// ErrInvalid means that the request is wrong in any state.
	ErrInvalid = errors.New("invalid")
	// ErrState means that the request makes no sense in the present state.
	ErrState    = errors.New("refused")
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("exists already")
	ErrDenied   = errors.New("denied")
	ErrBadToken = errors.New("bad token")
	// ErrConflict means that a write was based on a version that is no longer current.
	ErrConflict = errors.New("conflict")
	// ErrLost means that the controller no longer has something that its records name.
	ErrLost = errors.New("lost")
)

type refusal struct {
	kind  error
	cause error
}

func (r refusal) Error() string   { return r.cause.Error() }
func (r refusal) Unwrap() []error { return []error{r.kind, r.cause} }

// New returns a refusal of a kind. Its text says what happened, and to what. A next
// step that each front end should word in its own way comes from an errcode around it.
func New(kind error, format string, args ...any) error {
	return refusal{kind: kind, cause: fmt.Errorf(format, args...)}
}

// Is reports whether err is a refusal of any kind, and no fault that may pass.
func Is(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused
}

// Invalid is New for the most common kind.
func Invalid(format string, args ...any) error { return New(ErrInvalid, format, args...) }
