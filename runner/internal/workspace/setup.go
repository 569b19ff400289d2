package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/runner/internal/checkout"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// This file decides when a checkout's setup runs.

// setupConditions is all but files on which the result of setup depends. The boot is
// among them, since nothing flushes what setup writes.
func setupConditions(cfg Config) string {
	spec := cfg.Lease.GetWorkspace()
	return fmt.Sprintf("%q %q %q %q %q %q %q", spec.GetSetup(), spec.GetCache(), spec.GetSetupInputs(),
		cfg.Lease.GetTask().GetEnv(), cfg.Path, cfg.Conditions, host.BootID())
}

// moveOptions says what a checkout may keep from earlier attempts.
func (s *snapshot) moveOptions() checkout.MoveOptions {
	made := s.checkout.Made()
	if len(s.scopes.Cache) == 0 || made.Script != s.spec().GetSetup() {
		return checkout.MoveOptions{Keep: s.scopes.Cache, Stale: true}
	}
	return checkout.MoveOptions{Keep: s.scopes.Cache, Stale: !s.cachesAreGood, Spare: made.Keep()}
}

// setupInputs sums up what setup depends on, if it makes what it made last time.
// What it makes outside the caches is most likely built from the sources.
func (s *snapshot) setupInputs(made checkout.Made, change manifest.Changeset) string {
	inputs := scope.Scope(s.spec().GetSetupInputs())
	if len(inputs) == 0 || len(made.Loose()) > 0 {
		inputs = scope.Scope{"."}
	}
	changed := map[string]manifest.File{}
	for _, e := range change {
		if inputs.Contains(e.Path) {
			changed[e.Path] = e.After
		}
	}
	for _, e := range s.lineage.origin.Included() {
		changed[e.Path] = e.After
	}
	paths := slices.Collect(maps.Keys(changed))
	for path := range s.head.All() {
		if inputs.Contains(path) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	sum := sha256.New()
	fmt.Fprint(sum, s.conditions)
	for _, path := range slices.Compact(paths) {
		f, isChanged := changed[path]
		if !isChanged {
			f = s.head.Get(path)
		}
		if f.Exists() {
			fmt.Fprintf(sum, "%s\x00%d %s", path, f.Kind, f.Digest)
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func (s *snapshot) SetUp(ctx context.Context, setup Setup) error {
	made := s.checkout.Made()
	if s.spec().GetSetup() == "" {
		if made.Script == "" {
			return nil
		}
		return s.checkout.ForgetMade()
	}
	view := checkout.View{Scopes: checkout.CollectOptions{Cache: s.scopes.Cache}, Blobs: s.source.blobs}
	if len(s.scopes.Cache) > 0 && !made.Special && made.Inputs == s.setupInputs(made, nil) {
		intact, _, err := s.checkout.RestoreMade(ctx, view)
		if err == nil && intact {
			intact, err = s.checkout.RedoGitChanges(ctx)
		}
		if err != nil || intact {
			return err
		}
	}
	if len(s.scopes.Cache) > 0 && s.isShown && s.setups.Dir != "" {
		return s.shareSetup(ctx, view, setup, s.setupInputs(checkout.Made{}, nil))
	}
	return s.runFirstSetup(ctx, view, setup)
}

func (s *snapshot) runFirstSetup(ctx context.Context, view checkout.View, setup Setup) error {
	if err := s.runSetup(ctx, view, setup); err != nil {
		return fault.Blame(fault.Setup, err)
	}
	if advice := s.howToSkipSetup(); advice != "" {
		setup.Note("%s", advice)
	}
	return nil
}

func (s *snapshot) runSetup(ctx context.Context, view checkout.View, setup Setup) error {
	made, edited, err := s.checkout.RunSetup(ctx, view, setup.Run)
	if err != nil {
		return err
	}
	if len(edited) > 0 {
		setup.Note("setup changed files of the workspace, which are put back so that tasks see what lands: %s",
			manifest.List(edited))
	}
	if len(s.scopes.Cache) > 0 && setup.cannotBeSkipped() {
		made.Special = true
	}
	made.Script = s.spec().GetSetup()
	made.Inputs = s.setupInputs(made, view.Change)
	return s.checkout.SetMade(made)
}

// cannotBeSkipped reports whether a later attempt would lack something that Run has made, and says so in the log.
func (s Setup) cannotBeSkipped() bool {
	left := s.Fleeting()
	if len(left) > 0 {
		s.Note("setup runs for every attempt, because it leaves files in the temporary folder, which is each "+
			"attempt's own: %s; have it remove them, or make them in `cache`", manifest.List(left))
	}
	return len(left) > 0
}

func (s *snapshot) howToSkipSetup() string {
	switch loose := s.checkout.Made().Loose(); {
	case len(s.scopes.Cache) == 0 && len(loose) == 0, len(s.scopes.Cache) > 0 && s.checkout.Made().Special:
		return ""
	case len(s.scopes.Cache) == 0:
		return "setup runs for every attempt; to skip it, list what it makes in `cache` (" + manifest.List(loose) +
			"), and what it reads in `setup_inputs`"
	case s.checkout.Made().Git.Lost:
		return "setup runs for every attempt, because it changes more under .git than the configuration and the hooks"
	case len(loose) > 0:
		return "setup runs again whenever any file changes, because it makes files outside `cache`: " +
			manifest.List(loose) + "; list them there if they depend only on `setup_inputs`"
	case len(s.spec().GetSetupInputs()) == 0:
		return "setup runs again whenever any file changes; to skip it more often, list what it reads in `setup_inputs`"
	}
	return ""
}

// renewSetup gives a check setup's files as setup makes them of the task's change.
// It names what the task had added among them, if that is gone now.
func (s *snapshot) renewSetup(ctx context.Context, setup Setup) (removed []string, _ error) {
	if s.spec().GetSetup() == "" {
		return nil, nil
	}
	made := s.checkout.Made()
	intact, removed, err := s.checkout.RestoreMade(ctx, s.view())
	switch {
	case err != nil:
		return nil, err
	case !intact:
		setup.Note("the task changed files that setup made, so setup runs again on its change")
	case made.Script != "" && len(made.Roots) == 0 && len(s.spec().GetSetupInputs()) == 0:
		return removed, nil // It made nothing that could be out of date.
	case made.Inputs == s.setupInputs(made, s.change):
		return removed, nil
	default:
		setup.Note("the task changed what setup reads, so setup runs again on its change")
	}
	if err := s.runSetup(ctx, s.view(), setup); err != nil {
		return nil, fault.Blame(fault.Verify, err)
	}
	return slices.DeleteFunc(removed, s.checkout.Made().Has), nil
}
