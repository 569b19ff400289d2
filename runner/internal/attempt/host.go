// Package attempt owns the steps of one attempt, in order, from its lease to a result
// that is durable. Start at steps.go.
package attempt

import (
	"path/filepath"
	"strconv"
	"sync"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/inventory"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/digest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/agent"
	"github.com/heddle-run/heddle/runner/internal/pool"
	"github.com/heddle-run/heddle/runner/internal/producers"
	"github.com/heddle-run/heddle/runner/internal/sandbox"
	"github.com/heddle-run/heddle/runner/internal/spool"
	"github.com/heddle-run/heddle/runner/internal/upload"
	"github.com/heddle-run/heddle/runner/internal/workspace"
)

// Folders in Host.Dir.
const (
	tempDir        = "tmp"
	supervisorsDir = "supervisors"
)

// Host is what the attempts of one runner share. Make it with NewHost, and fill in the rest.
type Host struct {
	// Name is the runner's, and Dir the real path of its state folder.
	Name, Dir   string
	Environment environ.Environment
	Tools       *inventory.Inventory
	// GatewayURL is the runner's FAIGATE_BASE_URL, or empty.
	GatewayURL string
	// Roster has every secret to hide, those of Environment included.
	Roster     *producers.Roster
	Spool      *spool.Spool
	Blobs      *pool.Blobs
	Checkouts  pool.Pool
	Setups     pool.Caches
	Sandbox    *sandbox.Machine
	Repos      Repositories
	Controller grpc.ClientConnInterface
	Logger     hclog.Logger
	// Deadline is when attempts end unless the controller is heard again.
	Deadline supervise.Deadline

	workspaces *workspace.Provider
	listings   *agent.Listings
	// views maps the id of an attempt whose edits can be seen to its *view.
	views sync.Map
}

// NewHost returns a host with empty caches.
func NewHost(dir string, env environ.Environment, tools *inventory.Inventory, logger hclog.Logger) *Host {
	h := &Host{
		Dir:         dir,
		Environment: env,
		Tools:       tools,
		Logger:      logger,
		workspaces:  workspace.NewProvider(),
		listings:    agent.NewListings(),
	}
	h.OpenSandbox(sandbox.Config{Mode: heddlev1.SandboxMode_SANDBOX_MODE_OFF})
	return h
}

// Uploader returns what gives the controller the blobs of this host's results.
func (h *Host) Uploader() upload.Uploader {
	return upload.Uploader{
		Spool:      h.Spool,
		Blobs:      h.Blobs,
		Controller: heddlev1.NewBlobServiceClient(h.Controller),
		Secrets:    h.Roster.Secrets,
		Logger:     h.Logger,
	}
}

// Forget drops what was kept for a result that the controller has answered.
func (h *Host) Forget(attempt string) {
	h.Spool.Drop(attempt)
	h.Blobs.Return(attempt)
}

// record reports whether the result is durable. If not, it is sent all the same.
func (h *Host) record(result *heddlev1.AttemptResult) bool {
	err := h.Spool.Finish(result)
	if err != nil {
		h.Logger.Error("a result is held only in memory",
			"run", result.GetRun(), "task", result.GetTask(), "attempt", result.GetAttempt(), "error", err)
	}
	return err == nil
}

// marker is the variable that an attempt's processes carry. It depends on the
// folder, so that a copy of a live runner's state does not kill that runner's work.
func (h *Host) marker(attempt string) string {
	return "HEDDLE_MARKER=" + digest.Of([]byte(h.Dir + "\x00" + attempt)).String()[:32]
}

// OpenSandbox finds out how the host's tasks can be confined. Until then they are not.
// It takes the mode, the folders to hide and the caches from config.
func (h *Host) OpenSandbox(config sandbox.Config) {
	config.Dir = filepath.Join(h.Dir, tempDir)
	config.NoticeDir = h.noticeDir
	config.Variables = h.Environment.Variables
	h.Sandbox = sandbox.Open(config)
}

// Slot runs one attempt at a time.
type Slot struct {
	number int
	box    *sandbox.Box
	// checkouts keep it to one, since a sandbox that was built for that can serve again.
	checkouts pool.Regular
}

// NewSlot returns a slot. No two at a time may have the same number.
func (h *Host) NewSlot(number int) *Slot { return &Slot{number: number, box: h.Sandbox.NewBox(number)} }

// Close ends an idle slot's supervisor.
func (s *Slot) Close() { s.box.Close() }

func (h *Host) noticeDir(slot int) string {
	return filepath.Join(h.Dir, supervisorsDir, strconv.Itoa(slot))
}
