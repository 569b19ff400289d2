package submit

import (
	"context"
	"slices"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// TakeSurvey is a workspace as a run's tasks would see it.
type Survey struct {
	Root string
	// Files are its paths, sorted, without the ignored ones.
	Files []string
	// Declared is what the plan file must give as its workspace, or "" if the default leads there.
	Declared string
}

// TakeSurvey looks at the workspace in dir, or else at the enclosing one, for a plan
// that is to be kept in planFile.
func TakeSurvey(ctx context.Context, conn *caller.Conn, dir, planFile string) (s Survey, err error) {
	const mode = heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT
	if s.Root, _, err = (Source{Workspace: dir}).workspace("", mode); err != nil {
		return s, caller.Invalid("%w", err)
	}
	if byDefault, _, _ := (Source{File: planFile}).workspace("", mode); byDefault != s.Root {
		s.Declared = s.Root
	}
	packed, err := pack(ctx, conn, &heddlev1.Workspace{Mode: mode, Path: s.Root})
	if err != nil {
		return s, err
	}
	root, err := digest.Parse(packed.Snapshot.GetTreeSha256())
	if err != nil {
		return s, err
	}
	tree, err := manifest.Load(root, blob.ReadEach(packed, manifest.MaxTreeBytes))
	if err != nil {
		return s, err
	}
	for path := range tree.All() {
		s.Files = append(s.Files, path)
	}
	slices.Sort(s.Files)
	return s, nil
}
