//go:build !linux

package network

import (
	"context"
	"errors"
)

var errNotLinux = errors.New("only Linux has network namespaces")

// Gateway exists only on Linux.
type Gateway struct{}

func Configure() error                              { return errNotLinux }
func Open(Namespace) (*Gateway, error)              { return nil, errNotLinux }
func (*Gateway) Allow(context.Context, Rules) error { return errNotLinux }
func (*Gateway) Listening(int) bool                 { return false }
func (*Gateway) Use() Use                           { return Use{} }
func (*Gateway) Reset()                             {}
func (*Gateway) Close()                             {}
