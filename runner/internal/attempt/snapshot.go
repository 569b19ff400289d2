package attempt

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/checkout"
	"github.com/heddle-run/heddle/runner/internal/pool"
	"github.com/heddle-run/heddle/runner/internal/spool"
)

const (
	// maxRepairs bounds how often a checkout starts over to replace damaged blobs.
	maxRepairs = 3
	// maxDiffedFile is the largest file whose change is shown in a prompt.
	maxDiffedFile  = 1 << 20
	maxDiffedFiles = 200
)

// snapshot is an attempt's checkout of its run's head.
type snapshot struct {
	berth    *pool.Berth
	checkout *checkout.Checkout
	head     *manifest.Manifest
	// checkpoint is the change of the last failed attempt, and fits says that it
	// still applies.
	checkpoint manifest.Changeset
	fits       bool
	// edited are the paths that collect found changed.
	edited []string
}

func (a *attempt) writes() scope.Scope {
	relative, _ := scope.Scope(a.task.GetWrites()).Split()
	return relative
}

func (a *attempt) takeBerth() (*pool.Berth, error) {
	if a.harness {
		return pool.Single(a.host.Dir)
	}
	workspace := a.lease.GetWorkspace()
	return a.host.Checkouts.Take(fmt.Sprintf("%q %q", workspace.GetPath(), workspace.GetCache()))
}

func (a *attempt) checkOut(ctx context.Context) error {
	berth, err := a.takeBerth()
	if err != nil {
		return err
	}
	a.snapshot = &snapshot{berth: berth}
	for repairs := 0; ; repairs++ {
		if err = a.move(ctx, repairs > 0); !spoiledLocally(err) || repairs == maxRepairs {
			return err
		}
		a.host.Logger.Warn("fetching a blob again", "error", err)
	}
}

func (a *attempt) move(ctx context.Context, afresh bool) (err error) {
	s := a.snapshot
	if s.head, err = a.fetchHead(ctx, afresh); err != nil {
		return fmt.Errorf("fetch the workspace: %w", err)
	}
	if err := a.fetchCheckpoint(ctx); err != nil {
		return fmt.Errorf("fetch the last attempt's change: %w", err)
	}
	if s.checkout, err = checkout.Open(s.berth.Dir()); err != nil {
		return err
	}
	a.dir = s.checkout.Dir()
	return s.checkout.Move(ctx, a.lease.GetSnapshot(), s.head, a.blobs, checkout.MoveOptions{Keep: a.lease.GetWorkspace().GetCache()})
}

func (a *attempt) fetchCheckpoint(ctx context.Context) error {
	if a.lease.GetCheckpointSha256() == "" {
		return nil
	}
	d, err := digest.Parse(a.lease.GetCheckpointSha256())
	if err == nil {
		err = a.fetch(ctx, []digest.Digest{d})
	}
	if err != nil {
		return err
	}
	s := a.snapshot
	if s.checkpoint, err = readChangeset(a.blobs, d); err != nil {
		return err
	}
	s.checkpoint = withoutOldArtifacts(s.checkpoint, s.head, a.task.GetArtifacts())
	if s.fits = s.head.Check(s.checkpoint, a.writes()) == nil; !s.fits {
		return nil
	}
	var contents []digest.Digest
	for _, ref := range s.checkpoint.Refs() {
		contents = append(contents, ref.Digest)
	}
	return a.fetch(ctx, contents)
}

// checkpointDiff shows a checkpoint that no longer applies.
func (a *attempt) checkpointDiff(ctx context.Context) (string, error) {
	s := a.snapshot
	if s.fits || len(s.checkpoint) == 0 {
		return "", nil
	}
	var shown manifest.Changeset
	var hidden []string
	for _, e := range s.checkpoint {
		if len(shown) == maxDiffedFiles || max(e.Before.Size, e.After.Size) > maxDiffedFile {
			hidden = append(hidden, e.Path)
			continue
		}
		shown = append(shown, e)
	}
	var diff bytes.Buffer
	cut := false
	err := a.fetch(ctx, bothSides(shown))
	if err == nil {
		err = tree.Diff(ctx, writerFunc(func(p []byte) {
			room := min(len(p), prompt.MaxCheckpoint-maxMessage-diff.Len())
			diff.Write(p[:room])
			cut = cut || room < len(p)
		}), shown, a.blobs, tree.DiffOptions{})
	}
	if err != nil {
		return "", fmt.Errorf("show the last attempt's change: %w", err)
	}
	if cut {
		diff.WriteString("\n[the rest of the diff is left out]\n")
	}
	if len(hidden) > 0 {
		diff.WriteString("[not shown: " + manifest.List(hidden) + "]\n")
	}
	return strings.ToValidUTF8(diff.String(), "\uFFFD"), nil
}

// stage readies the folder between setup and work. Nothing is removed from a
// direct workspace, whose files are the user's only copy.
func (a *attempt) stage() error {
	if a.mode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT {
		return nil
	}
	s := a.snapshot
	if s == nil {
		return checkout.RemoveArtifacts(a.dir, a.task.GetArtifacts(), new(manifest.Manifest))
	}
	if err := checkout.RemoveArtifacts(a.dir, a.task.GetArtifacts(), s.head); err != nil {
		return err
	}
	if len(a.writes()) > 0 {
		if err := s.checkout.Begin(); err != nil {
			return err
		}
	}
	if !s.fits || len(s.checkpoint) == 0 {
		return nil
	}
	if err := s.checkout.Overlay(s.checkpoint, a.blobs); err != nil {
		return fmt.Errorf("restore the last attempt's change: %w", err)
	}
	a.result.Resumed = true
	return nil
}

// collect stores the change inside the scope, even if it then reports a write
// outside, because that is the next attempt's checkpoint.
func (a *attempt) collect(ctx context.Context) error {
	s := a.snapshot
	if s == nil {
		return nil
	}
	batch := a.blobs.NewBatch()
	defer batch.Abort()
	found, err := s.checkout.Collect(ctx, a.blobs, batch, checkout.CollectOptions{
		Writes: a.writes(), Scratch: a.task.GetScratch(), Cache: a.lease.GetWorkspace().GetCache(), Artifacts: a.task.GetArtifacts(),
	})
	if err != nil {
		return blame(heddlev1.FailureKind_FAILURE_KIND_SCOPE, err)
	}
	s.edited = append(found.Inside.Paths(), found.Outside...)
	// A task that edits the lock file has probably changed the cache to match.
	if slices.ContainsFunc(s.edited, scope.Scope(a.lease.GetWorkspace().GetSetupInputs()).Contains) {
		a.warn(s.berth.SetSetup(""))
	}
	if len(a.task.GetWrites()) == 0 {
		a.result.Discarded = a.samplePaths(found.Outside)
		return nil
	}

	if err := s.head.Check(found.Inside, a.writes()); err != nil {
		return blame(heddlev1.FailureKind_FAILURE_KIND_SCOPE, err)
	}
	encoded := found.Inside.Marshal()
	if len(encoded) > manifest.MaxChangesetBytes {
		return faultf(heddlev1.FailureKind_FAILURE_KIND_ARTIFACT, "the list of %d changed files is over the limit of %d MiB; ignore generated files, or split the task",
			len(found.Inside), manifest.MaxChangesetBytes>>20)
	}
	ref, err := batch.Add(bytes.NewReader(encoded))
	if err == nil {
		err = batch.Commit()
	}
	if err != nil {
		return fmt.Errorf("store the change: %w", err)
	}
	if err := a.checkChange(found.Inside); err != nil {
		return err
	}
	const kind = heddlev1.OutputKind_OUTPUT_KIND_CHANGESET
	a.addReceipt(&heddlev1.ArtifactReceipt{Name: spool.Name(kind), Kind: kind}, ref)
	if len(found.Stranded) > 0 {
		return faultf(heddlev1.FailureKind_FAILURE_KIND_SCOPE, "%s", describeStranded(found.Stranded))
	}
	if len(found.Outside) > 0 {
		return faultf(heddlev1.FailureKind_FAILURE_KIND_SCOPE, "wrote outside its scope: %s", manifest.List(found.Outside))
	}
	return nil
}

// withoutOldArtifacts takes new artifacts out of a checkpoint, so that the attempt
// must make its own. One stays if its absence could go unnoticed: if it may be
// where a deleted file was moved to, or if files of the head satisfy its pattern.
func withoutOldArtifacts(checkpoint manifest.Changeset, head *manifest.Manifest, artifacts scope.Scope) manifest.Changeset {
	if slices.ContainsFunc(checkpoint, func(e manifest.Entry) bool { return !e.After.Exists() }) {
		return checkpoint
	}
	required := slices.DeleteFunc(slices.Clone(artifacts), func(pattern string) bool {
		for path := range head.All() {
			if (scope.Scope{pattern}).Contains(path) {
				return true
			}
		}
		return false
	})
	return slices.DeleteFunc(checkpoint, func(e manifest.Entry) bool { return required.Contains(e.Path) })
}

// describeStranded says what to do about the first of the files, and names the others.
func describeStranded(files []checkout.Stranded) string {
	first := files[0]
	path := manifest.Quote(first.Path)
	what := fmt.Sprintf("added %s to git by force", path)
	otherwise := "leave it out of git"
	if first.From != "" {
		what = fmt.Sprintf("moved %s to %s", manifest.Quote(first.From), path)
		otherwise = "leave no copy there if it is to be deleted"
	}
	remedy := fmt.Sprintf("put it in `writes` and outside `%s`", first.Key)
	if first.Key == "artifacts" {
		remedy = "add that path to `writes`"
	}
	message := fmt.Sprintf("%s, which is in `%s` and would be lost; %s, or %s", what, first.Key, remedy, otherwise)
	if len(files) == 1 {
		return message
	}
	var others []string
	for _, f := range files[1:] {
		others = append(others, f.Path)
	}
	return message + "\nThe same goes for " + manifest.List(others)
}
