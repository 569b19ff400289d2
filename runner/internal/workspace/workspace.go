// Package workspace owns the folder that an attempt works in, behind one interface
// for three modes: a checkout of a snapshot, the user's own folder, and an empty one.
package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/hashicorp/go-hclog"
	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/internal/agent/conversation"
	"github.com/heddle-run/heddle/internal/agent/prompt"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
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
	// Head says what the folder is made of, and Landed describes some of its landings, by index in order.
	Head() conversation.Head
	Landed(ctx context.Context, indexes []int) ([]prompt.Landed, error)
	// SetUp runs the workspace's setup, unless what that makes is there already.
	SetUp(ctx context.Context, setup Setup) error
	// Stage removes stale artifacts, brings the inputs, and restores an agent's last change if it can.
	Stage(ctx context.Context) (resumed bool, err error)
	// Collect stores what has changed since Stage. After more work it may be called again.
	Collect(ctx context.Context) (Change, error)
	// Check calls run while the folder holds what would land, beside what setup makes of that.
	Check(ctx context.Context, setup Setup, run func() error) (Checked, error)
	// Before returns the version that a file had when the attempt began, if that is known.
	Before(path string) manifest.File
	// Readlink returns a reader of the symlinks that the attempt began with, or nil if those are not known.
	Readlink() scope.Readlink
	// Close gives the folder up, whether or not Enter has succeeded.
	Close(ending Ending) error
}

// Setup runs the workspace's setup, and writes a line to its log.
type Setup struct {
	Run  func() error
	Note func(format string, args ...any)
	// Fleeting names what Run has left in the temporary folder, which ends with the attempt.
	Fleeting func() []string
	// IsSound reports whether the sandbox has kept all that Run made, and seen its last process end.
	IsSound func() bool
}

// Ending says what a later attempt may have of a folder.
type Ending int

const (
	// Failed leaves it only what setup made.
	Failed Ending = iota
	// Succeeded leaves it the caches too.
	Succeeded
	// Discarded leaves it nothing.
	Discarded
)

// Checked is what there is to say of a check, whether or not it passed.
type Checked struct {
	// Missing are the files that the work had made or changed, and that the check did not
	// get since they will not land.
	Missing []string
	Altered Altered
}

// Altered lists the files of the workspace that a check has changed.
type Altered struct {
	// Judged belong to the change under judgement, so the check did not see what lands.
	Judged []string
	// Protected are those that the task protects.
	Protected []string
	// Others are neither those nor declared.
	Others []string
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
	// LeftOut names, by folder, the rest of what it made that does not land.
	LeftOut []string
	// Altered is set for a gate, whose work is itself a check.
	Altered Altered
	// MadeArtifact says that an artifact is the task's own, and no file of the head or input.
	MadeArtifact bool
	// CommitMessages are those of the commits that the task made in its checkout, oldest first.
	CommitMessages []string
	// Violation is why the change may not land, or nil.
	Violation error
	// Strays is set if it changed paths that are not its own, which is such a reason.
	Strays       *Strays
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
	// Key is the same for the leases whose checkouts may serve each other.
	Key string
	// Setups, if it has a folder, keeps what setup made for the runner's other checkouts.
	Setups pool.Caches
	// OwnDirs are the runner's folders.
	OwnDirs []string
	Logger  hclog.Logger
	// Path is the PATH of the attempt's processes.
	Path string
	// Conditions are what else of this host setup's result depends on.
	Conditions string
	// Project, if set, is the path of the user's project, and IsShown says that processes find a checkout there.
	Project string
	IsShown bool
	// TempDir is for what may last as long as the runner does.
	TempDir string
	// InPlace says that the folder is a person's to go on in, if a check fails.
	InPlace bool
}

// Provider makes workspaces, and keeps what those of one runner share. It is safe
// for concurrent use.
type Provider struct {
	histories *lru.Cache[historyKey, *history]
	// shared maps the folder of a direct workspace to its *sharedSetup.
	shared sync.Map
}

// These bound the manifests in memory, at some 600 bytes a file. Their blobs stay on disk.
const (
	maxCachedRuns  = 8
	maxCachedFiles = 80_000
)

// NewProvider returns a provider that knows no run yet.
func NewProvider() *Provider {
	histories, _ := lru.New[historyKey, *history](maxCachedRuns) // It refuses only a size below one.
	return &Provider{histories: histories}
}

// New returns the workspace of a lease. It does no I/O.
func (p *Provider) New(cfg Config) (Workspace, error) {
	switch mode := cfg.Lease.GetWorkspace().GetMode(); mode {
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT:
		run := cmp.Or(cfg.Lease.GetHeadOf(), cfg.Lease.GetRun())
		s := newSnapshot(cfg)
		s.history, s.releaseHistory = p.history(run, cfg.Blobs)
		if cfg.Lease.GetMerge() != nil {
			return &merging{snapshot: s}, nil
		}
		return s, nil
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_DIRECT:
		return &direct{lease: cfg.Lease, conditions: setupConditions(cfg), tempDir: cfg.TempDir, shared: &p.shared}, nil
	case heddlev1.WorkspaceMode_WORKSPACE_MODE_NONE:
		return &empty{source: source{lease: cfg.Lease, controller: cfg.Controller, blobs: cfg.Blobs}, newDir: cfg.NewDir}, nil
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
