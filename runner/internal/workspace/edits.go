package workspace

import (
	"bytes"
	"context"
	"io"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/runner/internal/checkout"
)

// Viewable is a workspace that can say what a running task has changed so far.
type Viewable interface {
	// EditsSoFar may be called while the task's work runs, in place of any other method.
	EditsSoFar(ctx context.Context) (Edits, error)
	// CollectedEdits is for the time after Collect. It may be called beside the other methods.
	CollectedEdits(changes manifest.Changeset) (Edits, error)
}

// Edits is a change with its new content. As a blob.Source, it has the head's too.
type Edits struct {
	Changes  manifest.Changeset
	Contents map[digest.Digest][]byte
	head     blob.Source
}

// Open implements blob.Source.
func (e Edits) Open(d digest.Digest) (io.ReadCloser, error) {
	if content, isNew := e.Contents[d]; isNew {
		return io.NopCloser(bytes.NewReader(content)), nil
	}
	return e.head.Open(d)
}

func (s *snapshot) EditsSoFar(ctx context.Context) (Edits, error) {
	changes, contents, err := s.checkout.Glance(ctx, s.scopes)
	return Edits{Changes: changes, Contents: contents, head: s.source.blobs}, err
}

func (s *snapshot) CollectedEdits(changes manifest.Changeset) (_ Edits, err error) {
	edits := Edits{Changes: changes, Contents: map[digest.Digest][]byte{}, head: s.source.blobs}
	var size int64
	for _, e := range changes {
		size += e.After.Size
		if size > checkout.MaxGlanceBytes || len(changes) > checkout.MaxGlanceFiles {
			return Edits{}, checkout.ErrTooMuchToGlance
		}
		if e.After.Exists() && err == nil {
			edits.Contents[e.After.Digest], err = blob.Read(s.source.blobs, e.After.Digest, e.After.Size)
		}
	}
	return edits, err
}
