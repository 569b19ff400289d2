package workspace

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/checkout"
	"github.com/heddle-run/heddle/runner/internal/retry"
)

// fetchInputs returns the artifacts that a task's `inputs` bring, once their content is here.
func fetchInputs(ctx context.Context, from source) (manifest.Changeset, error) {
	if len(from.lease.GetTask().GetInputs()) == 0 {
		return nil, nil
	}
	files, err := listInputs(ctx, from)
	if err == nil {
		err = from.fetchFiles(ctx, files)
	}
	if err != nil {
		return nil, fmt.Errorf("fetch the task's inputs: %w", err)
	}
	return files, nil
}

func listInputs(ctx context.Context, from source) (files manifest.Changeset, _ error) {
	controller := heddlev1.NewRunnerServiceClient(from.controller)
	request := &heddlev1.GetInputsRequest{Attempt: from.lease.GetAttempt()}
	for {
		page, err := retry.Call(ctx, controller.GetInputs, request)
		if err != nil {
			return nil, err
		}
		for _, receipt := range page.GetReceipts() {
			path := string(receipt.GetPath())
			content, err := digest.Parse(receipt.GetSha256())
			if err == nil {
				err = manifest.CheckPath(path)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", manifest.Quote(path), err)
			}
			file := manifest.File{Kind: receipt.GetFileKind(), Digest: content, Size: receipt.GetSize()}
			files = append(files, manifest.Entry{Path: path, After: file, Private: receipt.GetPrivate()})
		}
		request.PageToken = page.GetNextPageToken()
		if request.PageToken == "" {
			return files, nil
		}
	}
}

// withoutWorkspaceFiles drops the inputs that are, or have been, files of the workspace.
// The head has the version that lands, which an older one must not hide from a check.
func withoutWorkspaceFiles(inputs manifest.Changeset, head *manifest.Manifest, landings []manifest.Changeset) manifest.Changeset {
	if len(inputs) == 0 {
		return nil
	}
	type version struct {
		path string
		file manifest.File
	}
	replaced := map[version]bool{}
	for _, landing := range landings {
		for _, e := range landing {
			replaced[version{e.Path, e.Before}] = true
		}
	}
	return slices.DeleteFunc(inputs, func(e manifest.Entry) bool {
		return head.Get(e.Path) == e.After || replaced[version{e.Path, e.After}]
	})
}

// sortEditedInputs looks at the inputs that the task has changed inside its writes. One in
// the place of a file of the workspace is now an edit of that file, which scopes lets
// land. The others never land, and are returned as lost unless they are artifacts too.
func (s *snapshot) sortEditedInputs() (scopes checkout.CollectOptions, lost []string) {
	scopes = s.scopes
	scopes.Inputs = maps.Clone(scopes.Inputs)
	for _, e := range s.inputs {
		switch {
		case !scopes.Writes.Contains(e.Path) || s.checkout.Holds(e.Path, e.After):
		case s.head.Get(e.Path).Exists():
			delete(scopes.Inputs, e.Path)
		case !scopes.Artifacts.Contains(e.Path):
			lost = append(lost, e.Path)
		}
	}
	return scopes, lost
}

func lostInputReservations(paths []string) []*heddlev1.Reservation {
	if len(paths) == 0 {
		return nil
	}
	return []*heddlev1.Reservation{{
		Concern:    "it changed its inputs, which never land: " + manifest.List(paths),
		Suggestion: "list them in its `artifacts` to keep them, or in the `writes` of the task that makes them to land them",
	}}
}

// hiddenByInputs tells of the files that a check does not see as they land.
func (s *snapshot) hiddenByInputs() []*heddlev1.Reservation {
	var hidden []string
	for _, e := range s.inputs {
		if s.scopes.Inputs[e.Path] && s.head.Get(e.Path).Exists() {
			hidden = append(hidden, e.Path)
		}
	}
	task := s.source.lease.GetTask()
	if len(hidden) == 0 || !task.GetGate() && task.GetVerify() == "" {
		return nil
	}
	return []*heddlev1.Reservation{{
		Concern:    "it checked its inputs in place of files of the workspace, which land as they were: " + manifest.List(hidden),
		Suggestion: "if those versions are to land, list them in the `writes` of the task that makes them",
	}}
}
