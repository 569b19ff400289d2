// Package abandon lets a caller stop waiting for work that knows no context, such as a read of
// stdin or the compilation of a large plan.
package abandon

import "context"

// IfEnded returns what work returns, or the error of ctx as soon as that ends. The work then goes
// on unseen. Work that ends its goroutine counts as cancelled.
func IfEnded[T any](ctx context.Context, work func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		err := context.Canceled
		defer func() { done <- err }()
		value, err = work()
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
