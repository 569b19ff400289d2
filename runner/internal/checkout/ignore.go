package checkout

import (
	"context"

	"github.com/heddle-run/heddle/internal/files/tree"
)

// judgeIgnored returns those of paths that the ignore files in tree, or else
// rules, ignore. It works in a repository at gitDir that it first resets, so that
// nothing an attempt has configured can run.
func judgeIgnored(ctx context.Context, gitDir, dir, rules string, paths []string) (map[string]bool, error) {
	// git wants the folders objects and refs, with or without anything in them.
	if err := resetFolder(ctx, gitDir, map[string]string{"HEAD": tree.OnMainBranch, "info/exclude": rules, "objects/none": "", "refs/none": ""}); err != nil {
		return nil, err
	}
	return tree.CheckIgnore(ctx, tree.SealedGit(gitDir).InWorkTree(dir), paths, "--no-index")
}
