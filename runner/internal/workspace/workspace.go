// Package workspace owns the folder that an attempt works in, behind one interface
// for three modes: a checkout of a snapshot, the user's own folder, and an empty one.
package workspace

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/hashicorp/go-hclog"
	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/realpath"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/pool"
)

// Workspace is the folder of one attempt. Its methods are listed in the order of
// their use, and none is called while a process of the attempt runs.
type Workspace interface {
	// Enter provides the folder.
	Enter(ctx context.Context) (Folder, error)
	// Reenter takes the place of all steps up to Stage, for a folder that an earlier
	// process has staged at dir.
	Reenter(ctx context.Context, dir string) (Folder, error)
	// UnusableCheckpoint returns the last attempt's change as a diff, if Stage cannot restore it.
	UnusableCheckpoint(ctx context.Context) (string, error)
	// SetUp calls run, unless what the workspace's setup makes is there already.
	SetUp(ctx context.Context, run func() error) error
	// Stage removes stale artifacts, and restores the last attempt's change if it can.
	Stage() (resumed bool, err error)
	// Collect stores what has changed since Stage.
	Collect(ctx context.Context) (Change, error)
	// Disown keeps what was written after Collect from counting as the task's work
	// when the folder is collected again.
	Disown(ctx context.Context) error
	// Before returns the version that a file had when the attempt began, if that is known.
	Before(path string) manifest.File
	// Close gives the folder up, whether or not Enter has succeeded. With discard,
	// nothing of it is kept for a later attempt.
	Close(discard bool) error
}

// Folder is where an attempt's processes work.
type Folder struct {
	Paths launch.Paths
	// Lock, if set, keeps other attempts out for as long as any process has it open.
	Lock *os.File
	// Secrets are those of its included files.
	Secrets []mask.Secret
}

// Change is what an attempt did to its workspace.
type Change struct {
	// Files is the change inside the task's scope. It lands, or after a failure is the
	// next attempt's checkpoint.
	Files manifest.Changeset
	// Stored is the blob that encodes Files, or nil if there is nothing that could land.
	Stored *digest.Ref
	// Discarded are the paths that a task without writes has changed.
	Discarded []string
	// Violation is why the change may not land, or nil.
	Violation    error
	Reservations []*heddlev1.Reservation
}

// Config is what a workspace needs.
type Config struct {
	Lease      *heddlev1.Lease
	Controller grpc.ClientConnInterface
	// Blobs must be set for a snapshot.
	Blobs *blob.Store
	// TakeCheckout finds the place for a snapshot's checkout, and NewDir makes an empty folder.
	TakeCheckout func() (*pool.Place, error)
	NewDir       func() (string, error)
	// OwnDirs are the runner's folders.
	OwnDirs []string
	Logger  hclog.Logger
}

// Provider makes workspaces, and keeps what those of one runner share. It is safe
// for concurrent use.
type Provider struct {
	histories *lru.Cache[historyKey, *history]
	// shared maps the folder of a direct workspace to its *sharedSetup.
	shared sync.Map
}

// maxCachedRuns bounds the manifests in memory. Their blobs stay on disk.
const maxCachedRuns = 8

// NewProvider returns a provider that knows no run yet.
func NewProvider() *Provider {
	histories, _ := lru.New[historyKey, *history](maxCachedRuns) // It refuses only a size below one.
	return &Provider{histories: histories}
}

// New returns the workspace of a lease. It does no I/O.
func (p *Provider) New(cfg Config) (Workspace, error) {
	switch mode := cfg.Lease.GetWorkspace().GetMode(); mode {
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT:
		return newSnapshot(cfg, p.history(cfg.Lease.GetRun(), cfg.Blobs)), nil
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT:
		return &direct{spec: cfg.Lease.GetWorkspace(), shared: &p.shared}, nil
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_NONE:
		return &empty{artifacts: cfg.Lease.GetTask().GetArtifacts(), newDir: cfg.NewDir}, nil
	default:
		return nil, fmt.Errorf("this runner does not know the workspace mode %s; upgrade it", mode)
	}
}

// CheckClaims hands a lease back if its claims no longer cover what it would write.
func CheckClaims(lease *heddlev1.Lease) error {
	if spec := lease.GetWorkspace(); spec.GetMode() == heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT {
		if err := realpath.CheckFolder(spec.GetPath()); err != nil {
			return fault.Interrupted(err.Error())
		}
	}
	for _, claimed := range lease.GetRealPaths() {
		now, err := realpath.Resolve(claimed.GetAsked())
		if err != nil {
			return fault.Interrupted(err.Error())
		}
		if now != claimed.GetResolved() {
			return fault.Interrupted(fmt.Sprintf("%s now leads to %s, and was claimed as %s",
				claimed.GetAsked(), now, claimed.GetResolved()))
		}
	}
	return nil
}
