package admit

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestStoredPlanOfANewerReleaseStopsItsRun(t *testing.T) {
	task := &heddlev1.TaskSpec{Id: "t", Work: &heddlev1.TaskSpec_Run{Run: "true"}}
	task.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	p := &heddlev1.Plan{Tasks: []*heddlev1.TaskSpec{task}}
	data, err := proto.Marshal(p)
	if err != nil {
		t.Fatal(err)
	}
	work, err := ledger.Prepare(p)
	if err != nil {
		t.Fatal(err)
	}
	db, err := store.Open(filepath.Join(t.TempDir(), "db"), "a test")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()

	// The ledger stands in for a newer controller, which would have admitted the plan.
	blobs, now := blob.Memory{}, time.Now()
	newer := ledger.New(ledger.Config{}, ledger.Stored{}, now)
	request := &heddlev1.SubmitRunRequest{Id: "r", PlanSha256: blobs.Add(data).Digest.String()}
	newer.Runs.Submit(now, ledger.Submission{Request: request, Work: work})
	if err := db.Commit(newer.Flush(now).Change); err != nil {
		t.Fatal(err)
	}

	stored, err := LoadLedger(db, blobs)
	if err != nil {
		t.Fatal(err)
	}
	finished := ledger.New(ledger.Config{}, stored, now).Flush(now).Finished
	if len(finished) != 1 || !strings.Contains(finished[0].GetReason(), "upgrade the controller again") {
		t.Errorf("the runs that ended are %v", finished)
	}
}
