package project

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file has what delivery needs to know of the user's clone.

// Upstream returns the URL that the clone around dir pushes to, and the branch there that
// ref is or follows. An empty ref is the one that is checked out.
func Upstream(ctx context.Context, dir, ref string) (address, branch string, err error) {
	top, ok := Root(dir)
	if !ok {
		return "", "", fmt.Errorf("the workspace %s is in no repository, so there is nowhere to push to", dir)
	}
	g := tree.UserGit(top)
	setting := func(key string) string {
		value, _, askErr := g.Ask(ctx, "config", "--get", key)
		err = cmp.Or(err, askErr)
		return value
	}
	remote, name := "origin", branchOf(ctx, g, cmp.Or(ref, "HEAD"))
	if local, ok := strings.CutPrefix(name, branchPrefix); ok {
		branch = local
		if followed := setting("branch." + local + ".remote"); followed != "" && followed != "." {
			remote = followed
			branch = cmp.Or(strings.TrimPrefix(setting("branch."+local+".merge"), branchPrefix), local)
		}
	} else if tracking, ok := strings.CutPrefix(name, remotePrefix); ok {
		remote, branch, _ = strings.Cut(tracking, "/")
	}
	// As it is written, since url.*.insteadOf may put a token in.
	address = cmp.Or(setting("remote."+remote+".pushurl"), setting("remote."+remote+".url"))
	if err == nil && address == "" {
		err = fmt.Errorf("the repository %s has no remote %s to push to; add it with `git remote add`", top, remote)
	}
	return shareable(top, address), branch, err
}

// shareable makes a remote's address mean the same from any folder, and takes a login out of it.
func shareable(top, address string) string {
	if !strings.Contains(address, ":") && !filepath.IsAbs(address) {
		return filepath.Join(top, address)
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.User == nil || parsed.Scheme == "ssh" {
		return address
	}
	parsed.User = nil
	return parsed.String()
}

// Edits lists the paths in which the workspace dir differs from its commit, from the top of
// the repository. Unlike a snapshot's list, it has none that was only touched.
func Edits(ctx context.Context, dir string, exclude []string) (paths []string, _ error) {
	top, _ := Root(dir)
	out, err := tree.UserGit(dir).Run(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal",
		"--ignore-submodules=none", "--", ".")
	for _, entry := range tree.SplitNUL(out) {
		path := entry[len("XY "):]
		if !slices.ContainsFunc(exclude, func(folder string) bool {
			real, _ := tree.RealPath(folder)
			return real == filepath.Join(top, path)
		}) {
			paths = append(paths, path)
		}
	}
	return paths, err
}
