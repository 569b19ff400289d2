package attempt

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/agent/adapter"
	"github.com/heddle-run/heddle/internal/core/plan"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/text/textfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// This file has the steps of a task with `plans`.

const (
	planName = "plan.yaml"
	// inPlacePlanDir lasts from one half of an in-place attempt to the other.
	inPlacePlanDir = "planned"
)

// planned is the tasks that the work has written.
type planned struct {
	receipts []*heddlev1.Output
	// refusal is why they cannot be added.
	refusal error
}

// planFile makes a folder for the task's $HEDDLE_PLAN. It returns "" for a task that has none.
func (a *attempt) planFile() (string, error) {
	if !a.task.GetPlans() {
		return "", nil
	}
	if a.inPlace {
		dir := filepath.Join(a.host.Dir, inPlacePlanDir)
		return filepath.Join(dir, planName), os.MkdirAll(dir, 0o700)
	}
	dir, err := a.launcher.Temp.New()
	return filepath.Join(dir, planName), err
}

func (a *attempt) readPlan(context.Context) (planned, error) {
	if !a.task.GetPlans() {
		return planned{}, nil
	}
	compiled, err := a.compilePlan()
	if err != nil {
		return planned{refusal: fault.New(fault.Plan, "the tasks that it planned are refused: %v", err)}, nil
	}
	ref, err := blob.Put(a.blobs.NewBatch(), compiled)
	if err != nil {
		return planned{}, fmt.Errorf("store the planned tasks: %w", err)
	}
	return planned{receipts: blobOutput(heddlev1.OutputKind_OUTPUT_KIND_PLAN, ref)}, nil
}

// compilePlan returns an encoded Plan that has only tasks. Its error is the task's fault.
func (a *attempt) compilePlan() ([]byte, error) {
	text, err := readPlanFile(a.folder.Paths.Plan)
	if err != nil {
		return nil, err
	}
	tasks, err := plan.ParsePlanned(planName, text, plan.Parent{
		Task:       a.task,
		Workspace:  a.lease.GetWorkspace(),
		Depth:      int(a.lease.GetDepth()),
		AgentsLeft: a.lease.AgentsLeft,
		Readlink:   a.workspace.Readlink(),
	}, adapter.Dialects())
	if err != nil {
		return nil, err
	}
	compiled, err := proto.MarshalOptions{Deterministic: true}.Marshal(&heddlev1.Plan{Tasks: tasks})
	if finder := a.secrets().Finder(); finder != nil && err == nil {
		if found, _ := finder.Find(bytes.NewReader(compiled)); len(found) > 0 { // Reading memory does not fail.
			return nil, fmt.Errorf("they hold the value of %s; name a secret in `secrets`, and do not write it down",
				found[0].Name)
		}
	}
	return compiled, err
}

// readPlanFile follows no link and waits on no pipe, since the task may have put anything there.
func readPlanFile(path string) ([]byte, error) {
	file, err := tree.OpenContent(path, tree.Regular)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("it wrote no file $HEDDLE_PLAN; with nothing to plan, write `[]` there")
	}
	if err != nil {
		return nil, errors.New("$HEDDLE_PLAN is no plain file that can be read")
	}
	defer file.Close()
	return textfile.ReadAll(file)
}
