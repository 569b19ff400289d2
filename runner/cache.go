package runner

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/attempt"
	"github.com/heddle-run/heddle/runner/internal/pool"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

const (
	// checkoutsPerSlot lets two workspaces alternate and both stay warm.
	checkoutsPerSlot = 2
	// The pause between two trims is trimInterval, or trimRest times what the last
	// one took, so that a large cache costs no more of the machine than a small one.
	trimInterval = time.Minute
	trimRest     = 100
	// trimmedFile has the time at which a laptop's pool was last trimmed.
	trimmedFile = "trimmed"
)

// openCaches gives h its blobs and checkouts, and keeps them within their limits
// until closeCaches.
func openCaches(
	ctx context.Context, cfg *Config, h *attempt.Host, outbox []*heddlev1.AttemptResult,
) (closeCaches func(), err error) {
	var undelivered []string
	for _, result := range outbox {
		undelivered = append(undelivered, result.GetAttempt())
	}
	if h.Blobs, err = pool.OpenBlobs(cfg.poolDir(), cfg.Dir, undelivered); err != nil {
		return nil, err
	}
	h.Checkouts = pool.Pool{Dir: filepath.Join(cfg.poolDir(), "checkouts"), Capacity: checkoutsPerSlot * cfg.Slots}
	if cfg.Slots > 1 { // A single slot would pay for copies that nobody takes.
		h.Setups = cfg.setups()
	}
	trim := func(ctx context.Context) (pause time.Duration) {
		began := time.Now()
		limits := pool.Limits{Bytes: cfg.CacheSize, Age: cfg.CacheAge}
		caches := []pool.Caches{cfg.buildCaches(), cfg.mirrors(), cfg.setups()}
		if err := pool.Trim(ctx, h.Blobs, h.Checkouts, caches, limits, began); err != nil {
			cfg.Logger.Warn("could not trim the caches", "error", err)
		}
		return max(trimInterval, trimRest*time.Since(began))
	}

	// A laptop's runner is short-lived and its user waits, so it trims last, not first.
	serving, stop := context.WithCancel(ctx)
	var trimming sync.WaitGroup
	trimming.Go(func() {
		pause := trimInterval
		if cfg.Laptop == nil {
			pause = trim(serving)
		}
		for retry.Sleep(serving, pause) {
			pause = trim(serving)
		}
	})
	return func() {
		stop()
		trimming.Wait()
		if cfg.Laptop != nil && ctx.Err() == nil && claimTrim(cfg.poolDir()) {
			trim(ctx)
		}
		h.Blobs.Close()
	}, nil
}

// claimTrim spares a series of short runs from measuring the pool after each.
func claimTrim(dir string) bool {
	stamp := filepath.Join(dir, trimmedFile)
	if info, err := os.Stat(stamp); err == nil && time.Since(info.ModTime()).Abs() < trimInterval {
		return false
	}
	_ = os.WriteFile(stamp, nil, 0o600) // A full disk needs the trim all the more.
	return true
}
