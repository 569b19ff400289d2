package workspace

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-hclog"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/checkout"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/pool"
)

// maxRepairs bounds how often a checkout starts over to replace damaged blobs.
const maxRepairs = 3

// snapshot is an attempt's checkout of its run's head.
type snapshot struct {
	source        source
	scopes        checkout.CollectOptions
	takeCheckout  func() (*pool.Place, error)
	logger        hclog.Logger
	path, project string
	isShown       bool
	conditions    string
	inPlace       bool
	key           string
	setups        pool.Caches

	history        *history
	releaseHistory func()

	// Enter sets these.
	place      *pool.Place
	checkout   *checkout.Checkout
	head       *manifest.Manifest
	lineage    lineage
	checkpoint checkpoint
	inputs     manifest.Changeset
	// covered is the change that a gate judges.
	covered manifest.Changeset
	// cachesAreGood says that the last attempt here succeeded.
	cachesAreGood bool

	// Collect sets these: what would land, and every path that it found changed.
	change manifest.Changeset
	edited []string
}

func (s *snapshot) spec() *heddlev1.Workspace { return s.source.lease.GetWorkspace() }

func newSnapshot(cfg Config) *snapshot {
	task := cfg.Lease.GetTask()
	shared := plan.SharedOf(cfg.Lease.GetWorkspace())
	writes, _ := shared.Writable(task).Split()
	return &snapshot{
		source: source{lease: cfg.Lease, controller: cfg.Controller, blobs: cfg.Blobs},
		scopes: checkout.CollectOptions{
			Writes:    writes,
			Protect:   task.GetProtect(),
			Scratch:   task.GetScratch(),
			Cache:     cfg.Lease.GetWorkspace().GetCache(),
			Artifacts: task.GetArtifacts(),
			Authored:  authored(task, writes),
			Guards:    func(path string) bool { return shared.Guards(task, path) },
			Own:       cfg.OwnDirs,
		},
		takeCheckout: cfg.TakeCheckout,
		logger:       cfg.Logger,
		path:         cfg.Path,
		project:      cfg.Project,
		isShown:      cfg.IsShown,
		conditions:   setupConditions(cfg),
		inPlace:      cfg.InPlace,
		key:          cfg.Key,
		setups:       cfg.Setups,
	}
}

func (s *snapshot) Enter(ctx context.Context) (Folder, error) {
	folder, err := s.open()
	if err != nil {
		return folder, err
	}
	if len(s.scopes.Cache) > 0 {
		if s.cachesAreGood, err = s.place.BorrowCaches(); err != nil {
			return folder, err
		}
	}
	err = s.move(ctx, false)
	for repairs := 0; spoiledLocally(err) && repairs < maxRepairs; repairs++ {
		s.logger.Warn("fetching a blob again", "error", err)
		err = s.move(ctx, true)
	}
	folder = s.lineage.lend(folder)
	if err == nil {
		folder.Paths.Lent = s.lentFolders()
		err = s.fetchOthersWork(ctx)
	}
	if err == nil && folder.Paths.Diff != "" {
		err = writeDiff(ctx, s.source, s.covered, folder.Paths.Diff)
	}
	return folder, err
}

func (s *snapshot) Reenter(ctx context.Context, _ string) (Folder, error) {
	folder, err := s.open()
	if err == nil {
		err = s.checkout.PutBack()
	}
	if err == nil {
		s.head, err = s.history.head(ctx, s.source, false)
	}
	if err == nil {
		s.lineage, err = s.history.lineage(ctx, s.source, false)
	}
	if err == nil {
		err = s.fetchOthersWork(ctx)
	}
	return s.lineage.lend(folder), err
}

// fetchOthersWork gets the task's inputs, and the change that it judges.
func (s *snapshot) fetchOthersWork(ctx context.Context) (err error) {
	if s.inputs, err = fetchInputs(ctx, s.source); err != nil {
		return err
	}
	s.inputs = withoutWorkspaceFiles(s.inputs, s.head, s.lineage.landings)
	s.noteInputs()
	if !s.source.lease.GetTask().GetGate() {
		return nil
	}
	if s.covered, err = fetchCovered(ctx, s.source); err != nil {
		return fmt.Errorf("fetch the change that the gate covers: %w", err)
	}
	return nil
}

func (s *snapshot) noteInputs() {
	s.scopes.Inputs, s.scopes.InputFolders = map[string]bool{}, map[string]bool{}
	for _, e := range s.inputs {
		s.scopes.Inputs[e.Path] = true
		tree.AddParents(s.scopes.InputFolders, e.Path)
	}
}

func (s *snapshot) open() (_ Folder, err error) {
	if s.place, err = s.takeCheckout(); err != nil {
		return Folder{}, err
	}
	if s.checkout, err = checkout.Open(s.place.Dir()); err != nil {
		return Folder{}, err
	}
	paths := launch.Paths{
		Dir:        s.checkout.Dir(),
		SetupHome:  s.checkout.SetupHome(),
		GitObjects: s.checkout.ObjectsDir(),
	}
	if s.isShown {
		paths.Shown = s.project
		s.scopes.Shown = s.project
	}
	if s.source.lease.GetTask().GetGate() || len(s.source.lease.GetOffers()) > 0 {
		paths.Diff = filepath.Join(paths.Dir, coveredDiffPath)
	}
	return Folder{Paths: paths, Lock: s.place.Lock}, nil
}

func (s *snapshot) move(ctx context.Context, afresh bool) (err error) {
	if s.head, err = s.history.head(ctx, s.source, afresh); err != nil {
		return fmt.Errorf("fetch the workspace: %w", err)
	}
	if s.lineage, err = s.history.lineage(ctx, s.source, afresh); err != nil {
		return fmt.Errorf("fetch the workspace: %w", err)
	}
	if s.checkpoint, err = fetchCheckpoint(ctx, s.source, s.head, s.scopes); err != nil {
		return fmt.Errorf("fetch the last attempt's change: %w", err)
	}
	if err := s.checkout.ClearShelves(); err != nil {
		return err
	}
	options := s.moveOptions()
	options.Origin, options.Landings = s.lineage.origin, s.lineage.landings
	return s.checkout.Move(ctx, s.source.lease.GetSnapshot(), s.head, s.source.blobs, options)
}

func (s *snapshot) UnusableCheckpoint(ctx context.Context) (string, error) {
	if len(s.checkpoint.outdated) == 0 {
		return "", nil
	}
	return s.checkpoint.show(ctx, s.source)
}

func (s *snapshot) Stage(ctx context.Context) (resumed bool, err error) {
	if err := checkout.RemoveArtifacts(s.checkout.Dir(), s.scopes.Artifacts, s.head); err != nil {
		return false, err
	}
	if err := s.checkout.RemoveMadeOutputs(s.scopes.Writes); err != nil {
		return false, err
	}
	if err := checkout.PlaceInputs(ctx, s.checkout.Dir(), s.inputs, s.source.blobs); err != nil {
		return false, err
	}
	if len(s.scopes.Writes) > 0 { // Only then is a move looked for.
		if err := s.checkout.Begin(); err != nil {
			return false, err
		}
	}
	if len(s.checkpoint.changes) == 0 {
		return false, nil
	}
	if err := s.checkout.Overlay(ctx, s.checkpoint.changes, s.source.blobs); err != nil {
		return false, fmt.Errorf("restore the last attempt's change: %w", err)
	}
	return true, nil
}

func (s *snapshot) Collect(ctx context.Context) (Change, error) {
	batch := s.source.blobs.NewBatch()
	defer batch.Abort()
	s.noteInputs() // An earlier call has left out those that were to land.
	scopes, lostInputs := s.sortEditedInputs()
	found, err := s.checkout.Collect(ctx, s.source.blobs, batch, scopes)
	if err != nil {
		return Change{}, fault.Blame(fault.Scope, err)
	}
	s.edited = slices.Concat(found.Inside.Paths(), found.Outside, found.Protected, found.Edited)
	for _, e := range found.Inside {
		delete(s.scopes.Inputs, e.Path)
	}
	change := Change{LeftOut: found.LeftOut, Reservations: s.hiddenByInputs()}
	if change.MadeArtifact, err = s.checkout.HasNewArtifact(ctx, s.scopes.Artifacts, s.inputs); err != nil {
		return Change{}, err
	}
	if task := s.source.lease.GetTask(); len(task.GetWrites()) == 0 {
		change.Discarded = slices.Sorted(slices.Values(slices.Concat(found.Outside, found.Protected)))
		if task.GetPrompt() == "" { // What a check leaves beside the tests weakens none.
			found.Protected = nil
		}
		if change.Strays = newStrays(s.changedProtected(found), nil, nil); change.Strays != nil {
			change.Violation = change.Strays.Fault
		}
		if task.GetGate() {
			change.Altered = s.alteredByGate(found.Edited)
		}
		return change, nil
	}
	if err := s.head.Check(found.Inside, s.scopes.Writes); err != nil {
		return Change{}, fault.Blame(fault.Scope, err)
	}
	change.Strays = newStrays(s.changedProtected(found), found.Outside, found.Settings)
	s.keepStrays(change.Strays, batch, found)
	ref, err := store(batch, found.Inside)
	if err != nil {
		return Change{}, err
	}
	s.change = found.Inside
	change.CommitMessages = s.checkout.CommitMessages()
	change.Reservations = slices.Concat(
		change.Reservations, droppedReservations(found.Dropped), includedReservations(found.Included),
		lostInputReservations(lostInputs), leftInGitReservations(s.checkout.LeftInGit()))
	change.Files = found.Inside
	change.Stored = &ref
	change.Violation = violation(found, change.Strays)
	return change, nil
}

func store(batch *blob.Batch, changes manifest.Changeset) (digest.Ref, error) {
	encoded := changes.Marshal()
	if len(encoded) > manifest.MaxChangesetBytes {
		return digest.Ref{}, fault.New(fault.Artifact,
			"the list of %d changed files is over the limit of %d MiB; ignore generated files, or split the task",
			len(changes), manifest.MaxChangesetBytes>>20)
	}
	ref, err := blob.Put(batch, encoded)
	if err != nil {
		return digest.Ref{}, fmt.Errorf("store the change: %w", err)
	}
	return ref, nil
}

func (s *snapshot) Before(path string) manifest.File { return s.head.Get(path) }

func (s *snapshot) Readlink() scope.Readlink {
	return s.head.Readlink(blob.ReadEach(s.source.blobs, manifest.MaxPathBytes))
}

func (s *snapshot) Close(ending Ending) error {
	s.releaseHistory()
	if s.place == nil {
		return nil
	}
	defer s.place.Release()
	switch {
	case ending == Discarded:
		return s.place.Empty()
	case ending == Succeeded && len(s.scopes.Cache) > 0:
		return s.place.ReturnCaches()
	}
	return nil
}

// violation says why what was collected may not land, or is nil.
func violation(found checkout.Collected, strays *Strays) error {
	switch {
	case len(found.Stranded) > 0:
		return fault.New(fault.Scope, "%s", describeStranded(found.Stranded))
	case strays != nil:
		return strays.Fault
	case len(found.Cached) > 0:
		return fault.New(fault.Scope, "added files beside the workspace's own in `cache`, where they would be lost: %s; "+
			"take that folder out of `cache` if they belong to the change, or else have git ignore them",
			manifest.List(found.Cached))
	case len(found.Astray) > 0:
		return fault.New(fault.Scope, "made symlinks into Heddle's own folders, which nobody else has: %s; "+
			"link to a path in the workspace, or copy the file", manifest.List(found.Astray))
	}
	return nil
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
