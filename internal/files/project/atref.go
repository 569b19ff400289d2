package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file makes the files of one commit of the user's repository, to be packed in
// place of the working tree.

// AtRef returns a folder that is the workspace dir as ref has it, with the ignored files that
// opts include. It writes nothing in the user's repository. remove is never nil.
func AtRef(ctx context.Context, dir, ref string, opts PackOptions) (workspace string, remove func(), err error) {
	remove = func() {}
	place, err := locate(ctx, dir)
	if err != nil {
		return "", remove, err
	}
	if place.top == "" {
		return "", remove, fmt.Errorf("the workspace %s is in no repository, so it has no ref %s", place.dir, ref)
	}
	head, err := headFor(ctx, place.top, ref)
	if err != nil {
		return "", remove, err
	}
	temp, removeTemp, err := disk.TempDir()
	if err != nil {
		return "", remove, err
	}
	top := filepath.Join(temp, "tree")
	workspace = filepath.Join(top, place.subfolder)
	if err := checkOutBeside(ctx, place.top, head, top, temp); err != nil {
		return "", removeTemp, err
	}
	if info, err := os.Lstat(workspace); err != nil || !info.IsDir() {
		return "", removeTemp, fmt.Errorf("%s has no folder %s", ref, manifest.Quote(place.subfolder))
	}
	return workspace, removeTemp, copyIncluded(ctx, place.dir, workspace, opts)
}

// headFor returns what a HEAD file holds when ref is checked out.
func headFor(ctx context.Context, top, ref string) (string, error) {
	g := tree.UserGit(top)
	commit, found, err := g.Ask(ctx, "rev-parse", "-q", "--verify", "--end-of-options", ref+"^{commit}")
	if err != nil {
		return "", err
	}
	if !found {
		return "", fmt.Errorf("the repository %s has no branch, tag or commit %q; fetch it first", top, ref)
	}
	if branch := branchOf(ctx, g, ref); strings.HasPrefix(branch, branchPrefix) {
		return "ref: " + branch, nil
	}
	return commit, nil
}

// branchOf returns the full name that ref stands for. It is empty, or HEAD, for a bare commit.
func branchOf(ctx context.Context, g tree.Git, ref string) string {
	name, _, _ := g.Ask(ctx, "rev-parse", "-q", "--verify", "--symbolic-full-name", "--end-of-options", ref)
	return name
}

// checkOutBeside makes a work tree of the repository at top that this does not know of. It
// shares the objects, refs and settings, so filters and line ends are as the user has them.
func checkOutBeside(ctx context.Context, top, head, into, temp string) error {
	common, err := tree.UserGit(top).Run(ctx, "rev-parse", "--git-common-dir")
	if err != nil {
		return err
	}
	gitDir, err := os.MkdirTemp(temp, "git")
	if err != nil {
		return err
	}
	if err := errors.Join(
		os.MkdirAll(into, 0o777),
		os.WriteFile(filepath.Join(into, ".git"), []byte("gitdir: "+gitDir+"\n"), 0o600),
		os.WriteFile(filepath.Join(gitDir, "HEAD"), []byte(head+"\n"), 0o600),
		os.WriteFile(filepath.Join(gitDir, "commondir"), []byte(pathFrom(top, common)+"\n"), 0o600),
	); err != nil {
		return err
	}
	g := tree.UserGit(into).InWorkTree(into)
	if _, err := g.Run(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", "--no-sparse-checkout", "HEAD"); err != nil {
		return fmt.Errorf("check out %s of %s: %w", strings.TrimPrefix(head, "ref: "), top, err)
	}
	index, err := readIndex(ctx, g)
	if err != nil {
		return err
	}
	for _, e := range index {
		// One that the user has not checked out stays an empty folder, as in their own tree.
		if own := filepath.Join(top, e.path); e.submodule && isRepository(own) {
			if err := checkOutBeside(ctx, own, e.object, filepath.Join(into, e.path), temp); err != nil {
				return err
			}
		}
	}
	return nil
}

func copyIncluded(ctx context.Context, from, to string, opts PackOptions) error {
	if len(opts.Include)+len(opts.Optional) == 0 {
		return nil
	}
	opts.History = nil
	packed, err := Pack(ctx, from, opts)
	if err != nil {
		return err
	}
	defer packed.Close()
	root, err := os.OpenRoot(to)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, e := range packed.versions[packed.Files:] {
		if _, err := root.Lstat(e.Path); !errors.Is(err, fs.ErrNotExist) {
			continue // The commit has it.
		}
		content, err := packed.Open(e.After.Digest)
		if err != nil {
			return err
		}
		if err := errors.Join(WriteArtifact(root, e, content), content.Close()); err != nil {
			return err
		}
	}
	return nil
}
