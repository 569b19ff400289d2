package project

import (
	"context"
	"strings"

	"github.com/heddle-run/heddle/internal/files/tree"
)

// submoduleMode is the mode that git gives a submodule in a tree or an index.
const submoduleMode = "160000"

// submoduleCommit returns the commit of a submodule in the workspace, if it has one.
// listed is what diff-index gave, which is all zeros unless the index has it.
func (p placement) submoduleCommit(ctx context.Context, path, listed string) (commit string, ok bool, err error) {
	if strings.Trim(listed, "0") != "" {
		return listed, true, nil
	}
	if dir := p.dir + "/" + path; isRepository(dir) {
		return tree.UserGit(dir).Ask(ctx, "rev-parse", "-q", "--verify", "HEAD")
	}
	return "", false, nil
}

// setPins puts submodules into the branch's index, in place of whatever is there.
func (b *brancher) setPins(ctx context.Context, pins []tree.Pin) error {
	if len(pins) == 0 {
		return nil
	}
	lines := make([]string, len(pins))
	for i, p := range pins {
		lines[i] = submoduleMode + " " + p.Commit + "\t" + b.prefix + p.Path
	}
	_, err := b.git.Feed(ctx, tree.JoinNUL(lines), "update-index", "-z", "--index-info")
	return err
}
