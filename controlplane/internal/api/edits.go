package api

import (
	"bytes"
	"context"

	"github.com/heddle-run/heddle/internal/base/digest"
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
	batch := s.blobs.Store.NewWriter()
	defer batch.Abort()
	for _, content := range contents {
		s.blobs.Guard.Touch(digest.Of(content))
		if _, err := batch.Add(bytes.NewReader(content)); err != nil {
			return nil, err
		}
	}
	return &heddlev1.GetEditsResponse{Changeset: changes.Marshal()}, batch.Commit()
}
