package client_test

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/heddle-run/heddle/client"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func errorOf[T any](_ T, err error) error { return err }

func TestErrorsTellNotFoundFromConflictFromBadInput(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	plan := "tasks: [{id: ok, approval: 'Go?'}, {id: later, needs: ok, run: echo}]"
	id := must(f.Submit(ctx, f.submission(plan))).Run.GetId()
	const stdout = heddlev1.OutputKind_OUTPUT_KIND_STDOUT
	for _, tc := range []struct {
		name      string
		err, kind error
	}{
		{"an unknown run", errorOf(f.Status(ctx, "nosuchrun")), client.ErrNotFound},
		{"an unknown plan file", errorOf(f.Check(ctx, client.Submission{File: "absent.yaml"})), client.ErrNotFound},
		{"an unknown task", f.CancelTask(ctx, id, "absent"), client.ErrNotFound},
		{"a retry of a run that goes on", errorOf(f.Retry(ctx, id, client.Submission{})), client.ErrConflict},
		{"applying it", errorOf(f.Apply(ctx, id, client.ApplyOptions{})), client.ErrConflict},
		{"a log before its task", f.ReadOutput(ctx, io.Discard, id, "later", stdout), client.ErrConflict},
		{"a round that does not wait", f.ApproveRound(ctx, id, "ok", 2, ""), client.ErrConflict},
		{"a broken plan", errorOf(f.Submit(ctx, f.submission("tasks: [{id: a}]"))), nil},
		{"a malformed lease", f.ReleaseTask(ctx, "nolease"), nil},
		{"an unknown format", f.Report(ctx, io.Discard, id, "pdf"), nil},
	} {
		kinds := slices.DeleteFunc([]error{client.ErrNotFound, client.ErrConflict}, func(kind error) bool {
			return !errors.Is(tc.err, kind)
		})
		if !errors.Is(tc.err, client.ErrInvalid) || len(kinds) > 1 || !errors.Is(errors.Join(kinds...), tc.kind) {
			t.Errorf("%s gave %v, which matches %v; want %v and ErrInvalid", tc.name, tc.err, kinds, tc.kind)
		}
	}
}
