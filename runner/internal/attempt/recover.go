package attempt

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/base/host"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/logs"
	"github.com/heddle-run/heddle/runner/internal/spool"
)

// Recover ends the attempts that an earlier process left running, readies the
// state folder, and returns every result in the outbox. Call it before Run.
func (h *Host) Recover() ([]*heddlev1.AttemptResult, error) {
	entries := h.Spool.Entries()
	results := make([]*heddlev1.AttemptResult, len(entries))
	var waiting sync.WaitGroup
	var unrecorded atomic.Bool
	for i, entry := range entries {
		results[i] = entry.Result
		if entry.Result != nil {
			continue
		}
		waiting.Go(func() {
			results[i] = h.endLost(entry.Start)
			if !h.record(results[i]) {
				unrecorded.Store(true)
			}
		})
	}
	waiting.Wait()

	temp := filepath.Join(h.Dir, tempDir)
	stale := []string{temp}
	if !unrecorded.Load() { // Otherwise the next process needs the same evidence.
		stale = append(stale, filepath.Join(h.Dir, supervisorsDir))
	}
	for _, dir := range stale {
		if err := disk.RemoveAll(dir); err != nil {
			h.Logger.Warn("could not tidy up after an earlier runner", "error", err)
		}
	}
	return results, disk.Explain(os.MkdirAll(temp, 0o700), h.Dir)
}

// endLost ends what is left of an attempt whose runner died, and returns its result.
func (h *Host) endLost(start spool.Start) *heddlev1.AttemptResult {
	result := &heddlev1.AttemptResult{
		Attempt:     start.Attempt,
		Run:         start.Run,
		Task:        start.Task,
		Termination: heddlev1.Termination_TERMINATION_LOST,
		Cleanup:     heddlev1.Cleanup_CLEANUP_CONFIRMED,
		Failure:     fault.New(fault.Host, "the runner died while the task ran").Failure(h.Roster.Secrets()),
	}
	rebooted := start.Boot != "" && host.BootID() != "" && start.Boot != host.BootID()
	if start.Machine != host.MachineID() || !rebooted && !supervise.Await(h.noticeDir(start.Slot)) {
		supervise.EndMarked(h.marker(start.Attempt))
		result.Cleanup = heddlev1.Cleanup_CLEANUP_UNCONFIRMED
	}
	h.Logger.Warn("a task was lost with the last runner process",
		"run", start.Run, "task", start.Task, "cleanup", result.GetCleanup())

	kinds := []heddlev1.OutputKind{logs.Stdout, logs.Stderr, logs.Setup, logs.Verify, logs.Services, logs.Order}
	for _, kind := range kinds {
		output, err := h.Spool.ReopenLog(start.Attempt, kind).Seal()
		if err != nil {
			h.Logger.Warn("part of a lost task's log is gone", "task", start.Task, "error", err)
		}
		if output.GetReceipt().GetSize() > 0 || kind == logs.Stdout || kind == logs.Stderr {
			result.Outputs = append(result.Outputs, output)
		}
	}
	return result
}
