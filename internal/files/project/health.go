package project

import (
	"context"
	"strings"

	"github.com/heddle-run/heddle/internal/files/tree"
)

// OldestGit is the release that brought the newest thing that this package
// relies on: GIT_OPTIONAL_LOCKS, which keeps git from touching the user's index.
const OldestGit = "2.15"

// GitVersion returns the release of the git on PATH, such as "2.39.5".
func GitVersion(ctx context.Context) (string, error) {
	out, err := tree.UserGit("/").Run(ctx, "version")
	release, _, _ := strings.Cut(strings.TrimPrefix(out, "git version "), " ")
	return release, err
}

// CheckRepository returns git's objection, in English, to the repository at root.
func CheckRepository(ctx context.Context, root string) error {
	_, err := tree.UserGit(root).Setenv("LC_ALL=C").Run(ctx, "rev-parse", "--git-dir")
	return err
}
