package api

import (
	"context"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// GetEdits implements RunService. The content becomes blobs that no record names, so that a caller
// reads it as that of any other change.
func (s *runService) GetEdits(ctx context.Context, req *heddlev1.GetEditsRequest) (*heddlev1.GetEditsResponse, error) {
	changes, contents, err := s.errands.Edits(ctx, req.GetAttempt())
	if err != nil {
		return nil, err
	}
	defer s.blobs.Guard.Enter()()
	return &heddlev1.GetEditsResponse{Changeset: changes.Marshal()}, s.blobs.PutAll(contents)
}
