package plan

import (
	"slices"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// FinalCheckTask returns the task that repeats a check of source. It is a read-only
// command gate, which waits for nothing, since it is added once all else has ended.
func FinalCheckTask(id string, check *heddlev1.FinalCheck, source *heddlev1.TaskSpec) *heddlev1.TaskSpec {
	task := &heddlev1.TaskSpec{
		Id:           id,
		Gate:         true,
		AllowFailure: check.GetBaseline(),
		Env:          source.GetEnv(),
		RunsOn:       source.GetRunsOn(),
		Scratch:      source.GetScratch(),
		Inputs:       source.GetInputs(),
		Services:     source.GetServices(),
		Secrets:      source.GetSecrets(),
		Sandbox:      source.GetSandbox(),
		Timeout:      source.GetTimeout(),
		QueueTimeout: source.GetQueueTimeout(),
		// A verdict is never tried again, so this only keeps a lost runner from failing the run.
		MaxRetries: new(max(1, source.GetMaxRetries())),
	}
	if !check.GetVerify() {
		task.Work = &heddlev1.TaskSpec_Run{Run: source.GetRun()}
		task.Verify = source.GetVerify()
		task.Artifacts = source.GetArtifacts()
		task.IdleTimeout = source.GetIdleTimeout()
		return task
	}
	task.Work = &heddlev1.TaskSpec_Run{Run: source.GetVerify()}
	if len(source.GetArtifacts()) > 0 {
		task.Inputs = slices.Concat(source.GetInputs(), []string{source.GetId()})
	}
	return task
}

// AddedTasks returns the specs of those of a run's tasks that its plan lacks, for showing.
// A repeat or a contestant comes after the task that it is for, and the delivery after all that nothing follows.
func AddedTasks(p *heddlev1.Plan, tasks []*heddlev1.Task) (added []*heddlev1.TaskSpec) {
	if len(tasks) <= len(p.GetTasks()) {
		return nil
	}
	byID := ByID(p.GetTasks())
	for _, task := range tasks {
		if check := task.GetFinalCheck(); check != nil {
			spec := FinalCheckTask(task.GetId(), check, byID[check.GetOf()])
			spec.After = []string{check.GetOf()}
			added = append(added, spec)
		} else if part := task.GetContestant(); part != nil {
			spec := ContestantTask(task.GetId(), part, byID[part.GetOf()])
			spec.After = []string{part.GetOf()}
			added = append(added, spec)
		} else if task.GetKind() == heddlev1.TaskKind_TASK_KIND_DELIVERY {
			spec := DeliveryTask(p.GetDeliver())
			spec.After = lastOf(slices.Concat(p.GetTasks(), added))
			added = append(added, spec)
		}
	}
	return added
}

// lastOf returns the ids of the tasks that no other follows.
func lastOf(tasks []*heddlev1.TaskSpec) (ids []string) {
	followed := map[string]bool{FetchID: true}
	for _, task := range tasks {
		for _, id := range slices.Concat(task.GetNeeds(), task.GetAfter()) {
			followed[id] = true
		}
	}
	for _, task := range tasks {
		if !followed[task.GetId()] {
			ids = append(ids, task.GetId())
		}
	}
	return ids
}
