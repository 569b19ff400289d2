package attempt

import (
	"context"
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/conversation"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/checkout"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/leaks"
	"github.com/heddle-run/heddle/runner/internal/spool"
)

// This file has the steps that collect what the work has made.

// collect hands over even a change that may not land, for a person to see and the next attempt to go on from.
func (a *attempt) collect(ctx context.Context) (collected, error) {
	change, err := a.workspace.Collect(context.WithoutCancel(ctx))
	if err != nil {
		return collected{}, err
	}
	secrets := a.secrets()
	out := collected{
		discarded:    leaks.Sample(secrets, change.Discarded),
		leftOut:      leaks.Sample(secrets, change.LeftOut),
		altered:      change.Altered,
		files:        change.Files,
		isWork:       len(change.Files) > 0 || change.MadeArtifact,
		reservations: change.Reservations,
		violation:    change.Violation,
		work:         conversation.Work{Known: true, Changes: change.Files, Discarded: change.Discarded},
	}
	if change.Strays != nil {
		out.strays = change.Strays.Fault
		out.work.Known = change.Strays.Whole != nil
		if out.work.Known {
			out.work.Changes = change.Strays.Whole
		}
	}
	if change.Stored == nil {
		return out, nil
	}
	inspection := leaks.Inspect(secrets, a.blobs)
	if err := inspection.CheckChange(change.Files); err != nil {
		return collected{}, err
	}
	if leak := inspection.Fault("the change"); leak != nil {
		return collected{withheld: leak, work: out.work}, leak
	}
	stored := change.Stored
	if strays := change.Strays; strays != nil && strays.Stored != nil {
		if inspection.CheckChange(strays.Whole) == nil && inspection.Fault("") == nil {
			stored = strays.Stored
		} else {
			out.withheld = inspection.Fault("that part of its change")
		}
	}
	out.receipts = blobOutput(heddlev1.OutputKind_OUTPUT_KIND_CHANGESET, *stored)
	out.commitMessage = joinMessages(change.CommitMessages, secrets)
	return out, nil
}

func blobOutput(kind heddlev1.OutputKind, ref digest.Ref) []*heddlev1.Output {
	receipt := &heddlev1.ArtifactReceipt{Name: spool.Name(kind), Kind: kind, Sha256: ref.Digest.String(), Size: ref.Size}
	return []*heddlev1.Output{{Receipt: receipt}}
}

const maxCommitMessageBytes = 8 << 10

// joinMessages masks first, since a cut could leave half of a secret.
func joinMessages(messages []string, secrets mask.Secrets) string {
	text := secrets.Hide(strings.Join(messages, "\n\n"))
	return tree.Printable(strings.ToValidUTF8(text[:min(len(text), maxCommitMessageBytes)], ""))
}

func (a *attempt) collectArtifacts(context.Context) (out collected, _ error) {
	if len(a.task.GetArtifacts()) == 0 {
		return out, nil
	}
	batch := a.blobs.NewBatch()
	defer batch.Abort()
	files, missing, err := checkout.CollectArtifacts(a.folder.Paths.Dir, a.task.GetArtifacts(), batch)
	if err != nil {
		return out, fault.Blame(fault.Artifact, err)
	}
	if err := batch.Commit(); err != nil {
		return out, fmt.Errorf("store the artifacts: %w", err)
	}
	inspection := leaks.Inspect(a.secrets(), a.blobs)
	for _, f := range files {
		cleared, err := inspection.Clears(manifest.Entry{Path: f.Path, Before: a.workspace.Before(f.Path), After: f.File})
		if err != nil {
			return out, err
		}
		if cleared {
			out.receipts = append(out.receipts, artifactReceipt(f))
		}
	}
	out.withheld = inspection.Fault("an artifact")
	if out.withheld == nil && len(missing) > 0 {
		return out, fault.New(fault.Artifact, "a declared artifact is missing: %s", manifest.List(missing))
	}
	return out, out.withheld
}

func artifactReceipt(f checkout.Artifact) *heddlev1.Output {
	return &heddlev1.Output{Receipt: &heddlev1.ArtifactReceipt{
		Name:     manifest.Quote(f.Path),
		Kind:     heddlev1.OutputKind_OUTPUT_KIND_FILE,
		Path:     []byte(f.Path),
		FileKind: f.File.Kind,
		Private:  f.Private,
		Sha256:   f.File.Digest.String(),
		Size:     f.File.Size,
	}}
}
