package link

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Refresh brings the identity up to date with what its controller has just said
// of itself, and renews its certificate if that is due. It returns how soon to
// do so again. Whether it is due is the controller's word, so no clock here counts.
func (id *Identity) Refresh(
	ctx context.Context, conn grpc.ClientConnInterface, controller *heddlev1.GetControllerResponse,
) (time.Duration, error) {
	if controller.GetCluster() {
		if err := id.Learn(controller.GetAddresses()); err != nil {
			return 0, err
		}
	}
	due := controller.GetRenewAfter().AsDuration()
	if controller.GetRenewAfter() == nil || due > 0 {
		return due, nil
	}
	reply, err := heddlev1.NewFleetServiceClient(conn).RenewCertificate(ctx, &heddlev1.RenewCertificateRequest{})
	if err != nil {
		return 0, err
	}
	id.mu.Lock()
	defer id.mu.Unlock()
	id.Certificate = reply.GetCertificate()
	return 0, id.update()
}

// Learn keeps the addresses of a cluster's nodes, for this connection and on disk.
func (id *Identity) Learn(addresses []string) error {
	id.mu.Lock()
	if len(addresses) == 0 || slices.Equal(addresses, id.Addresses) {
		id.mu.Unlock()
		return nil
	}
	id.Addresses = addresses
	book, err := id.book, id.update()
	id.mu.Unlock()
	book.replace(addresses)
	return err
}

// update saves the identity, unless a login or a logout has replaced it meanwhile.
func (id *Identity) update() error {
	if saved, _ := read(id.file); saved == nil || saved.TokenDigest != id.TokenDigest {
		return nil
	}
	if err := id.save(id.file); err != nil {
		return fmt.Errorf("update the saved credentials: %w", err)
	}
	return nil
}

// KeepFresh calls Refresh whenever that is due, until ctx ends.
func (id *Identity) KeepFresh(ctx context.Context, conn grpc.ClientConnInterface, failed func(error)) {
	// The longest pause also bounds the harm of a machine that sleeps through it.
	const shortest, longest = time.Second, time.Hour
	for {
		controller, err := heddlev1.NewFleetServiceClient(conn).GetController(ctx, &heddlev1.GetControllerRequest{},
			grpc.WaitForReady(true))
		pause := time.Minute
		if err == nil {
			pause, err = id.Refresh(ctx, conn, controller)
		}
		if err != nil && ctx.Err() == nil {
			failed(err)
			pause = time.Minute
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(pause, shortest), longest)):
		}
	}
}
