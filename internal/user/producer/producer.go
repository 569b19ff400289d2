// Package producer owns a user's calls about the roster, and which of its producers
// this host has the key for.
package producer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/roster"
	"github.com/heddle-run/heddle/internal/text/errcode"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func service(conn *caller.Conn) heddlev1.RosterServiceClient {
	return heddlev1.NewRosterServiceClient(conn.Wire())
}

// List lists the roster, by name.
func List(ctx context.Context, conn *caller.Conn) ([]*heddlev1.Producer, error) {
	reply, err := service(conn).ListProducers(ctx, &heddlev1.ListProducersRequest{})
	return reply.GetProducers(), err
}

// Put adds a producer, or replaces the one that has its name and version.
func Put(ctx context.Context, conn *caller.Conn, p *heddlev1.Producer) (*heddlev1.Producer, error) {
	reply, err := service(conn).PutProducer(ctx, &heddlev1.PutProducerRequest{Producer: p})
	return reply.GetProducer(), err
}

// Remove removes a producer, unless it has changed since it was listed.
func Remove(ctx context.Context, conn *caller.Conn, p *heddlev1.Producer) error {
	_, err := service(conn).RemoveProducer(ctx, &heddlev1.RemoveProducerRequest{Name: p.GetName(), Version: p.GetVersion()})
	return err
}

// WithKey is a producer with its key on this host.
type WithKey struct {
	*heddlev1.Producer
	Key string
}

// Usable returns the producers that this host has the key for, strongest
// first, and at least one. model, if given, names the ones to choose from.
func Usable(ctx context.Context, conn *caller.Conn, model string) (usable []WithKey, _ error) {
	producers, err := List(ctx, conn)
	if err != nil {
		return nil, err
	}
	if len(producers) == 0 {
		return nil, errcode.NoProducer.Wrap(
			caller.Invalid("%s: this needs a model, and there is no producer", roster.Gap))
	}
	if model != "" {
		producers = roster.Named(model, producers)
		if producers == nil {
			return nil, errcode.ProducerNotFound.Wrap(
				caller.Invalid("no producer has the name or the model %.80q", model))
		}
	}
	slices.SortStableFunc(producers, func(a, b *heddlev1.Producer) int { return int(b.GetTier() - a.GetTier()) })
	var obstacles []error
	for _, p := range producers {
		if key, err := conn.Keys().For(p, host.Name()); err == nil {
			usable = append(usable, WithKey{p, key})
		} else {
			obstacles = append(obstacles, fmt.Errorf("producer %s: %w", p.GetName(), err))
		}
	}
	if usable != nil {
		return usable, nil
	}
	return nil, caller.Invalid("this calls the model from this machine, which has no key for it:\n%w",
		errors.Join(obstacles...))
}

const (
	// checkWait is how long runners get to try a new producer.
	checkWait = 5 * time.Second
	checkPoll = 50 * time.Millisecond
)

// ListWithHosts is List, with who can serve each. On a laptop, whose
// runners last only for a run, that is this machine if it has the key.
func ListWithHosts(ctx context.Context, conn *caller.Conn) ([]*heddlev1.Producer, error) {
	producers, err := List(ctx, conn)
	if err != nil || !conn.Laptop() {
		return producers, err
	}
	for _, p := range producers {
		here := &heddlev1.ProducerHost{Runner: host.Name()}
		if _, err := conn.Keys().For(p, here.GetRunner()); err != nil {
			here.Problem = err.Error()
		}
		p.Status = &heddlev1.ProducerStatus{
			Busy: p.GetStatus().GetBusy(), Cooling: p.GetStatus().GetCooling(), Hosts: []*heddlev1.ProducerHost{here},
		}
	}
	return producers, nil
}

// ListChecked is ListWithHosts, after a short wait for the runners
// that are still trying one.
func ListChecked(ctx context.Context, conn *caller.Conn) ([]*heddlev1.Producer, error) {
	checking := func(p *heddlev1.Producer) bool {
		return slices.ContainsFunc(p.GetStatus().GetHosts(), (*heddlev1.ProducerHost).GetChecking)
	}
	for deadline := time.Now().Add(checkWait); ; time.Sleep(checkPoll) {
		producers, err := ListWithHosts(ctx, conn)
		if err != nil || !slices.ContainsFunc(producers, checking) || time.Now().After(deadline) {
			return producers, err
		}
	}
}
