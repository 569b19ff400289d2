package producers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/host"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

const (
	probePatience = 5 * time.Second
	// Nothing announces that a key was saved or that a server has started, so what
	// is missing is looked for again: a key at every round, an endpoint less and less often.
	checkInterval    = time.Second
	maxProbeInterval = 30 * time.Second
)

// probe is what is known of one endpoint.
type probe struct {
	err   error
	pause time.Duration
	next  time.Time
}

// Watch reports which of the producers this host can serve, and again whenever
// that changes, until ctx ends. One report covers them all, so that the
// controller does not give every task to the quickest to answer.
func (r *Roster) Watch(ctx context.Context, producers []*heddlev1.Producer, report func(*heddlev1.RosterChecked)) {
	probes := map[string]*probe{}
	for last := (&heddlev1.RosterChecked{}); len(producers) > 0; {
		checked := r.check(ctx, producers, probes)
		// The lock keeps the last word of a cancelled Watch from following its successor's first.
		r.reporting.Lock()
		if ctx.Err() == nil && !proto.Equal(checked, last) {
			last = checked
			report(checked)
		}
		r.reporting.Unlock()
		if !retry.Sleep(ctx, checkInterval) {
			return
		}
	}
}

// Doubt has Watch try a producer's endpoint again. It may be down for this host
// alone, which would else go on taking its tasks and cooling it down for everyone.
func (r *Roster) Doubt(p *heddlev1.Producer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.Sole && !slices.Contains(r.doubted, p.GetBaseUrl()) {
		r.doubted = append(r.doubted, p.GetBaseUrl())
	}
}

// check leaves alone an endpoint that has answered, until it is doubted.
func (r *Roster) check(
	ctx context.Context, producers []*heddlev1.Producer, probes map[string]*probe,
) *heddlev1.RosterChecked {
	r.mu.Lock()
	for _, address := range r.doubted {
		delete(probes, address)
	}
	r.doubted = nil
	r.mu.Unlock()

	problems := make([]error, len(producers))
	var probing sync.WaitGroup
	due := map[string]*probe{}
	for i, p := range producers {
		address := p.GetBaseUrl()
		_, problems[i] = r.Key(p)
		if problems[i] != nil {
			continue
		}
		if known := probes[address]; known == nil {
			probes[address] = &probe{}
		} else if known.err == nil || time.Now().Before(known.next) {
			continue
		}
		due[address] = probes[address]
	}
	for address, p := range due {
		probing.Go(func() {
			p.err = reach(ctx, address)
			p.pause = min(maxProbeInterval, max(checkInterval, 2*p.pause))
			p.next = time.Now().Add(p.pause)
		})
	}
	probing.Wait()

	checked, unreachable := &heddlev1.RosterChecked{}, map[string]bool{}
	for i, p := range producers {
		check := &heddlev1.ProducerCheck{Name: p.GetName(), Version: p.GetVersion()}
		if address := p.GetBaseUrl(); problems[i] == nil && probes[address].err != nil {
			problems[i] = probes[address].err
			unreachable[address] = true
		}
		if problems[i] != nil {
			check.Problem = strings.ToValidUTF8(r.Secrets().Hide(problems[i].Error()), "\uFFFD")
		}
		checked.Producers = append(checked.Producers, check)
	}
	if ctx.Err() == nil {
		r.mu.Lock()
		r.unreachable = unreachable
		r.mu.Unlock()
	}
	return checked
}

// reach sends no key, and takes any answer for a yes.
func reach(ctx context.Context, baseURL string) error {
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, baseURL+"/models", nil)
	if err != nil {
		return err
	}
	request.Close = true
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("%s cannot reach %s (%w); start that server, or correct the address", host.Name(), baseURL,
			failed.Err)
	} else if err != nil {
		return err
	}
	return response.Body.Close()
}
