package runner

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

// connection is a runner's way to its controller.
type connection struct {
	*grpc.ClientConn
	name string
	// learn takes the addresses of a cluster's nodes.
	learn  func([]string) error
	hangUp func()
}

// connect keeps the runner's certificate fresh until hangUp.
func connect(ctx context.Context, cfg *Config) (_ connection, err error) {
	name := cmp.Or(cfg.Name, host.Name())
	var id *link.Identity
	switch {
	case cfg.Laptop == nil:
		if id, err = join(ctx, cfg); err == nil {
			name = id.Name
		}
	case cfg.Laptop.IdentityFile != "":
		id, err = link.Load(cfg.Laptop.IdentityFile)
	default:
		conn, err := link.DialSocket(cfg.Laptop.Socket)
		return connection{conn, name, func([]string) error { return nil }, func() { conn.Close() }}, err
	}
	if err != nil {
		return connection{}, err
	}
	conn, err := id.Dial()
	if err != nil {
		return connection{}, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() {
		id.KeepFresh(ctx, conn, func(err error) {
			cfg.Logger.Warn("cannot check on the runner's certificate; trying again",
				"error", status.Convert(err).Message())
		})
	})
	return connection{conn, name, id.Learn, func() {
		stop()
		renewing.Wait()
		conn.Close()
	}}, nil
}

// leavePatience outlasts a failover.
const leavePatience = 10 * time.Second

// leave gives up the runner's membership. The identity goes even if the controller is away, since that
// forgets the runner by itself, and the next start must join again.
func leave(ctx context.Context, cfg *Config, conn connection) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leavePatience)
	defer cancel()
	// It goes first, or a crash could leave an identity that no longer counts.
	if err := os.Remove(cfg.identityFile()); err != nil {
		return err
	}
	_, err := heddlev1.NewFleetServiceClient(conn).Leave(ctx, &heddlev1.LeaveRequest{}, grpc.WaitForReady(true))
	if err != nil {
		cfg.Logger.Warn("cannot tell the controller, which lists this runner for another day",
			"error", status.Convert(err).Message())
		return nil
	}
	cfg.Logger.Info("left the fleet")
	return nil
}

func join(ctx context.Context, cfg *Config) (id *link.Identity, err error) {
	err = retry.Do(ctx, func(err error) {
		cfg.Logger.Warn("cannot join yet; trying again", "error", status.Convert(err).Message())
	}, func() (err error) {
		if cfg.JoinToken == "" {
			id, err = link.Load(cfg.identityFile())
		} else {
			id, err = link.Join(ctx, link.JoinRequest{
				Token: cfg.JoinToken, Name: cfg.Name, DefaultName: host.Name(), Runner: true, File: cfg.identityFile(),
			})
		}
		return err
	})
	if err == nil && cfg.Name != "" && cfg.Name != id.Name {
		cfg.Logger.Warn("the runner keeps the name that it joined under; to change it, join with a new token",
			"name", id.Name)
	}
	return id, err
}
