// Package audit owns the reading of a whole run's record: the check of every
// receipt, and the gathering of its report.
package audit

import (
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/user/caller"
	"github.com/heddle-run/heddle/internal/user/change"
	"github.com/heddle-run/heddle/internal/user/output"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// auditWorkers hides the latency of a distant controller.
const auditWorkers = 8

// Finding is the result of checking one receipt.
type Finding struct {
	Attempt output.Attempt
	Receipt *heddlev1.ArtifactReceipt
	// Fault is nil for a receipt that holds.
	Fault error
}

// Receipts checks every receipt of a run that has its tasks: against its bytes,
// and against the attempt that it is listed under.
func Receipts(ctx context.Context, conn *caller.Conn, run *heddlev1.Run) ([]Finding, error) {
	var findings []Finding
	for _, task := range run.GetTasks() {
		for _, attempt := range task.GetAttempts() {
			for _, receipt := range attempt.GetReceipts() {
				findings = append(findings, Finding{
					Attempt: output.Attempt{Attempt: attempt, Run: run.GetId(), Task: task}, Receipt: receipt,
				})
			}
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(auditWorkers)
	for i := range findings {
		group.Go(func() error {
			f := &findings[i]
			f.Fault = checkReceipt(ctx, conn, f.Attempt, f.Receipt)
			// Not being able to look says nothing about the receipt.
			if caller.CannotLook(ctx, f.Fault) {
				return f.Fault
			}
			return ctx.Err()
		})
	}
	return findings, group.Wait()
}

func checkReceipt(ctx context.Context, conn *caller.Conn, a output.Attempt, r *heddlev1.ArtifactReceipt) error {
	if err := checkBinding(a, r); err != nil {
		return err
	}
	if r.GetKind() != heddlev1.OutputKind_OUTPUT_KIND_CHANGESET {
		return output.ReadReceipt(ctx, conn, io.Discard, a, r)
	}
	// A changeset is only as sound as the files that it names.
	changes, err := change.OfAttempt(ctx, conn, a, r)
	if err != nil {
		return err
	}
	// Download checks each blob against its digest.
	discard := func(digest.Ref, io.Reader) error { return nil }
	if err := conn.Blobs().Download(ctx, change.Blobs(changes, false), discard); err != nil {
		return fmt.Errorf("%s, which changes %s: %w", a.Describe(r), manifest.List(changes.Paths()), err)
	}
	return nil
}

func checkBinding(a output.Attempt, r *heddlev1.ArtifactReceipt) error {
	const binding = "run %s, task %s, attempt %s, runner %s and head %d"
	got := fmt.Sprintf(binding, r.GetRun(), r.GetTask(), r.GetAttempt(), r.GetRunner(), r.GetHead())
	want := fmt.Sprintf(binding, a.Origin(), a.Task.GetId(), a.GetId(), a.GetRunner(), a.GetHead())
	if got != want {
		return fmt.Errorf("%s: the receipt is bound to %s, not to %s", a.Describe(r), got, want)
	}
	return nil
}
