package dag

import heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"

// Turn is a task that had to wait for another's scope.
type Turn struct {
	Task, After int
	// Path is After's entry that was in the way.
	Path string
}

// Simulate plays a Scheduler forward as if there were slots for everything and
// each batch succeeded together. It reports at most one turn for each task.
func Simulate(g *Graph, maxParallel int) (batches [][]int, turns []Turn) {
	s := NewScheduler(g, maxParallel)
	s.onFirstWait = func(t Turn) { turns = append(turns, t) }
	for {
		batch := s.Next(g.Len(), func(int) bool { return true })
		if len(batch) == 0 {
			return batches, turns
		}
		batches = append(batches, batch)
		for _, task := range batch {
			s.Finish(task, heddlev1.TaskState_TASK_STATE_SUCCEEDED)
		}
	}
}
