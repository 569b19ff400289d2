package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/loop"
	"github.com/heddle-run/heddle/controlplane/internal/metrics"
	"github.com/heddle-run/heddle/controlplane/internal/query"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/controlplane/internal/webhook"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file sets up what watches a controller from outside: Prometheus and the webhook.

const defaultMetricsPort = 7481

func (s *Server) listenForScrapes() (err error) {
	if s.scrapes, err = net.Listen("tcp", withPort(s.config.Metrics, defaultMetricsPort)); err != nil {
		return fmt.Errorf("%w: %w; choose another address with --metrics", ErrConfig, err)
	}
	s.metrics = metrics.New(func() (census ledger.Census, inCharge bool) {
		if current := s.current.Load(); current != nil {
			inCharge = current.Inspect(func(l *ledger.Ledger) { census = l.Census() }) == nil
		}
		return census, inCharge
	})
	return nil
}

func (s *Server) serveScrapes(ctx context.Context) error {
	s.config.Logger.Info("serving metrics", "url", "http://"+s.scrapes.Addr().String()+"/metrics")
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", s.metrics.Handler())
	server := &http.Server{
		Handler:           routes,
		ReadHeaderTimeout: 10 * time.Second,
		WriteTimeout:      30 * time.Second,
		IdleTimeout:       5 * time.Minute,
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(s.scrapes); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// openWebhook signs with the given secret, or else with one that it leaves in a file.
func (s *Server) openWebhook() (err error) {
	secret := s.config.WebhookSecret
	if secret == "" {
		if s.authority == nil {
			return fmt.Errorf("%w: without an address to listen on, a webhook needs a secret", ErrConfig)
		}
		key, err := s.authority.Derive("webhook")
		if err != nil {
			return err
		}
		secret = webhook.EncodeSecret(key)
		if err := disk.WriteFile(filepath.Join(s.config.Dir, "webhook.secret"), []byte(secret+"\n"), 0o600); err != nil {
			return err
		}
	}
	if s.hook, err = webhook.New(s.config.Webhook, secret, s.config.WebhookFormat, s.config.PageURL); err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	return nil
}

// noticeOutbox is where the webhook finds its notices.
type noticeOutbox struct {
	loop  *loop.Loop
	store *store.Store
	runs  *query.Runs
}

// Notices implements webhook.Outbox.
func (o noticeOutbox) Notices(after []byte) ([]record.Keyed[*record.Notice], error) {
	return store.Read(o.store, func(r store.Reader) ([]record.Keyed[*record.Notice], error) {
		return r.Notices(after, query.PageSize)
	})
}

// Complete implements webhook.Outbox.
func (o noticeOutbox) Complete(run *heddlev1.Run) error {
	if err := o.runs.Complete(run); errors.Is(err, blob.ErrUnavailable) {
		return err
	}
	return nil // A run that has been removed, or is damaged, must not hold up every later post.
}

// Delivered implements webhook.Outbox.
func (o noticeOutbox) Delivered(key []byte) error {
	return o.loop.Do(func(l *ledger.Ledger, _ time.Time) { l.Delivered(key) })
}
