package policy

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/heddle-run/heddle/internal/files/tree"
)

// repository is the git repository that a direct workspace lies in. Its zero value is none.
type repository struct {
	// top is its working tree. gitDir differs from common in a linked one.
	top, gitDir, common string
}

// findRepository trusts a .git file only if what it names points back to it, since an
// earlier task may have written that file.
func findRepository(dir string) repository {
	for top := dir; ; top = filepath.Dir(top) {
		dotGit := filepath.Join(top, ".git")
		info, err := os.Lstat(dotGit)
		switch {
		case err == nil && info.IsDir():
			return repository{top, dotGit, dotGit}
		case err == nil:
			gitDir := pathIn(dotGit, "gitdir: ")
			if pathIn(filepath.Join(gitDir, "gitdir"), "") == dotGit {
				return repository{top, gitDir, pathIn(filepath.Join(gitDir, "commondir"), "")}
			}
			if gitDir != "" && configuredPath(gitDir, "core.worktree", gitDir) == top { // A submodule.
				return repository{top, gitDir, gitDir}
			}
			return repository{top: top}
		case top == "/":
			return repository{}
		}
	}
}

// pathIn returns the path that one of git's one-line files names, or "".
func pathIn(file, prefix string) string {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > 4096 {
		return ""
	}
	text, _ := os.ReadFile(file)
	path := strings.TrimPrefix(strings.TrimSpace(string(text)), prefix)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(file), path)
	}
	return Resolve(path)
}

func (r repository) folders() []string { return []string{r.gitDir, r.common} }

// steeringNames are the parts of a git folder that decide what the user's own git executes.
var steeringNames = []string{"config", "hooks", "config.worktree", "commondir"}

// steering returns those parts, of the repository and its submodules and linked trees, whether or not they exist.
func (r repository) steering() (paths []string) {
	if r.common == "" {
		return nil
	}
	for _, gitDir := range append([]string{r.common}, nestedGitDirs(r.common)...) {
		for _, name := range steeringNames {
			paths = append(paths, filepath.Join(gitDir, name))
		}
	}
	return paths
}

func nestedGitDirs(gitDir string) (found []string) {
	for _, kind := range []string{"modules", "worktrees"} {
		_ = filepath.WalkDir(filepath.Join(gitDir, kind), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() || !exists(filepath.Join(path, "HEAD")) {
				return nil
			}
			found = append(append(found, path), nestedGitDirs(path)...)
			return fs.SkipDir
		})
	}
	return found
}

// configuredPath returns the path that a key of a git folder's settings names, or "". A relative one starts at from.
func configuredPath(gitDir, key, from string) string {
	config := filepath.Join(gitDir, "config")
	if info, err := os.Stat(config); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	value, err := tree.SealedGit(gitDir).Run(context.Background(), "config", "--file", config, key)
	if err != nil || filepath.IsAbs(value) {
		return value
	}
	return filepath.Join(from, value)
}

// gitGuards keeps a task in a direct workspace from having the user's git run its code later.
func gitGuards(r Request) Rules {
	if !r.Direct || r.ReadOnly {
		return nil
	}
	repo := findRepository(r.Dir)
	paths := repo.steering()
	if repo.common != "" {
		paths = append(paths, configuredPath(repo.common, "core.hooksPath", repo.top)) // As husky sets it.
	}
	if repo.top != "" && repo.gitDir != filepath.Join(repo.top, ".git") {
		paths = append(paths, filepath.Join(repo.top, ".git"))
	}
	isWritable := func(dir string) bool {
		return dir != "/" && (Within(dir, r.Dir) || repo.common != "" && Within(dir, repo.common))
	}
	var pinned, guards Rules
	for _, path := range paths {
		if !exists(path) {
			continue
		}
		path = Resolve(path)
		// A folder with a rule of its own cannot be moved aside, with the guard in it.
		for dir := filepath.Dir(path); isWritable(dir); dir = filepath.Dir(dir) {
			pinned = append(pinned, Rule{Path: dir, Access: Write})
		}
		guards = append(guards, Rule{Path: path, Access: Guard})
	}
	return append(pinned, guards...)
}

// AbsentGuards returns the paths in a direct workspace's repository that would steer the user's
// git, and that no rule can guard because they do not exist.
func AbsentGuards(dir string) (paths []string) {
	for _, path := range findRepository(dir).steering() {
		if !exists(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
