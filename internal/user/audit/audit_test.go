package audit

import (
	"testing"

	"github.com/heddle-run/heddle/internal/user/output"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestAReceiptMustNameItsOwnAttempt(t *testing.T) {
	kept := output.Attempt{
		Attempt: &heddlev1.Attempt{Id: "x", Runner: "r", Head: 2},
		Run:     "retry",
		Task:    &heddlev1.Task{Id: "t", KeptFrom: "first"},
	}
	for i, change := range []func(*heddlev1.ArtifactReceipt){
		func(*heddlev1.ArtifactReceipt) {},
		func(r *heddlev1.ArtifactReceipt) { r.Run = "retry" },
		func(r *heddlev1.ArtifactReceipt) { r.Task = "u" },
		func(r *heddlev1.ArtifactReceipt) { r.Attempt = "y" },
		func(r *heddlev1.ArtifactReceipt) { r.Runner = "s" },
		func(r *heddlev1.ArtifactReceipt) { r.Head = 1 },
	} {
		receipt := &heddlev1.ArtifactReceipt{Run: "first", Task: "t", Attempt: "x", Runner: "r", Head: 2}
		change(receipt)
		if err := checkBinding(kept, receipt); (err == nil) != (i == 0) {
			t.Errorf("%v: got %v", receipt, err)
		}
	}
}
