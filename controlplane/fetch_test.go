package controlplane_test

import (
	"crypto/rand"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/wire/link"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// A runner sends only what it believes that the controller lacks, and a sweep can prove it wrong.
func TestAFetchThatNamesWhatTheControllerLacksIsTriedAgain(t *testing.T) {
	for name, tc := range map[string]struct {
		planSHA256 string
		kind       heddlev1.FailureKind
		final      bool
	}{
		"bytes that are not there": {digest.Of([]byte("gone")).String(),
			heddlev1.FailureKind_FAILURE_KIND_EVIDENCE, false},
		"what no other try would mend": {"no digest",
			heddlev1.FailureKind_FAILURE_KIND_REFUSED, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := startController(t)
			w := c.join(asRunner, "one").attachGranted()
			must(c.admin.SubmitRun(t.Context(), &heddlev1.SubmitRunRequest{Id: "fetchedtwice", Repo: shopURL, PlanPath: "heddle.yaml"}))
			lease := w.lease()
			result := w.success(lease, "", nil)
			result.Fetched = &heddlev1.Fetched{PlanSha256: tc.planSHA256}
			w.report(result)
			task := c.admin.task(lease.GetRun(), lease.GetTask().GetId())
			if task.GetAttempts()[0].GetFailure().GetKind() != tc.kind ||
				(task.GetState() == heddlev1.TaskState_TASK_STATE_FAILED) != tc.final {
				t.Errorf("the task is %v", task)
			}
		})
	}
}

// submitOnShop submits an approval and then an agent with this prompt, and does the run's fetch.
func (w *worker) submitOnShop(by *caller, req *heddlev1.SubmitRunRequest, prompt string) {
	approval := &heddlev1.TaskSpec{Id: "ok", Work: &heddlev1.TaskSpec_Approval{Approval: "Go on?"}, Gate: true}
	work := agent("work", "a")
	work.Work = &heddlev1.TaskSpec_Prompt{Prompt: prompt}
	work.Needs = []string{"ok"}
	p := plan.Uncompiled(&heddlev1.Fetch{Repo: shopURL})
	p.Tasks = append(p.Tasks, approval, work)
	blobs := blob.Memory{}
	req.PlanSha256 = blobs.Add(must(proto.Marshal(p))).Digest.String()
	by.upload("", blobs)
	must(by.SubmitRun(w.t.Context(), req))

	lease := w.lease()
	tree := manifest.Encode(creating(blobs, files{"f": "x"}), blobs.Add)
	w.upload(lease.GetAttempt(), blobs)
	result := w.success(lease, "", nil)
	result.Fetched = &heddlev1.Fetched{Snapshot: &heddlev1.Snapshot{TreeSha256: tree.String()}}
	w.report(result)
}

// What such a rebase keeps is decided only after its fetch, when the request is long gone.
func TestARebaseOntoARepositoryHeedsWhoAskedAndHow(t *testing.T) {
	for name, tc := range map[string]struct{ ci, fresh bool }{
		"a person":         {},
		"a person, afresh": {fresh: true},
		"a CI job":         {ci: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := startController(t)
			w := c.join(asRunner, "one").attachGranted()
			approve := func(run string) {
				must(c.admin.DecideApproval(t.Context(), &heddlev1.DecideApprovalRequest{
					Run: run, Task: "ok", Verdict: heddlev1.Verdict_VERDICT_PASS,
				}))
			}
			w.submitOnShop(c.admin, &heddlev1.SubmitRunRequest{Id: "approved"}, "what was approved")
			approve("approved")
			w.report(w.withConversation(w.lease(), "its thoughts"))

			token := must(c.admin.CreateToken(t.Context(), &heddlev1.CreateTokenRequest{
				Secret: []byte(rand.Text()[:16]), Kind: heddlev1.CallerKind_CALLER_KIND_USER, Ci: tc.ci,
				Uses: 1, Ttl: durationpb.New(time.Hour),
			})).GetText()
			identity := must(link.Join(t.Context(), link.JoinRequest{
				Token: token, Name: "other", File: filepath.Join(t.TempDir(), "identity"),
			}))
			rebase := &heddlev1.SubmitRunRequest{Id: "therebase", RetryOf: "approved", Rebase: true, Fresh: tc.fresh}
			w.submitOnShop(newCaller(t, must(identity.Dial())), rebase, "something else")

			approval := c.admin.task("therebase", "ok")
			if askedAgain := approval.GetKeptFrom() == ""; askedAgain != tc.ci {
				t.Fatalf("the approval is %v", approval)
			}
			if tc.ci {
				approve("therebase")
			}
			if got := w.lease().GetConversationSha256(); (got == "") != tc.fresh {
				t.Errorf("the agent is given the conversation %q", got)
			}
		})
	}
}
