package controlplane_test

import (
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// withConversation returns the success of an agent that has left one.
func (w *worker) withConversation(lease *heddlev1.Lease, text string) *heddlev1.AttemptResult {
	blobs := blob.Memory{}
	result := succeeded(lease, "", nil, blobs)
	ref := blobs.Add([]byte(text))
	result.Outputs = append(result.Outputs, inline(heddlev1.OutputKind_OUTPUT_KIND_ANSWER, "done"),
		&heddlev1.Output{Receipt: &heddlev1.ArtifactReceipt{
			Kind: heddlev1.OutputKind_OUTPUT_KIND_CONVERSATION, Sha256: ref.Digest.String(), Size: ref.Size,
		}})
	w.upload(lease.GetAttempt(), blobs)
	return result
}

func TestAConversationIsItsOwnTasksAndGoesWithItsRuns(t *testing.T) {
	const thoughts, doubts = "the worker's thoughts", "the gate's doubts"
	c := startController(t)
	w := c.join(asRunner, "one").attach()
	read := func(lease *heddlev1.Lease) error {
		source := transfer.Remote{Client: w.caller, Attempt: lease.GetAttempt()}.Source(t.Context())
		_, err := blob.Read(source, digest.Of([]byte(thoughts)), blob.MaxBytes)
		return err
	}
	judge := func() {
		t.Helper()
		lease := w.lease()
		if got := lease.GetConversationSha256(); got != "" {
			t.Errorf("the gate is given the conversation %s", got)
		}
		wantCode(t, "the gate reads the worker's", read(lease), codes.PermissionDenied)
		result := w.withConversation(lease, doubts)
		result.Verdict = heddlev1.Verdict_VERDICT_PASS
		w.report(result)
	}
	gate := agent("gate")
	gate.Gate = true
	gate.Needs = []string{"work"}
	first := c.admin.submit(files{"f": "x"}, agent("work", "a"), gate)
	w.report(w.withConversation(w.lease(), thoughts))
	judge()

	must(c.admin.SubmitRun(t.Context(), &heddlev1.SubmitRunRequest{Id: "theretry", RetryOf: first, Redo: []string{"work"}}))
	lease := w.lease()
	if got := lease.GetConversationSha256(); got != digest.Of([]byte(thoughts)).String() {
		t.Errorf("the retry is given the conversation %q", got)
	}
	wantCode(t, "the worker reads its own", read(lease), codes.OK)
	result := w.success(lease, "", nil)
	result.Outputs = append(result.Outputs, inline(heddlev1.OutputKind_OUTPUT_KIND_ANSWER, "done"))
	w.report(result)
	judge()

	if c.admin.collect(1); !c.admin.holds(thoughts) {
		t.Error("the retry has lost its conversation")
	}
	c.restore(c.admin.backup(func() {}), c.admin)
	if !c.admin.holds(thoughts) {
		t.Error("the backup lacks the conversation")
	}
	if c.admin.collect(0); c.admin.holds(thoughts) || c.admin.holds(doubts) {
		t.Error("a conversation has outlived its runs")
	}
}
