package sandbox

import (
	"context"

	"github.com/heddle-run/heddle/internal/agent/supervise"
)

// unavailable stands for a level that this system does not have.
type unavailable struct{ reason error }

func (u unavailable) try(*Attempt) error { return u.reason }
func (unavailable) end(*Attempt) error   { return nil }
func (unavailable) rest(*Attempt)        {}
func (unavailable) close()               {}

func (u unavailable) run(context.Context, *Attempt, start) (supervise.Result, error) {
	return supervise.Result{}, u.reason
}
