package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// direct is the user's own folder, in which several attempts may work at once.
type direct struct {
	plain
	lease      *heddlev1.Lease
	conditions string
	tempDir    string
	// shared maps each folder to its *sharedSetup.
	shared *sync.Map
}

// sharedSetup is what the attempts in one folder know of its setup.
type sharedSetup struct {
	lock *semaphore.Weighted
	// stamp sums up what the last setup ran on, if it ended well.
	stamp string
}

func (d *direct) Enter(context.Context) (_ Folder, err error) {
	d.dir, err = filepath.EvalSymlinks(d.lease.GetWorkspace().GetPath())
	folder := d.folder()
	if len(d.lease.GetWorkspace().GetCache()) > 0 { // Only then does one setup serve several attempts.
		folder.Paths.SetupHome = filepath.Join(d.tempDir, "setup-"+digest.Of([]byte(d.dir + d.conditions)).String()[:32])
	}
	return folder, err
}

// SetUp runs one setup at a time, since they would all write the same files.
func (d *direct) SetUp(ctx context.Context, setup Setup) error {
	spec := d.lease.GetWorkspace()
	if spec.GetSetup() == "" {
		return nil
	}
	entry, _ := d.shared.LoadOrStore(d.dir, &sharedSetup{lock: semaphore.NewWeighted(1)})
	shared := entry.(*sharedSetup)
	if shared.lock.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer shared.lock.Release(1)
	if len(spec.GetCache()) == 0 {
		return setup.Run()
	}
	stamp, err := d.stamp(ctx)
	if err != nil || stamp == shared.stamp {
		return err
	}
	shared.stamp = ""
	if err := setup.Run(); err != nil || setup.cannotBeSkipped() {
		return err
	}
	shared.stamp, err = d.stamp(ctx)
	return err
}

// stamp sums up setup's inputs, and which caches are there. Nothing in the user's
// folder is ever removed, so a cache that a task has changed counts as good.
func (d *direct) stamp(ctx context.Context) (string, error) {
	spec := d.lease.GetWorkspace()
	cache, inputs := scope.Scope(spec.GetCache()), scope.Scope(spec.GetSetupInputs())
	var facts []string
	err := tree.Walk(ctx, d.dir, func(file string, st tree.Stamp) (bool, error) {
		switch {
		case path.Base(file) == ".git":
		case cache.Contains(file):
			facts = append(facts, file)
		case st.Kind() == tree.Directory:
			return len(inputs) == 0 || inputs.MayContainBelow(file) || cache.MayContainBelow(file), nil
		case len(inputs) == 0: // All files count then, which are too many to read.
			facts = append(facts, fmt.Sprint(file, " ", st.Size, st.Mtime))
		case inputs.Contains(file):
			facts = append(facts, file+" "+contentOf(filepath.Join(d.dir, file)))
		}
		return false, nil
	})
	if err != nil {
		return "", fault.New(fault.Setup, "read the inputs of setup: %s", err)
	}
	slices.Sort(facts)
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%s %q", d.conditions, facts))), nil
}

// contentOf follows a link, as setup would. What cannot be read has no content.
func contentOf(file string) string {
	real, err := filepath.EvalSymlinks(file)
	if info, statErr := os.Stat(real); err != nil || statErr != nil || !info.Mode().IsRegular() {
		return ""
	}
	version, _ := tree.HashFile(real, tree.Regular)
	return version.Digest.String()
}

// Stage removes nothing, because these files are the user's only copy.
func (*direct) Stage(context.Context) (bool, error) { return false, nil }
