package project

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// PrivateDir is where Heddle keeps its own files inside a project. It is never packed.
const PrivateDir = ".heddle"

// MakePrivateDir returns the PrivateDir of a project, which ignores itself.
func MakePrivateDir(project string) (string, error) {
	dir, err := filepath.Abs(filepath.Join(project, PrivateDir))
	if err == nil {
		err = os.MkdirAll(dir, 0o777)
	}
	if err == nil {
		err = ignoreFolder(dir)
	}
	return dir, err
}

func ignoreFolder(dir string) error {
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o666)
}

// Root returns the top of the repository that holds dir, with symlinks resolved.
func Root(dir string) (root string, ok bool) {
	dir, err := tree.RealPath(dir)
	if err != nil {
		return "", false
	}
	for ; !isRepository(dir); dir = filepath.Dir(dir) {
		if dir == filepath.Dir(dir) {
			return "", false
		}
	}
	return dir, true
}

func isRepository(dir string) bool {
	info, err := os.Stat(filepath.Join(dir, ".git"))
	if err == nil && info.IsDir() {
		_, err = os.Lstat(filepath.Join(dir, ".git", "HEAD"))
	}
	return err == nil
}

// below returns path relative to root, if it lies strictly inside.
func below(root, path string) (relative string, ok bool) {
	relative, err := filepath.Rel(root, path)
	if err != nil || relative == "." || !filepath.IsLocal(relative) {
		return "", false
	}
	return relative, true
}

// placement is where a workspace lies.
type placement struct {
	dir string
	// top is the repository's top, or empty if the workspace is in none.
	top       string
	subfolder string
}

// locate places a workspace. A folder that the enclosing repository ignores is
// no part of it, or a project under a home folder kept in git would be empty.
func locate(ctx context.Context, workspace string) (placement, error) {
	dir, err := tree.RealPath(workspace)
	if err != nil {
		return placement{}, fmt.Errorf("find the workspace: %w", err)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return placement{}, fmt.Errorf("the workspace %s is not a folder", manifest.Quote(workspace))
	}
	top, ok := Root(dir)
	if !ok {
		return placement{dir: dir}, nil
	}
	subfolder, ok := below(top, dir)
	if !ok {
		return placement{dir: dir, top: top}, nil
	}
	_, ignored, err := tree.UserGit(top).Ask(ctx, "check-ignore", "-q", "./"+subfolder)
	if ignored || err != nil {
		return placement{dir: dir}, err
	}
	return placement{dir: dir, top: top, subfolder: subfolder}, nil
}

// inRepository calls use with a git that runs in the folder at prefix, which is
// empty or a nested repository's path and a slash. A workspace that is in no
// repository borrows an empty one.
func (p placement) inRepository(prefix string, use func(tree.Git) error) error {
	g := tree.UserGit(filepath.Join(p.dir, prefix))
	if p.top != "" || prefix != "" {
		return use(g)
	}
	gitDir, remove, err := tree.TempGitDir(false)
	if err != nil {
		return err
	}
	defer remove()
	return use(g.InWorkTree(p.dir).Setenv("GIT_DIR=" + gitDir))
}

// byRepository groups paths by the prefix of the innermost repository that holds
// each, and takes that prefix off them.
func (p placement) byRepository(paths []string) map[string][]string {
	groups, nested := map[string][]string{}, map[string]bool{}
	for _, path := range paths {
		prefix := ""
		for parent := range manifest.Parents(path) {
			if _, looked := nested[parent]; !looked {
				nested[parent] = isRepository(p.dir + "/" + parent)
			}
			if nested[parent] {
				prefix = parent + "/"
			}
		}
		groups[prefix] = append(groups[prefix], path[len(prefix):])
	}
	return groups
}

// ignored returns those of paths that the user's git ignores.
func (p placement) ignored(ctx context.Context, paths []string) (map[string]bool, error) {
	ignored := map[string]bool{}
	for prefix, names := range p.byRepository(paths) {
		err := p.inRepository(prefix, func(g tree.Git) error {
			found, err := tree.CheckIgnore(ctx, g, names)
			for name := range found {
				ignored[prefix+name] = true
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return ignored, nil
}

// overlooksModes reports whether core.fileMode is off, as it is on a file system
// that cannot say who may run a file.
func (p placement) overlooksModes(ctx context.Context) bool {
	if p.top == "" {
		return false
	}
	value, _ := tree.UserGit(p.top).Run(ctx, "config", "--bool", "core.fileMode") // Unset, it is on.
	return value == "false"
}

// Readlink looks up the symlinks below root.
func Readlink(root string) scope.Readlink {
	return func(path string) (string, bool) {
		target, err := os.Readlink(filepath.Join(root, path))
		return target, err == nil
	}
}
