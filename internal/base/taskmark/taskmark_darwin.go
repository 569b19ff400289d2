package taskmark

import "net"

// Apply does nothing here.
func Apply() error { return nil }

// Shield does nothing here.
func Shield() {}

// Guard admits everybody here.
type Guard struct{}

// NewGuard returns a Guard.
func NewGuard() (Guard, error) { return Guard{}, nil }

// Check returns nil.
func (Guard) Check(*net.UnixConn) error { return nil }
