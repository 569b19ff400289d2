package query

import (
	"bytes"
	"path"
	"slices"

	"github.com/heddle-run/heddle/controlplane/internal/ledger"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Inputs returns the artifacts that a leased task is given, sorted by path. The caller must not change them.
func (q *Runs) Inputs(lease ledger.LiveLease) ([]*heddlev1.ArtifactReceipt, error) {
	if files, cached := q.inputs.Get(lease.Attempt); cached {
		return files, nil
	}
	var files []*heddlev1.ArtifactReceipt
	for _, i := range inputTasks(lease) {
		task, err := q.readTask(lease.RunNumber, lease.Work, i)
		if err != nil {
			return nil, err
		}
		if task.status.GetState() != heddlev1.TaskState_TASK_STATE_SUCCEEDED || len(task.ended) == 0 ||
			task.status.GetSuperseded() {
			continue
		}
		for _, receipt := range task.ended[len(task.ended)-1].GetStatus().GetReceipts() {
			if receipt.GetKind() == heddlev1.OutputKind_OUTPUT_KIND_FILE {
				files = append(files, receipt)
			}
		}
	}
	files = laterWins(files)
	if len(files) > 0 {
		q.inputs.Add(lease.Attempt, files)
	}
	return files, nil
}

// inputTasks lists those whose artifacts a task is given. A group stands for its items.
func inputTasks(lease ledger.LiveLease) (tasks []int) {
	for _, id := range lease.Spec().GetInputs() {
		switch i, known := lease.Work.Graph.Index(id); {
		case !known:
		case lease.Work.IsGroup(i):
			tasks = append(tasks, lease.Work.Members(i)...)
		default:
			tasks = append(tasks, i)
		}
	}
	return tasks
}

// laterWins leaves out each file that a later one replaces, also as a folder or in place of its folder.
func laterWins(all []*heddlev1.ArtifactReceipt) (kept []*heddlev1.ArtifactReceipt) {
	files, folders := map[string]bool{}, map[string]bool{}
	for _, receipt := range slices.Backward(all) {
		name := string(receipt.GetPath())
		var above []string
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			above = append(above, dir)
		}
		if files[name] || folders[name] || slices.ContainsFunc(above, func(dir string) bool { return files[dir] }) {
			continue
		}
		files[name] = true
		for _, dir := range above {
			folders[dir] = true
		}
		kept = append(kept, receipt)
	}
	slices.SortFunc(kept, func(a, b *heddlev1.ArtifactReceipt) int { return bytes.Compare(a.GetPath(), b.GetPath()) })
	return kept
}
