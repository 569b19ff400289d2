// Package meter owns the count of the model calls that pass one launch's relays: what each used,
// and what that cost.
package meter

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/core/price"
	"github.com/heddle-run/heddle/internal/text/usage"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxBody is twice what the providers take. It bounds a question, and one event of an answer.
const maxBody = 64 << 20

// billedPath matches the calls that a provider charges for.
var billedPath = lazy.Regexp(`/(completions|responses|responses/compact|messages|embeddings)/?$|` +
	`/([^/]+):(streamG|g)enerateContent$`)

// Call is one call to a model, before it is made.
type Call struct {
	Model string
	// Priced says that its cost will be known.
	Priced bool
}

// Meter is safe for concurrent use, once its fields are set. All but Behind and Calls must be.
type Meter struct {
	// Next makes the calls.
	Next http.RoundTripper
	// Declared returns the price that the user gave a model, or nil for the catalogue's.
	Declared func(model string) *heddlev1.Price
	// Begin may hold a call back, or refuse it.
	Begin func(context.Context, Call) error
	// Ended is told of each call that was billed, before the agent learns that it has ended.
	// It must not block, or call the Meter.
	Ended func(model string, used *heddlev1.Usage)
	// Alive is called whenever a model says something.
	Alive func()
	// Behind has the model that a gateway has promised for one of its names.
	Behind map[string]string
	Calls  *Calls

	mu   sync.Mutex
	open map[*answer]bool
}

// RoundTrip makes a call, and counts it as its answer is read.
func (m *Meter) RoundTrip(call *http.Request) (*http.Response, error) {
	path := billedPath().FindStringSubmatch(call.URL.Path)
	if path == nil || call.Method != http.MethodPost || call.Body == nil {
		return m.Next.RoundTrip(call)
	}
	body, err := io.ReadAll(io.LimitReader(call.Body, maxBody+1))
	if err = errors.Join(err, call.Body.Close()); err != nil {
		return nil, err
	}
	if len(body) > maxBody {
		return nil, fmt.Errorf("the call is larger than the limit of %d MiB", maxBody>>20)
	}
	a := &answer{meter: m, url: call.URL.String(), question: body, asked: cmp.Or(path[2], modelIn(body))}
	priced := a.price() != nil || price.IsStatedAt(a.url)
	if err := m.Begin(call.Context(), Call{Model: a.asked, Priced: priced}); err != nil {
		return nil, err
	}
	call = call.Clone(call.Context())
	call.Body = io.NopCloser(bytes.NewReader(body))
	a.began = time.Now()
	response, err := m.Next.RoundTrip(call)
	if err != nil || response.StatusCode != http.StatusOK {
		m.Calls.add(a, nil, whyUnanswered(call, response))
		return response, err
	}
	a.ReadCloser = response.Body
	response.Body = a
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.open == nil {
		m.open = map[*answer]bool{}
	}
	m.open[a] = true
	return response, nil
}

func whyUnanswered(call *http.Request, response *http.Response) string {
	switch {
	case response != nil:
		return strconv.Itoa(response.StatusCode)
	case call.Context().Err() != nil:
		return "cancelled"
	}
	return "unreachable"
}

// Flush counts the calls that are still open as they stand. It is for when the agent is gone.
func (m *Meter) Flush() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for a := range m.open {
		a.settle()
	}
}

// answer is the body of one call's response. The Meter's lock guards its reading.
type answer struct {
	io.ReadCloser
	meter      *Meter
	url, asked string
	question   []byte
	reading    reading
	began      time.Time
	// whole says that its body was read to the end.
	whole bool
}

func (a *answer) Read(p []byte) (int, error) {
	n, err := a.ReadCloser.Read(p)
	a.meter.mu.Lock()
	defer a.meter.mu.Unlock()
	if !a.meter.open[a] {
		return n, err
	}
	before := a.reading.events
	a.reading.write(p[:n])
	if a.reading.events > before {
		a.meter.Alive()
	}
	// An agent may make its next call on seeing the last event, so that cannot wait for the end.
	if err != nil || a.reading.ended {
		a.whole = errors.Is(err, io.EOF)
		a.settle()
	}
	return n, err
}

func (a *answer) Close() error {
	a.meter.mu.Lock()
	a.settle()
	a.meter.mu.Unlock()
	return a.ReadCloser.Close()
}

func (a *answer) settle() {
	if !a.meter.open[a] {
		return
	}
	delete(a.meter.open, a)
	a.reading.flush()
	used := a.reading.usage(a.question)
	if used == nil {
		a.meter.Calls.add(a, nil, a.failure())
		return
	}
	p := a.price()
	used.CostUsd = price.CostWithLongCache(p, used, a.reading.tokens.longWrites())
	// A gateway says zero when the bill goes to the user's own account elsewhere.
	if stated := a.reading.tokens.cost(); stated != nil && (*stated > 0 || p == nil) {
		used.CostUsd = stated
	}
	a.meter.Calls.add(a, usage.Sum(used, nil), a.failure())
	a.meter.Ended(cmp.Or(a.reading.model, a.asked), usage.Sum(used, nil))
}

// failure is empty for an answer that came to its end.
func (a *answer) failure() string {
	switch {
	case a.reading.failed:
		return "provider_error"
	case !a.whole && !a.reading.ended:
		return "cut_off"
	}
	return ""
}

// price goes by the model that answered, since a gateway's names say little.
func (a *answer) price() *heddlev1.Price {
	listed := func(name string) *heddlev1.Price { return price.Find(a.url, cmp.Or(a.meter.Behind[name], name)).Price }
	return cmp.Or(a.meter.Declared(a.asked), listed(a.reading.model), listed(a.asked))
}
