package controlplane

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
)

// retention is none for a laptop's controller in the folder of a deployed one,
// which may have been told to keep more.
func (s *Server) retention() time.Duration {
	_, err := os.Stat(filepath.Join(s.config.Dir, authorityFile))
	if s.config.onLaptop() && !errors.Is(err, fs.ErrNotExist) {
		return 0
	}
	return s.config.Retention
}

// applyRetention sweeps until ctx ends, or a laptop's controller may
// leave. That one sweeps only once nobody is waiting for it, and lets newcomers in meanwhile.
func (s *Server) applyRetention(ctx context.Context, t *term) {
	if !s.config.onLaptop() {
		t.sweeper.Retain(ctx)
		return
	}
	var sweeps sync.WaitGroup
	defer sweeps.Wait()
	var sweeping atomic.Bool
	s.config.Laptop.AwaitQuiet(ctx, func() (idle bool) {
		if t.loop.Inspect(func(l *ledger.Ledger) { idle = l.Runs.Idle() }) != nil || !idle || sweeping.Load() {
			return false
		}
		if t.traces.Busy() {
			return false
		}
		if !t.sweeper.RetentionIsDue() {
			return true
		}
		sweeping.Store(true)
		sweeps.Go(func() {
			t.sweeper.ApplyRetention(ctx)
			sweeping.Store(false)
			s.config.Laptop.Reconsider()
		})
		return false
	})
}
