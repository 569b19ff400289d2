package checkout

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file has a check see what lands, and tells what the check itself changed.

// TakeAway sets aside what lies inside the scope Authored and will not land, and names it. What
// the task declared stays, and so do setup's files and installed dependencies.
// Files of the head whose edits will not land are put back as they were.
func (c *Checkout) TakeAway(ctx context.Context, v View) (taken []string, err error) {
	if taken, err = c.takeAway(ctx, v); err != nil {
		return nil, fmt.Errorf("take away the files that will not land: %w", disk.Explain(err, c.dir))
	}
	return taken, nil
}

func (c *Checkout) takeAway(ctx context.Context, v View) ([]string, error) {
	defer c.rest()
	if err := c.recall(ctx); err != nil {
		return nil, err
	}
	e, aside, scopes := c.expect(v.Change), c.shelf(checkShelf), v.Scopes
	var taken []difference
	edited, err := c.compare(ctx, e, func(file string, st tree.Stamp) (bool, error) {
		inside := scopes.Authored.Contains(file)
		switch {
		case scopes.isOutput(file) || scopes.Scratch.Contains(file) || scopes.Cache.Contains(file):
		case c.made.covers(file) || c.isInstalled(file, st):
		case !inside:
			return scopes.Authored.MayContainBelow(file) && c.enter(file, st), nil
		case !manifest.IsGitDir(path.Base(file)) && c.enter(file, st):
			aside.opened = append(aside.opened, file)
			return true, nil
		default:
			taken = append(taken, difference{file, st})
			return false, aside.take(file, st)
		}
		return false, nil
	})
	if err != nil {
		return nil, err
	}
	emptied, err := aside.takeEmptied()
	if err != nil {
		return nil, err
	}

	edited = slices.DeleteFunc(edited, func(d difference) bool { return scopes.isOutput(d.path) })
	if err := c.restore(ctx, e, pathsOf(edited), v.Blobs); err != nil {
		return nil, err
	}
	// What the task built from its edits is out of date now.
	for _, d := range edited {
		if st, _ := tree.Lstat(c.Dir() + "/" + d.path); st.IsFile() && st.Kind() != tree.Symlink {
			if err := os.Chtimes(c.Dir()+"/"+d.path, time.Time{}, time.Now()); err != nil {
				return nil, err
			}
		}
	}
	return nameTaken(append(taken, edited...), emptied), nil
}

// nameTaken lists the files, and then the folders that held none.
func nameTaken(files []difference, folders []string) (names []string) {
	held := map[string]bool{}
	for _, d := range sortByPath(files) {
		tree.AddParents(held, d.path)
		// Those are never why a check fails.
		if !isBelowAny(d.path, remade) {
			names = append(names, d.path)
		}
	}
	slices.Sort(folders)
	for _, folder := range folders {
		if !held[folder] {
			names = append(names, folder+"/")
		}
	}
	return names
}

// PutBack undoes TakeAway, and any that a crash has cut short.
func (c *Checkout) PutBack() error {
	for _, name := range []string{setupShelf, checkShelf} {
		if err := c.shelf(name).putBack(func(string, tree.Stamp) fate { return fill }); err != nil {
			return err
		}
	}
	return nil
}

// ClearShelves drops what an earlier attempt set aside.
func (c *Checkout) ClearShelves() error {
	if err := c.shelf(setupShelf).clear(); err != nil {
		return err
	}
	return c.shelf(checkShelf).clear()
}

// Altered returns, sorted, the files of the view that are not as it has them, and
// those that it deletes and are there.
func (c *Checkout) Altered(ctx context.Context, v View) ([]string, error) {
	defer c.rest()
	if err := c.ready(ctx); err != nil {
		return nil, err
	}
	wrong, err := c.compare(ctx, c.expect(v.Change), func(string, tree.Stamp) (bool, error) { return false, nil })
	if err != nil {
		return nil, fmt.Errorf("look for files that the check changed: %w", err)
	}
	altered := append(pathsOf(wrong), c.Revived(v.Change)...)
	slices.Sort(altered)
	return altered, nil
}

// Revived returns the files that change deletes, and that are there all the same
// through no doing of setup's.
func (c *Checkout) Revived(change manifest.Changeset) (paths []string) {
	folders := tree.NewFolderCheck(c.Dir())
	for _, entry := range change {
		if _, made := c.made.Files[entry.Path]; entry.After.Exists() || made {
			continue
		}
		if st, _ := folders.Lstat(entry.Path); st.IsFile() {
			paths = append(paths, entry.Path)
		}
	}
	return paths
}

// Restore makes paths as the view has them.
func (c *Checkout) Restore(ctx context.Context, v View, paths []string) error {
	defer c.rest()
	if err := c.recall(ctx); err != nil {
		return err
	}
	return c.restore(ctx, c.expect(v.Change), paths, v.Blobs)
}

// installedBeside has the folders into which package managers install. Where a name is
// also a common one for sources, it counts only beside one of the manager's own files.
var installedBeside = map[string][]string{
	"node_modules": nil, ".venv": nil, "target": nil, "bower_components": nil, "__pypackages__": nil,
	".yarn": nil, ".pnp.cjs": nil, ".pnp.loader.mjs": nil, ".tox": nil, ".nox": nil, ".pixi": nil, ".bundle": nil,
	".gradle": nil, ".terraform": nil, ".dart_tool": nil, ".stack-work": nil, "dist-newstyle": nil, "elm-stuff": nil,

	"vendor": {"composer.json", "Gemfile", "go.mod"},
	"deps":   {"mix.exs"},
	"_build": {"mix.exs", "dune-project", "rebar.config"},
	".build": {"Package.swift"},
	"Pods":   {"Podfile"},
}

// isInstalled reports whether a path holds dependencies, which whoever takes the
// change will install in the same way.
func (c *Checkout) isInstalled(file string, st tree.Stamp) bool {
	exists := func(file string) bool {
		found, _ := tree.Lstat(c.Dir() + "/" + file)
		return found.Exists()
	}
	name, parent := path.Base(file), path.Dir(file)
	signs, listed := installedBeside[name]
	switch {
	case name == "target" && c.isPackage(file, st):
		return false
	case listed:
		return signs == nil || slices.ContainsFunc(signs, func(sign string) bool { return exists(parent + "/" + sign) })
	case st.Kind() != tree.Directory:
		return false
	}
	return strings.HasSuffix(name, ".egg-info") || exists(file+"/pyvenv.cfg")
}

// isPackage reports whether a folder has sources. No build puts those at the top of its target.
func (c *Checkout) isPackage(folder string, st tree.Stamp) bool {
	if isBelowAny(folder, []string{"src"}) {
		return true
	}
	if st.Kind() != tree.Directory {
		return false
	}
	entries, _ := os.ReadDir(c.Dir() + "/" + folder)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return hasEnding(entry.Name(), []string{".py", ".go", ".ts", ".tsx", ".rs", ".rb"})
	})
}
