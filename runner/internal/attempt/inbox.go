package attempt

import (
	"context"
	"sync"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// errMessage stops a launch, so that the next one can be given a message.
var errMessage error = fault.New(fault.Agent, "stopped for a message")

// Inbox has what people have said to an attempt's agent. Any goroutine may use it.
type Inbox struct {
	// report must not block.
	report func(heard uint32)

	mu       sync.Mutex
	messages []*heddlev1.Message
	// taken is the number of the last one that a launch has, and stop ends that launch.
	taken uint32
	stop  context.CancelCauseFunc
}

// NewInbox starts with the messages of a lease. report is told each time that the agent is given more.
func NewInbox(messages []*heddlev1.Message, report func(heard uint32)) *Inbox {
	return &Inbox{messages: messages, report: report}
}

func latest(messages []*heddlev1.Message) uint32 {
	if len(messages) == 0 {
		return 0
	}
	return messages[len(messages)-1].GetNumber()
}

// Put takes all the messages that there are by now. If one is new, it stops the agent.
func (in *Inbox) Put(messages []*heddlev1.Message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if latest(messages) <= latest(in.messages) {
		return
	}
	in.messages = messages
	if in.stop != nil {
		in.stop(errMessage)
	}
}

// take returns the messages for a launch, which stop ends once there is another.
func (in *Inbox) take(stop context.CancelCauseFunc) []*heddlev1.Message {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.taken = latest(in.messages)
	in.stop = stop
	return in.messages
}

// hasNews reports whether a message has come since the last take.
func (in *Inbox) hasNews() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return latest(in.messages) > in.taken
}
