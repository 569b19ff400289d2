package attempt

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/host"
	"github.com/heddle-run/heddle/internal/core/scope"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// setupRecord remembers which setup filled a folder's caches.
type setupRecord interface {
	Setup() string
	SetSetup(stamp string) error
}

// sharedFolders are the direct workspaces that have been set up. Their attempts
// take turns at setup, since they would all write the same files.
type sharedFolders struct {
	mu      sync.Mutex
	folders map[string]*sharedFolder
}

type sharedFolder struct {
	turn  turn
	stamp string
}

func (f *sharedFolder) Setup() string { return f.stamp }

func (f *sharedFolder) SetSetup(stamp string) error {
	f.stamp = stamp
	return nil
}

func (s *sharedFolders) of(dir string) *sharedFolder {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.folders == nil {
		s.folders = map[string]*sharedFolder{}
	}
	if s.folders[dir] == nil {
		s.folders[dir] = &sharedFolder{turn: make(turn, 1)}
	}
	return s.folders[dir]
}

func (a *attempt) setUp(ctx context.Context) error {
	switch {
	case a.lease.GetWorkspace().GetSetup() == "":
		return nil
	case a.snapshot != nil:
		return a.setUpUnlessCached(ctx, a.snapshot.berth)
	case a.mode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT:
		folder := a.host.shared.of(a.dir)
		if err := folder.turn.take(ctx); err != nil {
			return err
		}
		defer folder.turn.give()
		return a.setUpUnlessCached(ctx, folder)
	}
	return a.runSetup(ctx)
}

func (a *attempt) setUpUnlessCached(ctx context.Context, record setupRecord) error {
	// Without a cache, nothing that setup made has survived.
	if len(a.lease.GetWorkspace().GetCache()) == 0 {
		return a.runSetup(ctx)
	}
	inputs, err := a.setupInputs()
	if err != nil {
		return faultf(heddlev1.FailureKind_FAILURE_KIND_SETUP, "read setup_inputs: %s", err)
	}
	if record.Setup() == a.setupStamp(inputs) {
		return nil
	}
	if err := record.SetSetup(""); err != nil {
		return err
	}
	if err := a.runSetup(ctx); err != nil {
		return err
	}
	return record.SetSetup(a.setupStamp(inputs))
}

func (a *attempt) runSetup(ctx context.Context) error {
	e, err := a.runCheck(ctx, a.lease.GetWorkspace().GetSetup(), heddlev1.OutputKind_OUTPUT_KIND_SETUP, heddlev1.FailureKind_FAILURE_KIND_SETUP)
	if err != nil && e.Ending != 0 {
		a.note(e)
	}
	if err != nil || a.snapshot == nil {
		return err
	}
	return blame(heddlev1.FailureKind_FAILURE_KIND_SETUP, a.snapshot.checkout.Mark(context.WithoutCancel(ctx)))
}

// setupStamp sums up what makes a cache good. That includes which of its paths
// are there, since a task may remove one, and the boot, since nothing flushes it.
func (a *attempt) setupStamp(inputs []string) string {
	workspace := a.lease.GetWorkspace()
	var present []bool
	for _, entry := range workspace.GetCache() {
		literal, _ := scope.Prefix(entry)
		_, err := os.Lstat(filepath.Join(a.dir, literal))
		present = append(present, err == nil)
	}
	return digest.Of(fmt.Appendf(nil, "%q %q %v %q %q", workspace.GetSetup(), workspace.GetCache(), present, inputs, host.BootID())).String()
}

// setupInputs returns a line for each input file, with its digest, sorted.
func (a *attempt) setupInputs() (lines []string, err error) {
	inputs := scope.Scope(a.lease.GetWorkspace().GetSetupInputs())
	if len(inputs) == 0 {
		return nil, nil
	}
	cache := scope.Scope(a.lease.GetWorkspace().GetCache())
	err = filepath.WalkDir(a.dir, func(file string, entry fs.DirEntry, err error) error {
		if err != nil || file == a.dir {
			return err
		}
		name := strings.TrimPrefix(file[len(a.dir):], "/")
		if entry.IsDir() && (entry.Name() == ".git" || cache.Contains(name) || !inputs.MayContainBelow(name)) {
			return fs.SkipDir
		}
		if !inputs.Contains(name) {
			return nil
		}
		// Stat follows a link, as setup would.
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
			return nil
		}
		sum, err := hashFile(file)
		lines = append(lines, fmt.Sprintf("%s %x", name, sum))
		return err
	})
	slices.Sort(lines)
	return lines, err
}

func hashFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hash.Sum(nil), err
}
