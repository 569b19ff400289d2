package builtin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/heddle-run/heddle/internal/agent/chat"
)

const (
	// MaxWait is how long one step waits in all for a server that sends Retry-After.
	MaxWait = time.Minute
	// maxWaits bounds the requests to a server that keeps asking for a short wait.
	maxWaits = 10
	// Other failures get maxRetries within retryPeriod: another producer is the better remedy.
	maxRetries  = 3
	retryPeriod = 5 * time.Second
	firstRetry  = 250 * time.Millisecond

	maxOverflows = 8
	// aliveEvery is the pace of the signs of life during a long reply.
	aliveEvery = 20 * time.Second

	contextAdvice = "split the task, or choose a model with a longer context"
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

// patience decides whether one step's failed request is made again.
type patience struct {
	waits, retries int
	waited         time.Duration
	firstFailure   time.Time
}

func (p *patience) next(e *chat.Error, now time.Time) (wait time.Duration, again bool) {
	midStream := e.Status < http.StatusMultipleChoices
	passing := e.Status >= http.StatusInternalServerError || e.Status == http.StatusTooManyRequests ||
		e.Status == http.StatusRequestTimeout
	if e.Fault != chat.Disconnected && (e.Fault != chat.Refused || !passing && !midStream) {
		return 0, false
	}
	if e.RetryAfter > 0 {
		p.waits++
		p.waited += e.RetryAfter
		return e.RetryAfter, p.waits <= maxWaits && p.waited <= MaxWait
	}
	if p.retries == 0 {
		p.firstFailure = now
	}
	wait = firstRetry << p.retries
	p.retries++
	return wait, p.retries <= maxRetries && now.Add(wait).Sub(p.firstFailure) <= retryPeriod
}

// complete gets the model's next turn.
func (a *Agent) complete(ctx context.Context, reply *Reply) (chat.Completion, error) {
	if freed := a.history.fit(); freed > 0 {
		a.emit(Event{Type: Notice, Text: fmt.Sprintf("removed %d bytes of earlier steps to save context", freed)})
	}
	if err := a.history.check(); err != nil {
		return chat.Completion{}, err
	}
	lastSign := a.clock.Now()
	progress := func() {
		if now := a.clock.Now(); now.Sub(lastSign) >= aliveEvery {
			lastSign = now
			a.emit(Event{Type: Alive})
		}
	}
	var p patience
	for overflows := 0; ; {
		turn, err := a.client.Complete(ctx, a.history.messages(), a.offer, progress)
		if ctx.Err() != nil {
			a.awaited = &chat.Error{Fault: chat.Silent, Message: "its reply had not come when the attempt was stopped"}
		}
		a.account(turn, reply)
		failure, ok := errors.AsType[*chat.Error](err)
		if !ok {
			return turn, err
		}
		if failure.Fault == chat.Overflow {
			if overflows++; overflows > maxOverflows || !a.history.overflowed(failure.ContextTokens) {
				return turn, fmt.Errorf("the task does not fit the model's context (%s); %s",
					failure.Message, contextAdvice)
			}
			a.emit(Event{Type: Notice, Text: "the model's context is full; asking again with less of the earlier steps"})
			continue
		}
		wait, again := p.next(failure, a.clock.Now())
		if !again {
			return turn, err
		}
		a.emit(Event{Type: Notice, Text: fmt.Sprintf("%v; trying again in %s", failure, wait.Round(time.Millisecond))})
		select {
		case <-a.clock.After(wait):
		case <-ctx.Done():
			a.awaited = failure
			return turn, ctx.Err()
		}
	}
}
