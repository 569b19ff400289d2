package submit

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/user/caller"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// packTries is how often a workspace is packed while files change under it.
const packTries = 3

// sendWorkspace connects while it packs, and uploads the snapshot for the run with
// this id. It returns nil for a workspace that has none.
func sendWorkspace(
	ctx context.Context, conn *caller.Conn, id string, workspace *heddlev1.Workspace,
) (*heddlev1.Snapshot, error) {
	var packed *project.Packed
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return conn.Connect(groupCtx) })
	group.Go(func() (err error) {
		packed, err = pack(groupCtx, conn, workspace)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := conn.CheckVersion(); err != nil || packed == nil {
		return nil, err
	}
	for try := 1; ; try++ {
		err := conn.Blobs().Upload(ctx, id, packed, packed.Refs)
		switch {
		case err == nil:
			return packed.Snapshot, nil
		case !errors.Is(err, tree.ErrChanged):
			return nil, fmt.Errorf("send the workspace: %w", err)
		case try == packTries:
			return nil, caller.Invalid("%w; stop what writes it, or list it in .gitignore", err)
		}
		packed, err = pack(ctx, conn, workspace)
		if err != nil {
			return nil, err
		}
	}
}

// pack returns nil for a workspace that has no snapshot.
func pack(ctx context.Context, conn *caller.Conn, workspace *heddlev1.Workspace) (*project.Packed, error) {
	if workspace.GetMode() != heddlev1.WorkspaceMode_WORKSPACE_MODE_SNAPSHOT {
		return nil, nil
	}
	home := conn.Launcher().Home
	if err := home.Make(home.StatCacheDir()); err != nil {
		return nil, caller.Invalid("%w", err)
	}
	if real, _ := caller.ExistingFolder(string(home)); real == workspace.GetPath() {
		return nil, caller.Invalid("the workspace %s is HEDDLE_HOME itself, which holds keys; "+
			"set HEDDLE_HOME to another folder", real)
	}
	packed, err := project.Pack(ctx, workspace.GetPath(), project.PackOptions{
		CacheDir: home.StatCacheDir(), Exclude: []string{string(home)},
	})
	if err != nil {
		return nil, caller.Invalid("%w", err)
	}
	return packed, nil
}
