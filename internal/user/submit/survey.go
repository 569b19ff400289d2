package submit

import (
	"context"

	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Survey is a workspace as a run's tasks would see it.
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
	var options project.PackOptions
	if err := keepHomeOut(conn, s.Root, &options); err != nil {
		return s, err
	}
	packed, err := pack(ctx, s.Root, options)
	if err != nil {
		return s, err
	}
	defer packed.Close()
	for path := range packed.All() {
		s.Files = append(s.Files, path)
	}
	return s, nil
}
