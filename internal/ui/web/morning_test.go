package web

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/internal/user/runs"
	"github.com/heddle-run/heddle/internal/user/submit"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func (s site) finish(run string) *heddlev1.Run {
	return must(runs.Wait(s.t.Context(), s.conn, must(runs.Get(s.t.Context(), s.conn, run))))
}

// view is how a view looks when it is opened.
func (s site) view(path string) string { return s.watch(path).until("").Whole }

// inOrder checks that HTML has some texts, one after the other.
func inOrder(t *testing.T, html string, texts ...string) {
	t.Helper()
	rest := html
	for _, text := range texts {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			t.Errorf("%q is missing, or comes too early, in:\n%.6000s", text, html)
			return
		}
	}
}

func lacks(t *testing.T, html string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(html, text) {
			t.Errorf("%q is in:\n%.6000s", text, html)
		}
	}
}

func TestTheInboxHasWhatNeedsAPersonUntilThatIsDone(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	failed := s.submit("tasks: [{id: a, approval: 'Go?'}]")
	s.post("reject", url.Values{"run": {failed}, "task": {"a"}, "round": {"1"}}, http.StatusOK, "Rejected")
	s.finish(failed)
	waiting := s.submit(`tasks:
- {id: later, needs: ship, approval: 'Not yet?'}
- {id: ship, approval: 'Ship **it**?'}
- {id: each, for_each: [a, b, c, d, e, f, g, h, i, j, k], approval: 'And {{item}}?'}`)

	inbox := s.watch("/")
	html := inbox.until("needy:" + waiting).Whole
	inOrder(t, html, "(2) Inbox", "Ship <strong>it</strong>?", `data-round="1"`, "9 more tasks", "failure:"+failed)
	lacks(t, html, "Not yet?")
	inOrder(t, s.view("/runs"), waiting+`" class="needy"`, "needs approval", failed)
	lacks(t, s.view("/runs?state=needs+a+person"), failed)
	inOrder(t, s.view("/runs/"+waiting), "needs approval", "12 tasks need a person")
	lacks(t, s.view("/runs/"+waiting+"/tasks?state=needs+a+person"), "row:later")

	s.post("cancel", url.Values{"run": {waiting}}, http.StatusOK, "Cancelling")
	s.post("retry", url.Values{"run": {failed}}, http.StatusOK, "Started")
	retry := must(runs.Retries(t.Context(), s.conn, failed))[0].GetId()
	s.post("approve", url.Values{"run": {retry}, "task": {"a"}, "round": {"1"}}, http.StatusOK, "Approved")
	inbox.until("Nothing needs you")
	s.finish(retry)
	inOrder(t, s.view("/runs/"+failed), `retried by <a href="/runs/`+retry, "succeeded")
	inOrder(t, s.view("/runs/"+retry), `retries <a href="/runs/`+failed)
}

func TestWhichFailuresStayInTheInbox(t *testing.T) {
	const succeeded, failed = heddlev1.RunState_RUN_STATE_SUCCEEDED, heddlev1.RunState_RUN_STATE_FAILED
	now := time.Now()
	listed := []*heddlev1.Run{
		{Id: "tonight", State: failed, Trigger: "nightly"},
		{State: succeeded, Trigger: "nightly"},
		{Id: "mended", State: failed, Trigger: "nightly"},
		{State: succeeded, Trigger: "label", Issue: 2},
		{Id: "another-issue", State: failed, Trigger: "label", Issue: 1},
		{State: succeeded},
		{Id: "again", State: failed, RetryOf: "retried"},
		{Id: "retried", State: failed},
		{Id: "cancelled", State: heddlev1.RunState_RUN_STATE_CANCELLED},
	}
	for _, run := range listed {
		run.FinishedAt = timestamppb.New(now)
	}
	listed = append(listed, &heddlev1.Run{Id: "old", State: failed, FinishedAt: timestamppb.New(now.Add(-failuresFor))})
	var got []string
	for _, run := range sortRuns(listed, now).Failed.Rows {
		got = append(got, run.GetId())
	}
	if want := "[tonight another-issue again]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestTheRunsOwnReasonComesFirst(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const allowed = "tasks:\n- {id: try, for_each: [a, b, c], run: 'false', allow_failure: true}\n"
	run := s.submit(allowed + "- {id: real, after: try, run: 'false'}")
	s.finish(run)
	inOrder(t, s.view("/runs/"+run), "task real failed", "notice:real", "notice:try.a")

	source := submit.Source{Data: []byte(allowed + "- {id: stuck, approval: 'Go?'}"), Workspace: t.TempDir()}
	late := must(submit.Start(t.Context(), s.conn, submit.Request{Source: source, Timeout: 2 * time.Second})).Run
	s.finish(late.GetId())
	inOrder(t, s.view("/runs/"+late.GetId()), `id="notices"`, `id="reason"`, "the run timed out")
}

func TestASecondRejectionIsToldThatItsCommentIsLost(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.submit("tasks: [{id: ship, approval: 'Go?'}]")
	saying := func(comment string) url.Values {
		return url.Values{"run": {run}, "task": {"ship"}, "round": {"1"}, "comment": {comment}}
	}
	s.post("reject", saying("Too soon."), http.StatusOK, "Rejected by ")
	s.post("reject", saying("Too soon."), http.StatusOK, "Rejected by ")
	s.post("reject", saying("Wrong port."), http.StatusUnprocessableEntity, "your comment was not recorded")
}

func TestADiffHasItsFilesAsGitCountsThem(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.submit(`
tasks:
  - id: before
    writes: .
    run: |
      mkdir old; for n in $(seq 1 60); do seq $n 200 > old/$n.txt; done
      seq 1 300000 > big; seq 2 300000 > big-moved; printf 'package a\n' > a.go
  - id: move
    needs: before
    writes: .
    run: |
      mv old new; echo more >> new/7.txt; rm big; mv big-moved z-moved
      printf '\nfunc f() string { return "<b>" }\n' >> a.go`)
	s.finish(run)
	path := "/runs/" + run + "/diff?of=move"
	html := s.view(path)
	inOrder(t, html, "63 files", `id="files"`, `href="?of=move#at=file%3Aa.go"`, "big: deleted",
		`href="?of=move&amp;page=2#at=file%3Az-moved" title="z-moved: renamed from big-moved"`,
		`<span class="c-keyword">return</span> <span class="c-string">&#34;&lt;b&gt;&#34;</span>`)
	if renames := regexp.MustCompile(`title="new/(\d+).txt: renamed from old/`).FindAllString(html, -1); len(renames) != 60 {
		t.Errorf("%d renames are listed", len(renames))
	}
	inOrder(t, s.view(path+"&file=new/7.txt"), "1 file", "renamed from old/7.txt", "+1", "<span>more</span>")
}

func TestFilesPastTheFirstComparisonHaveTheirLinesOnTheirPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	last := 1000 + maxComparedFiles + 1
	run := s.submit(fmt.Sprintf("tasks: [{id: a, writes: ., run: 'for n in $(seq 1000 %d); do echo =$n > $n; done'}]", last))
	s.finish(run)
	inOrder(t, s.view("/runs/"+run+"/diff?page=99"), "1002 files", fmt.Sprintf("<span>=%d</span>", last))
}

func TestTheReportFollowsFurtherAttempts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.submit("tasks: [{id: flaky, run: 'false', max_retries: 9}, {id: hold, approval: 'Go?'}]")
	report := s.watch("/runs/" + run + "/report")
	first := report.until("data-document").Whole
	for next := first; strings.Count(next, "flaky") <= strings.Count(first, "flaky"); {
		u := report.until("data-document")
		next = u.Whole + strings.Join(u.Parts, "")
	}
	if task := must(runs.Task(t.Context(), s.conn, run, "flaky")); runs.Ended(task.GetState()) {
		t.Errorf("the report changed only when the task had ended: %v", task)
	}
}

func TestEachAttemptAndVoteHasItsOwnLabels(t *testing.T) {
	const pass, fail = heddlev1.Verdict_VERDICT_PASS, heddlev1.Verdict_VERDICT_FAIL
	now := timestamppb.Now()
	spent := &heddlev1.Usage{InputTokens: 1000, CostUsd: new(0.25)}
	task := &heddlev1.Task{
		Id: "review", Kind: heddlev1.TaskKind_TASK_KIND_PRODUCER, State: heddlev1.TaskState_TASK_STATE_SUCCEEDED,
		KeptFrom: "earlier", Attempts: []*heddlev1.Attempt{
			{Number: 1, StartedAt: now, FinishedAt: now, Failure: &heddlev1.Failure{}, Usage: spent},
			{Number: 2, StartedAt: now, FinishedAt: now, Producer: "drawn", Votes: []*heddlev1.Vote{
				{Producer: "first", Verdict: pass}, {Producer: "second", Verdict: fail},
			}},
		},
	}
	v := &runView{}
	v.run = &heddlev1.Run{RetryOf: "earlier", EarlierUsage: spent}
	v.tasks = []*heddlev1.Task{task}
	v.indexed = newPlanIndex(&heddlev1.Plan{Tasks: []*heddlev1.TaskSpec{{Id: "review"}}})
	inOrder(t, must(v.drawRouting()), "row:review:1", "✕", "vote 1", "✓", "producer first", "vote 2", "✕", "producer second")
	inOrder(t, must(v.drawCost()), `href="/runs/earlier/cost"`, "$0.25")
	panel := must(render("task", (&taskPanel{runReader: runReader{runState: v.runState}}).describe(task)))
	inOrder(t, panel, "pass", "<dd>first</dd>", "fail", "<dd>second</dd>")
	lacks(t, panel, "drawn")

	var fleet fleetPage
	fleet.Producers.Rows = []*heddlev1.Producer{
		{Cost: heddlev1.CostClass_COST_CLASS_FREE_LOCAL, Price: &heddlev1.Price{Input: 3, Output: 15}},
	}
	lacks(t, must(render("fleet", fleet)), "free-local")
}

func TestARetryNeverStartsARunnerBesideAFleetsPage(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	earlier := &heddlev1.Run{Id: "abc", InPlace: heddlev1.InPlaceMode_IN_PLACE_MODE_PRODUCER}
	_, err := s.retry(t.Context(), earlier, url.Values{"task": {"look"}})
	inOrder(t, fmt.Sprint(err), "`heddle retry abc look`")
}

func TestAPullRequestSaysHowItsUpkeepStands(t *testing.T) {
	pulls := []pullView{
		{&heddlev1.PullRequest{
			Number: 7, Url: "https://git.example.com/pulls/7", Branch: "heddle/<b>", Run: "abc", RoundRun: "def", Rounds: 2,
			MaxRounds: 5, Spent: &heddlev1.Usage{CostUsd: new(1.5)}, Budget: &heddlev1.Budget{Usd: 20},
		}},
		{&heddlev1.PullRequest{Number: 8, Url: "javascript:alert(1)", Stopped: "it has reached its cap"}},
	}
	html := must(render("pulls", filtered[pullView]{paged: pageOf(pulls, nil, pageRows)}))
	inOrder(t, html, "https://git.example.com/pulls/7", "heddle/&lt;b&gt;", "in a round", "2 of 5 rounds", "$1.50 of $20.00",
		`href="/runs/def"`, `href="/runs/abc/diff"`, "upkeep stopped", "it has reached its cap")
	lacks(t, html, "javascript:")
}

func TestAShortIDKeepsWhatDiffers(t *testing.T) {
	for id, want := range map[string]string{
		"docs.api":                              "docs.api",
		"migrate-the-package-to-slog.billing":   "migrate-th….billing",
		"migrate.internal-billing-invoice-2024": "…inter…invoice-2024",
		"a-task-with-a-very-long-name-1":        "a-task…-long-name-1",
	} {
		if got := shortID(19, id); got != want {
			t.Errorf("%s: got %s, want %s", id, got, want)
		}
	}
}

func TestPagesShareOneFollowerAndOneDrawing(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	run := s.submit("tasks: [{id: ship, approval: 'Go?'}, {id: idle, approval: 'Stay?'}]")
	var pages []*reader
	for _, path := range []string{"/runs/RUN", "/runs/RUN", "/runs/RUN?", "/runs/RUN/tasks", "/task/RUN?task=ship"} {
		pages = append(pages, s.watch(strings.Replace(path, "RUN", run, 1)))
		pages[len(pages)-1].until("needs approval")
	}
	s.watch("/runs/" + run) // This one never reads.
	if followed, drawn := s.followed.count(), s.drawings.count(); followed != 1 || drawn != 2 {
		t.Errorf("%d followers and %d drawings", followed, drawn)
	}
	_ = pages[0].socket.CloseNow()
	s.post("approve", url.Values{"run": {run}, "task": {"ship"}, "round": {"1"}}, http.StatusOK, "Approved")
	for _, page := range pages[1:] {
		page.until("succeeded")
	}
}

func (fs *feeds[T]) count() int {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return len(fs.byKey)
}

func TestAFeedEndsWithItsLastReader(t *testing.T) {
	var fs feeds[int]
	stopped := false
	produce := func(ctx context.Context, _ <-chan struct{}, _ func(int)) {
		<-ctx.Done()
		stopped = true
	}
	first, leaveFirst := fs.join("a", make(chan struct{}, 1), produce)
	second, leaveSecond := fs.join("a", make(chan struct{}, 1), produce)
	leaveFirst()
	if first != second || fs.count() != 1 {
		t.Fatal("the second reader has lost its feed")
	}
	leaveSecond()
	if !stopped || fs.count() != 0 {
		t.Error("the feed has outlived its readers")
	}
}

func TestATaskCountsThePathsThatItsSampleLacks(t *testing.T) {
	sample := &heddlev1.PathSample{Paths: strings.Fields("a b c d e f g h i j"), Total: 500}
	for _, attempt := range []*heddlev1.Attempt{{Changed: sample}, {Discarded: sample}, {LeftOut: sample}} {
		page := taskPage{taskView: taskView{Task: &heddlev1.Task{Id: "t"}}, Tries: []attemptView{{attempt}}}
		inOrder(t, must(render("task", page)), "g, h and 492 more")
	}
}
