package admit

import (
	"strings"
	"testing"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	"github.com/heddle-run/heddle/controlplane/internal/store/record"
	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/plan"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const nightly = `
tasks:
- {id: survey, prompt: Look., writes: []}
- {id: api, needs: survey, prompt: Fix., writes: api}
- {id: web, needs: survey, prompt: Fix., writes: web}
- {id: flaky, prompt: Try., writes: extra, allow_failure: true}
- {id: format, needs: api, run: format, writes: gen}
- {id: build, needs: [format, web], run: make, artifacts: dist}
- {id: e2e, inputs: build, gate: true, run: test}
- {id: lint, needs: api, run: lint}
- {id: deploy, needs: e2e, run: deploy, max_retries: 0}
`

// memoryChangesets has each under the name of the file that it adds.
type memoryChangesets struct{}

func added(path string) manifest.Changeset {
	file := manifest.File{Kind: heddlev1.FileKind_FILE_KIND_REGULAR, Digest: digest.Of([]byte(path)), Size: 1}
	return manifest.Changeset{{Path: path, After: file}}
}

func (memoryChangesets) Changeset(path string) (manifest.Changeset, error) { return added(path), nil }
func (memoryChangesets) Put([]byte) (string, error)                        { return "stored", nil }

// afterNight is a run of a plan in which flaky failed, and all else succeeded.
func afterNight(t *testing.T, text string) Retry {
	p, err := plan.Parse("plan.yaml", []byte(text), plan.Options{})
	if err != nil {
		t.Fatal(err)
	}
	work, err := ledger.Prepare(p)
	if err != nil {
		t.Fatal(err)
	}
	earlier := FinishedRun{
		Record: &record.Run{Status: &heddlev1.Run{Id: "night", State: heddlev1.RunState_RUN_STATE_SUCCEEDED}},
		Work:   work,
		Tasks:  map[int]*record.Task{},
	}
	for i, spec := range work.Specs() {
		rec := &record.Task{Status: work.Describe(i)}
		earlier.Tasks[i] = rec
		rec.Status.State = heddlev1.TaskState_TASK_STATE_FAILED
		if spec.GetId() == "flaky" {
			continue
		}
		rec.Status.State = heddlev1.TaskState_TASK_STATE_SUCCEEDED
		rec.Success = &record.Success{Head: uint32(len(earlier.Landings))}
		if rec.Landed = len(spec.GetWrites()) > 0; rec.GetLanded() {
			earlier.Landings = append(earlier.Landings,
				&heddlev1.Landing{Task: spec.GetId(), ChangesetSha256: spec.GetWrites()[0] + "/file"})
		}
	}
	return Retry{Earlier: earlier, Work: work, Blobs: memoryChangesets{}}
}

func runsAgain(r Retry) string {
	_, inheritance, err := r.Decide()
	if err != nil {
		return err.Error()
	}
	var ids []string
	for i, spec := range r.Work.Specs() {
		if inheritance.GetTasks()[uint32(i)].GetKept() == nil {
			ids = append(ids, spec.GetId())
		}
	}
	return strings.Join(ids, " ")
}

func TestWhatRunsAgainInARevisionAndARebase(t *testing.T) {
	base := func(touched ...string) *manifest.Manifest {
		tree := &manifest.Manifest{}
		for _, path := range touched {
			if err := tree.Apply(added(path)); err != nil {
				t.Fatal(err)
			}
		}
		return tree
	}
	api := &heddlev1.Revision{Tasks: []string{"api"}}
	for _, tc := range []struct {
		name     string
		revision *heddlev1.Revision
		base     *manifest.Manifest
		upkeep   bool
		want     string
	}{
		{"a revision", api, nil, false, "api format build e2e lint"},
		{"a review", api, nil, true, "api format build e2e"},
		{"a rebase without a conflict", nil, base("other"), false, "flaky build e2e lint"},
		{"a rebase with one", nil, base("web/file"), false, "web flaky build e2e lint"},
		{"a folder where a task made a file", nil, base("web/file/below"), false, "web flaky build e2e lint"},
		{"a conflict on the pull request", nil, base("api/file"), true, "api format build e2e"},
	} {
		r := afterNight(t, nightly)
		r.Revision, r.Base, r.Upkeep = tc.revision, tc.base, tc.upkeep
		if got := runsAgain(r); got != tc.want {
			t.Errorf("%s: these run: %s; want %s", tc.name, got, tc.want)
		}
	}
}

func TestUpkeepStartsNoTaskTwiceThatIsToStartOnce(t *testing.T) {
	r := afterNight(t, strings.Replace(nightly, "run: test", "run: test, max_retries: 0", 1))
	r.Revision, r.Upkeep = &heddlev1.Revision{Tasks: []string{"api"}}, true
	if got := runsAgain(r); !strings.Contains(got, "task e2e would have to run again") {
		t.Errorf("got %s", got)
	}
}

func TestACommentGoesToTheAgentThatWroteItsPath(t *testing.T) {
	for paths, want := range map[string]string{
		"":                  "api web",
		"web/file":          "web",
		"web/file api/file": "api web",
		"api/untouched":     "api",
		"gen/file":          "no agent of run night has changed gen/file, or has it in its `writes`",
	} {
		ids, err := afterNight(t, nightly).Agents(&heddlev1.Revision{Paths: strings.Fields(paths)})
		got := strings.Join(ids, " ")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", paths, got, want)
		}
	}
}
