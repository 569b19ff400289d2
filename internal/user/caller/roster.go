package caller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/agent/keys"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/roster"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (c *Conn) roster() heddlev1.RosterServiceClient {
	return heddlev1.NewRosterServiceClient(repeating{c.wire, c})
}

// Producers lists the roster, by name.
func (c *Conn) Producers(ctx context.Context) ([]*heddlev1.Producer, error) {
	reply, err := c.roster().ListProducers(ctx, &heddlev1.ListProducersRequest{})
	return reply.GetProducers(), err
}

// PutProducer adds a producer, or replaces the one that has its name and version.
func (c *Conn) PutProducer(ctx context.Context, p *heddlev1.Producer) (*heddlev1.Producer, error) {
	reply, err := c.roster().PutProducer(ctx, &heddlev1.PutProducerRequest{Producer: p})
	return reply.GetProducer(), err
}

// RemoveProducer removes a producer, unless it has changed since it was listed.
func (c *Conn) RemoveProducer(ctx context.Context, p *heddlev1.Producer) error {
	_, err := c.roster().RemoveProducer(ctx, &heddlev1.RemoveProducerRequest{Name: p.GetName(), Version: p.GetVersion()})
	return err
}

// Keys are the model keys of this host.
func (c *Conn) Keys() keys.Dir { return keys.Dir(c.launcher.Home.KeyDir()) }

// LocalProducer is a producer with its key on this host.
type LocalProducer struct {
	*heddlev1.Producer
	Key string
}

// LocalProducers returns the producers that this host has the key for, strongest
// first, and at least one. model, if given, names the ones to choose from.
func (c *Conn) LocalProducers(ctx context.Context, model string) (usable []LocalProducer, _ error) {
	producers, err := c.Producers(ctx)
	if err != nil {
		return nil, err
	}
	if len(producers) == 0 {
		return nil, Invalid("%s: this needs a model, and there is no producer; add one with `heddle setup`", roster.Gap)
	}
	if model != "" {
		if producers = roster.Named(model, producers); producers == nil {
			return nil, Invalid("no producer has the name or the model %.80q; `heddle producer list` shows them", model)
		}
	}
	slices.SortStableFunc(producers, func(a, b *heddlev1.Producer) int { return int(b.GetTier() - a.GetTier()) })
	var obstacles []error
	for _, p := range producers {
		if key, err := c.Keys().For(p, host.Name()); err == nil {
			usable = append(usable, LocalProducer{p, key})
		} else {
			obstacles = append(obstacles, fmt.Errorf("producer %s: %w", p.GetName(), err))
		}
	}
	if usable != nil {
		return usable, nil
	}
	return nil, Invalid("this calls the model from this machine, which has no key for it:\n%w", errors.Join(obstacles...))
}

const (
	// checkWait is how long runners get to try a new producer.
	checkWait = 5 * time.Second
	checkPoll = 50 * time.Millisecond
)

// ProducersWithHosts is Producers, with who can serve each. On a laptop, whose
// runners last only for a run, that is this machine if it has the key.
func (c *Conn) ProducersWithHosts(ctx context.Context) ([]*heddlev1.Producer, error) {
	producers, err := c.Producers(ctx)
	if err != nil || !c.Laptop() {
		return producers, err
	}
	for _, p := range producers {
		here := &heddlev1.ProducerHost{Runner: host.Name()}
		if _, err := c.Keys().For(p, here.GetRunner()); err != nil {
			here.Problem = err.Error()
		}
		p.Status = &heddlev1.ProducerStatus{Busy: p.GetStatus().GetBusy(), Cooling: p.GetStatus().GetCooling(), Hosts: []*heddlev1.ProducerHost{here}}
	}
	return producers, nil
}

// CheckedProducers is ProducersWithHosts, after a short wait for the runners
// that are still trying one.
func (c *Conn) CheckedProducers(ctx context.Context) ([]*heddlev1.Producer, error) {
	checking := func(p *heddlev1.Producer) bool {
		return slices.ContainsFunc(p.GetStatus().GetHosts(), (*heddlev1.ProducerHost).GetChecking)
	}
	for deadline := time.Now().Add(checkWait); ; time.Sleep(checkPoll) {
		producers, err := c.ProducersWithHosts(ctx)
		if err != nil || !slices.ContainsFunc(producers, checking) || time.Now().After(deadline) {
			return producers, err
		}
	}
}
