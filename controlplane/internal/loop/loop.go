// Package loop is the ledger's one owner. It decides, commits, and only then
// replies and sends.
package loop

import (
	"errors"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
)

// maxQueued has room for a request from every runner of a large fleet.
const maxQueued = 4096

// ErrStopped means that the loop ended before a command's Change was known to
// be committed. The command is safe to repeat against the next controller.
var ErrStopped = errors.New("the controller is stopping")

// Command runs on the loop's goroutine, so it must be quick, and must keep
// nothing of the ledger's.
type Command func(l *ledger.Ledger, now time.Time)

// Commit returns nil once a Change is durable. Given nil, it only makes sure that
// the ledger is still the one in charge.
type Commit func(*record.Change) error

type request struct {
	command   Command
	committed func()
}

// Loop runs commands against a ledger, one at a time.
type Loop struct {
	requests chan request
	stopped  chan struct{}
}

// New returns a loop that queues commands until Run is called.
func New() *Loop {
	return &Loop{requests: make(chan request, maxQueued), stopped: make(chan struct{})}
}

// Enqueue queues a command. Once its Change is durable, committed is called on
// the loop's goroutine, and must not block. Commands run in the order that they were queued.
func (p *Loop) Enqueue(command Command, committed func()) {
	select {
	case p.requests <- request{command: command, committed: committed}:
	case <-p.stopped:
	}
}

// Do runs a command, and returns once its Change is durable.
func (p *Loop) Do(command Command) error { return p.await(command, func() {}) }

// Inspect runs a query just after a commit, when the ledger and the store agree.
func (p *Loop) Inspect(query func(*ledger.Ledger)) error {
	var owned *ledger.Ledger
	return p.await(func(l *ledger.Ledger, _ time.Time) { owned = l }, func() { query(owned) })
}

// Sync returns once all that was decided before is committed and published, and
// the ledger is known to be still in charge.
func (p *Loop) Sync() error { return p.Do(func(*ledger.Ledger, time.Time) {}) }

func (p *Loop) await(command Command, then func()) error {
	committed := make(chan struct{})
	p.Enqueue(command, func() {
		then()
		close(committed)
	})
	select {
	case <-committed:
		return nil
	case <-p.stopped:
		return ErrStopped
	}
}

// Decide runs a command that may refuse, and returns its answer once that is durable.
func Decide[T any](p *Loop, command func(l *ledger.Ledger, now time.Time) (T, error)) (answer T, err error) {
	if stopped := p.Do(func(l *ledger.Ledger, now time.Time) { answer, err = command(l, now) }); stopped != nil {
		return answer, stopped
	}
	return answer, err
}
