package checkout

import (
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/runner/internal/checkout/internal/gitformat"
)

// This file decides what a checkout's index holds. A path that neither the user nor a
// task has changed is as the user's commit has it, so that git finds no difference there.

// trackedFiles returns the files of the head that git accepts, in its order, each with its raw object.
func trackedFiles(state *checkoutState) []gitformat.File {
	paths := make([]string, 0, len(state.head))
	for path, r := range state.head {
		if !state.Included[path] && !tree.GitRefuses(manifest.Entry{Path: path, After: r.File}) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	files := make([]gitformat.File, len(paths))
	for i, path := range paths {
		r := state.head[path]
		files[i] = gitformat.File{Path: path, Mode: tree.GitModes[r.File.Kind], ID: r.Object, Stat: gitformat.Stat{
			Ctime: r.Stamp.Ctime,
			Mtime: r.Stamp.Mtime,
			Size:  r.Stamp.Size,
			Inode: r.Stamp.Inode,
			User:  r.Stamp.User,
			Group: r.Stamp.Group,
		}}
	}
	return files
}

// alignment compares a head with the user's commit.
type alignment struct {
	*history
	head tree.Records
	// uncommitted and landed are the paths that may differ.
	uncommitted, landed map[string]bool
}

func (a alignment) edited(path string) bool { return a.uncommitted[path] || a.landed[path] }

// align returns the index for files, which are in their normal form, and the swaps that it needs.
func (a alignment) align(files []gitformat.File) (_ []gitformat.File, swaps []swap) {
	shared := 0
	for i, f := range files {
		committed, ok := a.files[f.Path]
		if !ok {
			continue
		}
		shared++
		if a.repo.GetPlainSymlinks() && f.IsRegular() && committed.Mode == gitformat.Symlink {
			files[i].Mode = committed.Mode
		}
		if !f.IsRegular() || !committed.IsRegular() {
			continue
		}
		if a.repo.GetIgnoresModes() {
			files[i].Mode = committed.Mode
		}
		if f.ID == committed.ID {
			continue
		}
		if r := a.head[f.Path]; !a.edited(f.Path) || lfsPointer(a.hash, r.File) == committed.ID {
			files[i].ID = committed.ID
			swaps = append(swaps, swap{path: f.Path, raw: r.Object, committed: committed.ID})
		}
	}
	if shared < len(a.files) {
		files = a.withAbsent(files)
	}
	return files, swaps
}

// withAbsent adds what the commit has and no snapshot holds: submodules, and files
// that the user's git overlooks. A submodule in which a change has landed stays a
// plain folder, so that a diff shows it.
func (a alignment) withAbsent(files []gitformat.File) []gitformat.File {
	folders, landedIn, submodules := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, f := range files {
		tree.AddParents(folders, f.Path)
	}
	for path := range a.landed {
		tree.AddParents(landedIn, path)
	}
	var absent []gitformat.File
	for path, f := range a.files {
		isSubmodule := f.Mode == gitformat.Submodule
		displaced := landedIn[path] || folders[path] && !isSubmodule || a.hasFileAtOrAbove(path)
		if displaced || a.edited(path) || manifest.CheckPath(path) != nil {
			continue
		}
		f.AssumeUnchanged = true
		absent = append(absent, f)
		submodules[path] = isSubmodule
	}
	files = slices.DeleteFunc(files, func(f gitformat.File) bool {
		for parent := range manifest.Parents(f.Path) {
			if submodules[parent] {
				return true
			}
		}
		return false
	})
	files = append(files, absent...)
	slices.SortFunc(files, func(a, b gitformat.File) int { return strings.Compare(a.Path, b.Path) })
	return files
}

func (a alignment) hasFileAtOrAbove(path string) bool {
	for parent := range manifest.Parents(path) {
		if a.head[parent].File.Exists() {
			return true
		}
	}
	return a.head[path].File.Exists()
}
