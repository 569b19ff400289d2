package workspace

import (
	"context"
	"fmt"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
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
			files = append(files, manifest.Entry{Path: path, After: file})
		}
		if request.PageToken = page.GetNextPageToken(); request.PageToken == "" {
			return files, nil
		}
	}
}
