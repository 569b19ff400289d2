package controlplane_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/blob/transfer"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// withArtifacts returns a success that has these artifacts.
func (w *worker) withArtifacts(lease *heddlev1.Lease, artifacts files) *heddlev1.AttemptResult {
	blobs := blob.Memory{}
	result := succeeded(lease, "", nil, blobs)
	for _, path := range slices.Sorted(maps.Keys(artifacts)) {
		ref := blobs.Add([]byte(artifacts[path]))
		result.Outputs = append(result.Outputs, &heddlev1.Output{Receipt: &heddlev1.ArtifactReceipt{
			Name:     path,
			Kind:     heddlev1.OutputKind_OUTPUT_KIND_FILE,
			Path:     []byte(path),
			FileKind: heddlev1.FileKind_FILE_KIND_REGULAR,
			Sha256:   ref.Digest.String(),
			Size:     ref.Size,
		}})
	}
	w.upload(lease.GetAttempt(), blobs)
	return result
}

func TestInputsAreTheArtifactsOfTheNamedTasksAndNoOthers(t *testing.T) {
	c := startController(t)
	w := c.join(asRunner, "one").attach()
	made := map[string]files{
		"early": {"dist/app": "old app", "dist/lib/a": "a", "dist/only": "only"},
		"late":  {"dist/app": "new app", "dist/lib": "a file now"},
		"apart": {"dist/private": "private"},
	}
	user := task("user")
	user.Inputs = []string{"early", "late"}
	user.Needs = []string{"early", "late", "apart"}
	tasks := []*heddlev1.TaskSpec{user}
	for id := range made {
		maker := task(id)
		maker.Artifacts = []string{"dist"}
		tasks = append(tasks, maker)
	}
	run := c.admin.submit(nil, tasks...)
	for range made {
		lease := w.lease()
		w.report(w.withArtifacts(lease, made[lease.GetTask().GetId()]))
	}

	check := func(lease *heddlev1.Lease) {
		t.Helper()
		source := transfer.Remote{Client: w, Attempt: lease.GetAttempt()}.Source(t.Context())
		var got []string
		for _, receipt := range must(w.GetInputs(t.Context(), &heddlev1.GetInputsRequest{Attempt: lease.GetAttempt()})).GetReceipts() {
			content := must(blob.Read(source, must(digest.Parse(receipt.GetSha256())), 100))
			got = append(got, fmt.Sprintf("%s=%s", receipt.GetPath(), content))
		}
		if want := []string{"dist/app=new app", "dist/lib=a file now", "dist/only=only"}; !slices.Equal(got, want) {
			t.Errorf("the inputs are %q, want %q", got, want)
		}
		if _, err := blob.Read(source, digest.Of([]byte("private")), 100); !strings.Contains(fmt.Sprint(err), "not part of run") {
			t.Errorf("reading another task's artifact gave %v", err)
		}
	}
	lease := w.lease()
	check(lease)
	failure := w.success(lease, "", nil)
	failure.ExitCode = new(int32(1))
	w.report(failure)
	must(c.admin.SubmitRun(t.Context(), &heddlev1.SubmitRunRequest{Id: "theretry", RetryOf: run}))
	retried := w.lease()
	check(retried)
	if lease.GetOwner() == "" || retried.GetOwner() != lease.GetOwner() {
		t.Errorf("the owner was %q, and is %q", lease.GetOwner(), retried.GetOwner())
	}
}

func TestWhatWasLeftOutOrUnchangedIsRecordedWithinLimits(t *testing.T) {
	c := startController(t)
	w := c.join(asRunner, "one").attach()
	run := c.admin.submit(nil, task("t"))
	result := w.success(w.lease(), "", nil)
	result.Unchanged = strings.Repeat("why ", 1<<10)
	result.LeftOut = &heddlev1.PathSample{Paths: slices.Repeat([]string{"lib/"}, 150), Total: 150}
	w.report(result)
	got := c.admin.task(run, "t").GetAttempts()[0]
	if len(got.GetUnchanged()) != 2<<10 || len(got.GetLeftOut().GetPaths()) != 100 || got.GetLeftOut().GetTotal() != 150 {
		t.Errorf("the attempt is %v", got)
	}
}
