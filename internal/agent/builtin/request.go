package builtin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heddle-run/heddle/internal/agent/chat"
)

const (
	maxOverflows = 8
	// aliveEvery is the pace of the signs of life during a long reply.
	aliveEvery = 20 * time.Second
	// waitingEvery is their pace during a wait, which even a short idle_timeout must not end.
	waitingEvery = time.Second
)

var (
	errCutOff = errors.New(
		"the answer was cut off at the model's output limit; ask for less, or raise the limit on the server")
	errFiltered = errors.New("the provider's content filter stopped the reply; reword the task, or choose another model")
	errEmpty    = errors.New("it gave an empty answer")
)

type clock interface {
	Now() time.Time
	After(time.Duration) <-chan time.Time
}

type systemClock struct{}

func (systemClock) Now() time.Time                         { return time.Now() }
func (systemClock) After(d time.Duration) <-chan time.Time { return time.After(d) }

// complete gets the model's next turn.
func (a *Agent) complete(ctx context.Context, reply *Reply) (chat.Completion, error) {
	if freed := a.history.fit(); freed > 0 {
		a.emit(Event{Type: Notice, Text: fmt.Sprintf("removed %d bytes of earlier steps to save context", freed)})
	}
	if err := a.history.check(); err != nil {
		return chat.Completion{}, fmt.Errorf("%w; %s", err, a.config.contextAdvice())
	}
	lastSign := a.clock.Now()
	progress := func() {
		if now := a.clock.Now(); now.Sub(lastSign) >= aliveEvery {
			lastSign = now
			a.emit(Event{Type: Alive})
		}
	}
	p := patience{paid: a.paid, jitter: a.jitter}
	for overflows := 0; ; {
		turn, err := a.client.Complete(ctx, a.history.messages(), a.offer, progress)
		if ctx.Err() != nil {
			a.awaited = &chat.Error{Fault: chat.Silent, Message: "its reply had not come when the attempt was stopped"}
		}
		a.account(turn, reply)
		if err == nil {
			a.paid = true
			return turn, a.checkReading(turn)
		}
		failure, ok := errors.AsType[*chat.Error](err)
		if !ok {
			return turn, err
		}
		if failure.Fault == chat.Overflow {
			overflows++
			if overflows > maxOverflows || !a.history.overflowed(failure.ContextTokens) {
				return turn, fmt.Errorf("the task does not fit the model's context (%s); %s",
					failure.Message, a.config.contextAdvice())
			}
			a.emit(Event{Type: Notice, Text: "the model's context is full; asking again with less of the earlier steps"})
			continue
		}
		wait, again := p.next(failure, a.clock.Now())
		if !again {
			return turn, err
		}
		a.emit(Event{Type: Notice, Text: fmt.Sprintf("%v; trying again in %s", failure, wait.Round(time.Millisecond))})
		if err := a.wait(ctx, wait); err != nil {
			a.awaited = failure
			return turn, err
		}
	}
}

// wait gives signs of life meanwhile, since an agent that waits for its turn is not idle.
func (a *Agent) wait(ctx context.Context, left time.Duration) error {
	for ; left > 0; left -= waitingEvery {
		select {
		case <-a.clock.After(min(left, waitingEvery)):
			a.emit(Event{Type: Alive})
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
