package client_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/client"
	"github.com/heddle-run/heddle/internal/dev/e2e/embedded"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// fixture is a client of its own cluster.
type fixture struct {
	*client.Client
	*cluster
	t *testing.T
}

func newFixture(t *testing.T, options client.Options) fixture {
	c := startCluster()
	t.Cleanup(c.stop)
	options.Home = c.home
	heddle := must(client.Open(t.Context(), options))
	t.Cleanup(func() { heddle.Close() })
	return fixture{heddle, c, t}
}

func (f fixture) submission(plan string) client.Submission {
	return client.Submission{Plan: []byte(plan), Workspace: f.project}
}

func (f fixture) finish(submitted client.Submitted, err error) *heddlev1.Run {
	embedded.Check(err)
	return must(f.Wait(f.t.Context(), submitted.Run.GetId()))
}

func (f fixture) write(name, content string) {
	path := filepath.Join(f.project, name)
	embedded.Check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
}

func (f fixture) files() string {
	var files []string
	for _, entry := range must(os.ReadDir(f.project)) {
		files = append(files,
			entry.Name()+"="+strings.TrimSpace(string(must(os.ReadFile(filepath.Join(f.project, entry.Name()))))))
	}
	return strings.Join(files, " ")
}

func TestWatchResumesAcrossARestartWithNoGapOrRepeat(t *testing.T) {
	var f fixture
	var notices []bool
	f = newFixture(t, client.Options{OnReconnect: func(lost error) {
		notices = append(notices, errors.Is(lost, client.ErrUnreachable))
		if len(notices) == 1 {
			f.startController(f.controller.Address)
		}
	}})
	run := must(f.Submit(t.Context(), f.submission("tasks: [{id: a, run: sleep 600}, {id: b, after: a, run: echo}]"))).Run
	var seq uint64
	cancelled := make(chan error, 1)
	for event, err := range f.Watch(t.Context(), run.GetId()[:6], 0) {
		seq++
		if err != nil || event.GetSeq() != seq {
			t.Fatalf("event %d is %v, %v", seq, event, err)
		}
		if event.GetKind() == heddlev1.EventKind_EVENT_KIND_ATTEMPT_LEASED && event.GetTask() == "a" && len(notices) == 0 {
			f.controller.Stop()
			if err := f.CancelTask(t.Context(), run.GetId(), ""); !errors.Is(err, client.ErrInvalid) {
				t.Errorf("cancelling a task with no name gave %v", err)
			}
			go func() { cancelled <- f.CancelTask(t.Context(), run.GetId(), "a") }()
		}
	}
	ended := must(f.Status(t.Context(), run.GetId()))
	if err := <-cancelled; err != nil || ended.GetLastSeq() != seq || ended.GetCounts().GetSucceeded() != 1 ||
		!slices.Equal(notices, []bool{true, false}) {
		t.Errorf("after %d events, the notices %v and %v: %v", seq, notices, err, ended)
	}
}

func TestCancelStopsTheWholeRun(t *testing.T) {
	f := newFixture(t, client.Options{})
	submitted, err := f.Submit(t.Context(), f.submission("tasks: [{id: a, run: sleep 600}, {id: b, after: a, run: echo}]"))
	ended := f.finish(submitted, errors.Join(err, f.Cancel(t.Context(), submitted.Run.GetId())))
	if ended.GetState() != heddlev1.RunState_RUN_STATE_CANCELLED || ended.GetCounts().GetCancelled() != 2 {
		t.Errorf("the run is %v", ended)
	}
}

func TestApplyingARetryTakesBackWhatOnlyTheEarlierRunDid(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	f.write("old", "0")
	first := f.finish(f.Submit(ctx, f.submission(`tasks:
- {id: a, writes: ., run: "for f in both new old edited; do echo 1 > $f; done"}
- {id: b, run: exit 1}`)))
	if _, err := f.Apply(ctx, first.GetId(), client.ApplyOptions{}); !errors.Is(err, client.ErrInvalid) {
		t.Fatalf("applying a failed run: %v", err)
	}
	must(f.Apply(ctx, first.GetId(), client.ApplyOptions{Partial: true}))
	f.finish(f.Retry(ctx, first.GetId(), client.Submission{
		Plan: []byte(`tasks: [{id: a, writes: both, run: echo 2 > both}]`),
	}))

	f.write("edited", "mine")
	f.write("both", "mine")
	_, err := f.Apply(ctx, "last", client.ApplyOptions{})
	conflict, ok := errors.AsType[*client.ConflictError](err)
	if !ok || !errors.Is(err, client.ErrConflict) || !slices.Equal(conflict.Paths, []string{"both"}) ||
		f.files() != "both=mine edited=mine new=1 old=1" {
		t.Fatalf("got %v, and %s", err, f.files())
	}
	f.write("both", "1\n")
	must(f.Apply(ctx, "last", client.ApplyOptions{}))
	if f.files() != "both=2 edited=mine old=0" {
		t.Errorf("got %s", f.files())
	}
}

func TestApplyingARetryLeavesTheUsersFolderOrFileInAnOldPlace(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	f.write("old", "0")
	f.write("gone/old", "0")
	first := f.finish(f.Submit(ctx, f.submission(`tasks: [{id: a, writes: ., run: rm -r old gone}]`)))
	must(f.Apply(ctx, first.GetId(), client.ApplyOptions{}))
	f.finish(f.Retry(ctx, first.GetId(), client.Submission{Plan: []byte(`tasks: [{id: a, writes: new, run: echo > new}]`)}))
	f.write("old/mine", "mine")
	f.write("gone", "mine")
	applied, err := f.Apply(ctx, "last", client.ApplyOptions{})
	if err != nil || !slices.Equal(applied.Paths, []string{"new"}) {
		t.Errorf("got %v, %v", applied, err)
	}
}

func TestReadHoldsBytesToTheirReceipt(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	run := f.finish(f.Submit(ctx,
		f.submission("tasks: [{id: a, run: echo made > out; exit 1, writes: out, artifacts: out}]")))
	receipts := run.GetTasks()[0].GetAttempts()[0].GetReceipts()
	file := receipts[slices.IndexFunc(receipts, func(r *heddlev1.ArtifactReceipt) bool { return r.GetName() == "out" })]
	var content, patch strings.Builder
	if err := f.ReadReceipt(ctx, &content, file); err != nil || content.String() != "made\n" {
		t.Errorf("got %q, %v", &content, err)
	}
	file.Sha256 = strings.Repeat("0", 64)
	if err := f.ReadReceipt(ctx, io.Discard, file); err == nil ||
		!strings.Contains(err.Error(), "out of task a, attempt 1: damaged") {
		t.Errorf("got %v", err)
	}
	if err := f.Diff(ctx, &patch, run.GetId(), "a"); err != nil || !strings.Contains(patch.String(), "+made") {
		t.Errorf("the checkpoint is %q, %v", &patch, err)
	}
}

func TestAKeyNamesOneRunAndABrokenPlanNone(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	if _, err := f.Submit(ctx, f.submission("tasks: [{id: a}]")); !errors.Is(err, client.ErrInvalid) {
		t.Errorf("got %v", err)
	}
	s := f.submission("tasks: [{id: a, run: echo}]")
	s.IdempotencyKey = "k"
	first := must(f.Submit(ctx, s))
	second := must(f.Submit(ctx, s))
	runs := must(f.Runs(ctx, client.RunFilter{}))
	if len(runs) != 1 || first.Repeated || !second.Repeated || second.Run.GetId() != first.Run.GetId() {
		t.Errorf("got %v, then %v, and the runs %v", first, second, runs)
	}
}

func TestATokenIsSpentOnceForAHomeThatIsNeverPacked(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	options := client.Options{
		Home: filepath.Join(f.project, "state"), Token: f.controller.Token(heddlev1.CallerKind_CALLER_KIND_USER),
	}
	must(client.Open(ctx, options)).Close()
	user := must(client.Open(ctx, options))
	defer user.Close()
	run := f.finish(user.Submit(ctx, f.submission("tasks: [{id: a, run: test ! -e state}]")))
	if run.GetState() != heddlev1.RunState_RUN_STATE_SUCCEEDED {
		t.Errorf("got %v", run)
	}
	options.Home = t.TempDir()
	if _, err := client.Open(ctx, options); !errors.Is(err, client.ErrDenied) {
		t.Errorf("a used token gave %v", err)
	}
}

func TestALaptopWithoutTheProgramSaysSo(t *testing.T) {
	_, err := client.Open(t.Context(), client.Options{Home: t.TempDir()})
	if !errors.Is(err, client.ErrUnreachable) || !strings.Contains(err.Error(), "install it") {
		t.Errorf("got %v", err)
	}
}

func TestCancelTaskTakesTheNameOfAForEach(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	submitted, err := f.Submit(ctx, f.submission("tasks: [{id: ask, for_each: [a, b], approval: 'Go?'}]"))
	ended := f.finish(submitted, errors.Join(err, f.CancelTask(ctx, submitted.Run.GetId(), "ask")))
	if ended.GetCounts().GetCancelled() != 2 {
		t.Errorf("the run is %v", ended)
	}
}

func TestCheckForecastsAndStartsNothing(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	forecast := must(f.Check(ctx, f.submission(`tasks:
- {id: a, run: echo, writes: src}
- {id: b, role: worker, prompt: Write src/b., writes: src/b}`)))
	if fmt.Sprint(forecast.Batches, forecast.Turns, forecast.InPlace) != "[[a] [b]] [{b a src}] [b]" {
		t.Errorf("got %+v", forecast)
	}
	if runs := must(f.Runs(ctx, client.RunFilter{})); len(runs) != 0 {
		t.Errorf("it started %v", runs)
	}
}

func TestTheReportComesInEachFormat(t *testing.T) {
	f := newFixture(t, client.Options{})
	ctx := t.Context()
	run := f.finish(f.Submit(ctx, f.submission("tasks: [{id: a, run: echo > made.txt, writes: made.txt}]")))
	for format, start := range map[client.ReportFormat]string{
		client.ReportText: "Product", client.ReportMarkdown: "# ", client.ReportJSON: "{", client.ReportHTML: "<!",
	} {
		var report strings.Builder
		embedded.Check(f.Report(ctx, &report, run.GetId(), format))
		if !strings.HasPrefix(report.String(), start) || !strings.Contains(report.String(), "made.txt") {
			t.Errorf("the report as %s is:\n%s", format, &report)
		}
	}
}
