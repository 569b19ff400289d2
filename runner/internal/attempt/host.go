// Package attempt owns one attempt, from its lease to a result that is durable
// and whose blobs the controller has.
package attempt

import (
	"path/filepath"
	"strconv"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/inventory"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/pool"
	"github.com/heddle-run/heddle/runner/internal/producers"
	"github.com/heddle-run/heddle/runner/internal/spool"
)

// Folders in Host.Dir.
const (
	scratchDir     = "tmp"
	supervisorsDir = "supervisors"
)

// Host is what the attempts of one runner share. It must not be copied.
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
	Controller grpc.ClientConnInterface
	Logger     hclog.Logger
	// Deadline is when attempts end unless the controller is heard again.
	Deadline supervise.Deadline

	heads    heads
	listings listings
	shared   sharedFolders
}

// Forget drops what was kept for a result that the controller has answered.
func (h *Host) Forget(attempt string) {
	h.Spool.Drop(attempt)
	h.Blobs.Return(attempt)
}

// Slot runs one attempt at a time.
type Slot struct {
	number     int
	supervisor supervise.Supervisor
	vacant     *vacant
}

// NewSlot returns a slot. No two at a time may have the same number.
func (h *Host) NewSlot(number int) *Slot {
	return &Slot{number: number, supervisor: supervise.Supervisor{Post: h.post(number)}}
}

// Close ends an idle slot's supervisor.
func (s *Slot) Close() { s.supervisor.Close() }

func (h *Host) post(slot int) string {
	return filepath.Join(h.Dir, supervisorsDir, strconv.Itoa(slot))
}

// marker is the variable that an attempt's processes carry. It depends on the
// folder, so that a copy of a live runner's state does not kill that runner's work.
func (h *Host) marker(attempt string) string {
	return "HEDDLE_MARKER=" + digest.Of([]byte(h.Dir + "\x00" + attempt)).String()[:32]
}

func (h *Host) service() heddlev1.RunnerServiceClient {
	return heddlev1.NewRunnerServiceClient(h.Controller)
}

func (h *Host) remote(attempt string) transfer.Remote {
	return transfer.Remote{Client: heddlev1.NewBlobServiceClient(h.Controller), Attempt: attempt}
}
