package project

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// listed is a file that belongs in a snapshot.
type listed struct {
	path  string
	stamp tree.Stamp
	// untracked is never set inside a nested repository, whose files the outer
	// one cannot commit.
	untracked bool
	// source is where it really lies, if a symlink leads there.
	source string
}

func (f listed) location(root string) string {
	if f.source != "" {
		return f.source
	}
	return root + "/" + f.path
}

// lister finds the files of a workspace that git does not ignore.
type lister struct {
	root     string
	excluded []string // folders, relative to root
}

func (l lister) leavesOut(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if name == PrivateDir || name == stagingDir || manifest.IsGitDir(name) || disk.IsTempName(name) {
			return true
		}
	}
	return slices.ContainsFunc(l.excluded, func(dir string) bool {
		rest, ok := strings.CutPrefix(path, dir)
		return ok && (rest == "" || rest[0] == '/')
	})
}

// list returns the files of the repository that g runs in, at prefix in the
// workspace, and of the repositories nested in it.
func (l lister) list(ctx context.Context, g tree.Git, prefix string) ([]listed, error) {
	found, err := l.askGit(ctx, g, prefix)
	if err != nil {
		return nil, err
	}
	if len(found) > manifest.MaxFiles {
		return nil, tooManyFiles(l.root)
	}
	root, err := tree.OpenFolder(l.root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	err = tree.InParallel(ctx, len(found), func(i int) (err error) {
		found[i].stamp, err = root.Lstat(found[i].path)
		return err
	})
	if err != nil {
		return nil, err
	}
	files := make([]listed, 0, len(found))
	for _, f := range found {
		if f.stamp.IsFile() {
			files = append(files, f)
		}
		if dir := l.root + "/" + f.path; f.stamp.Kind() == tree.Directory && isRepository(dir) {
			nested, err := l.list(ctx, tree.UserGit(dir), f.path+"/")
			if err != nil {
				return nil, err
			}
			files = append(files, nested...)
		}
	}
	return files, nil
}

func (l lister) askGit(ctx context.Context, g tree.Git, prefix string) ([]listed, error) {
	out, err := g.Run(ctx, "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard", "--exclude="+PrivateDir)
	if err != nil {
		return nil, err
	}
	lines := tree.SplitNUL(out)
	found := make([]listed, 0, len(lines))
	folders := tree.NewFolderCheck(l.root)
	for _, line := range lines {
		tag, name, _ := strings.Cut(line, " ")
		name = strings.TrimSuffix(name, "/") // A nested repository.
		path := prefix + name
		if name == "." && isSubmodule(ctx, g) {
			return nil, fmt.Errorf(
				"the workspace %s is a submodule that is not checked out; use `git submodule update --init`",
				manifest.Quote(l.root))
		}
		if name == "" || name == "." || l.leavesOut(path) {
			continue
		}
		// The index may list files of a folder that has since become a symlink.
		obstacle, _, err := folders.Obstacle(path)
		if err != nil {
			return nil, err
		}
		if obstacle == "" {
			found = append(found, listed{path: path, untracked: tag == "?" && prefix == ""})
		}
	}
	return found, nil
}

// isSubmodule reports whether the index has a submodule at the very folder that g runs in.
func isSubmodule(ctx context.Context, g tree.Git) bool {
	index, _ := readIndex(ctx, g) // It has just been read without fault.
	return slices.ContainsFunc(index, func(e indexEntry) bool { return e.submodule && e.path == "./" })
}
