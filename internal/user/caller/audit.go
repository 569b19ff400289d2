package caller

import (
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// auditWorkers hides the latency of a distant controller.
const auditWorkers = 8

// Finding is the result of checking one receipt.
type Finding struct {
	Attempt Attempt
	Receipt *heddlev1.ArtifactReceipt
	// Fault is nil for a receipt that holds.
	Fault error
}

// Audit checks every receipt of a run that has its tasks: against its bytes,
// and against the attempt that it is listed under.
func (c *Conn) Audit(ctx context.Context, run *heddlev1.Run) ([]Finding, error) {
	var findings []Finding
	for _, task := range run.GetTasks() {
		for _, attempt := range task.GetAttempts() {
			for _, receipt := range attempt.GetReceipts() {
				findings = append(findings, Finding{Attempt: Attempt{attempt, run.GetId(), task}, Receipt: receipt})
			}
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(auditWorkers)
	for i := range findings {
		group.Go(func() error {
			f := &findings[i]
			f.Fault = c.checkReceipt(ctx, f.Attempt, f.Receipt)
			// Not being able to look says nothing about the receipt.
			if cannotLook(ctx, f.Fault) {
				return f.Fault
			}
			return ctx.Err()
		})
	}
	return findings, group.Wait()
}

func (c *Conn) checkReceipt(ctx context.Context, a Attempt, r *heddlev1.ArtifactReceipt) error {
	if err := a.checkBinding(r); err != nil {
		return err
	}
	if r.GetKind() != heddlev1.OutputKind_OUTPUT_KIND_CHANGESET {
		return c.ReadReceipt(ctx, io.Discard, a, r)
	}
	// A changeset is only as sound as the files that it names.
	changes, err := c.changeset(ctx, a, r)
	if err != nil {
		return err
	}
	if err := c.download(ctx, contents(changes, false), func(digest.Ref, io.Reader) error { return nil }); err != nil {
		return fmt.Errorf("%s, which changes %s: %w", a.name(r), manifest.List(changes.Paths()), err)
	}
	return nil
}

func (a Attempt) checkBinding(r *heddlev1.ArtifactReceipt) error {
	const binding = "run %s, task %s, attempt %s, runner %s and head %d"
	got := fmt.Sprintf(binding, r.GetRun(), r.GetTask(), r.GetAttempt(), r.GetRunner(), r.GetHead())
	want := fmt.Sprintf(binding, a.origin(), a.Task.GetId(), a.GetId(), a.GetRunner(), a.GetHead())
	if got != want {
		return fmt.Errorf("%s: the receipt is bound to %s, not to %s", a.name(r), got, want)
	}
	return nil
}
