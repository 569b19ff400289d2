package timeline

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/heddle-run/heddle/internal/text/words"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestEachWaitNamesWhatItWasFor(t *testing.T) {
	at := func(second int64) *timestamppb.Timestamp { return timestamppb.New(time.Unix(second, 0)) }
	tasks := []struct {
		id, writes string
		needs      []string
		from, to   int64
		want       string
	}{
		{"a", "api", nil, 0, 4, "* work 0-4"},
		{"b", "", nil, 0, 2, " work 0-2"},
		{"turn", "", nil, 2, 3, " max-parallel(b) 0-2 work 2-3"},
		{"same", "api/v1", nil, 4, 6, "* scope(a) 0-4 work 4-6"},
		{"busy", "", nil, 5, 6, " slot() 0-5 work 5-6"},
		{"last", "", []string{"b", "same"}, 8, 9, "* dependency(same) 0-6 runner() 6-8 work 8-9"},
	}
	s := Sources{Run: &heddlev1.Run{SubmittedAt: at(0)}, Plan: &heddlev1.Plan{MaxParallel: 2}, Journal: []*heddlev1.Event{
		{
			Kind:    heddlev1.EventKind_EVENT_KIND_TASK_WAITING,
			Task:    "last",
			Time:    at(6),
			Waiting: heddlev1.WaitKind_WAIT_KIND_RUNNER,
		},
	}}
	for _, task := range tasks {
		spec := &heddlev1.TaskSpec{Id: task.id, Needs: task.needs}
		if task.writes != "" {
			spec.Writes = []string{task.writes}
		}
		s.Plan.Tasks = append(s.Plan.Tasks, spec)
		s.Run.Tasks = append(s.Run.Tasks, &heddlev1.Task{
			Id: task.id, Attempts: []*heddlev1.Attempt{{StartedAt: at(task.from), FinishedAt: at(task.to)}},
		})
		s.Journal = append(s.Journal, &heddlev1.Event{
			Kind: heddlev1.EventKind_EVENT_KIND_TASK_FINISHED, Task: task.id, Time: at(task.to),
		})
	}
	for i, row := range Build(s) {
		got := map[bool]string{true: "*"}[row.Critical]
		for _, span := range row.Spans {
			what := "work"
			if span.Attempt == nil {
				what = words.Dashed(span.Wait) + "(" + span.On + ")"
			}
			got += fmt.Sprintf(" %s %d-%d", what, span.From.Unix(), span.To.Unix())
		}
		if got != tasks[i].want {
			t.Errorf("%s: got %q, want %q", tasks[i].id, got, tasks[i].want)
		}
	}
}
