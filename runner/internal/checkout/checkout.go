package checkout

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// What a checkout keeps in its folder.
const (
	treeDir    = "tree"
	objectsDir = "git"
	judgeDir   = "git-judge"
	stateFile  = "checkout.state"
	headFile   = "head.state"
	begunFile  = "begun"
	madeFile   = "setup.state"
	homeDir    = "setup-home"
	setupShelf = "during-setup"
	checkShelf = "during-check"
)

// ownNames has each of those. Move removes all else from the folder.
var ownNames = []string{
	treeDir, objectsDir, judgeDir, stateFile, headFile, begunFile, madeFile, homeDir, setupShelf, checkShelf,
}

// indexFile is in the tree.
const indexFile = ".git/index"

// Checkout is a tree that attempts work in, one after the other. One goroutine
// uses it, and but for Glance only while no process of an attempt is running.
type Checkout struct {
	dir   string
	state checkoutState
	made  Made
	// index is the stamp with which this process wrote indexFile, if it did.
	index tree.Stamp
	// room is its share of filesInMemory.
	room int64
}

// checkoutState is all that a checkout remembers. Without it, Move reads every
// file and makes the repository afresh.
type checkoutState struct {
	// Boot tells whether a power cut may have lost files, which are not flushed.
	Boot string
	// head is set only between recall and rest, and Files counts its records.
	head  tree.Records
	Files int
	// Included holds the paths of head that git ignores, and that never land.
	Included map[string]bool
	// Packs hold the objects of head. Derived names the trees and the commit among them.
	Packs       packs
	Derived     []byte
	Normal      normalForms
	IgnoreRules string
	// Keep has the cache paths.
	Keep scope.Scope
	// Marked holds what differs from head and is no work of the task's.
	Marked tree.Records
	// Overlaid holds the paths of the checkpoint.
	Overlaid map[string]bool
}

// Open opens or creates the checkout in dir. The caller must hold the
// folder's lock for as long as it uses the result.
func Open(dir string) (*Checkout, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("open a checkout: %w", disk.Explain(err, dir))
	}
	dir, err := tree.RealPath(dir)
	if err != nil {
		return nil, fmt.Errorf("open a checkout: %w", err)
	}
	c := &Checkout{dir: dir}
	c.state = tree.LoadState[checkoutState](c.path(stateFile))
	c.made = tree.LoadState[Made](c.path(madeFile))
	if err := c.adoptOldHead(); err != nil {
		return nil, fmt.Errorf("open a checkout: %w", disk.Explain(err, dir))
	}
	return c, nil
}

// Dir returns the folder that holds the tree.
func (c *Checkout) Dir() string { return c.path(treeDir) }

// ObjectsDir returns the folder beside the tree from which its repository borrows objects.
func (c *Checkout) ObjectsDir() string { return c.path(objectsDir) }

// SetupHome returns the path of a folder for what setup makes outside the tree. It lasts as long as the checkout.
func (c *Checkout) SetupHome() string { return c.path(homeDir) }

func (c *Checkout) inHead(path string) bool { return c.state.head[path].File.Exists() }

// Begin says that all that is written from now on is the task's own work. It waits
// for the clock of file times to tick, so that no earlier file can look as new.
func (c *Checkout) Begin() error {
	if err := os.WriteFile(c.path(begunFile), nil, 0o600); err != nil {
		return disk.Explain(err, c.dir)
	}
	tree.AwaitFileClock(c.begunAt())
	return nil
}

// begunAt returns the file time of the last Begin, or zero.
func (c *Checkout) begunAt() int64 {
	st, _ := tree.Lstat(c.path(begunFile))
	return st.Ctime
}

func (c *Checkout) path(name string) string { return filepath.Join(c.dir, name) }

func (c *Checkout) save() error {
	return disk.Explain(tree.SaveState(c.path(stateFile), &c.state), c.dir)
}

// forget drops the state ahead of a step that would make it untrue.
func (c *Checkout) forget() error {
	c.state = checkoutState{}
	return errors.Join(os.RemoveAll(c.path(stateFile)), os.RemoveAll(c.path(headFile)))
}

// ready recalls the head, and checks that there is still a tree to compare with it.
func (c *Checkout) ready(ctx context.Context) error {
	if err := c.recall(ctx); err != nil {
		return err
	}
	st, err := tree.Lstat(c.Dir())
	if err != nil {
		return err
	}
	if st.Kind() != tree.Directory {
		return fmt.Errorf(
			"the workspace folder %s was itself removed or replaced; a task may change only what is inside it", c.Dir())
	}
	return grant(c.Dir(), st, 0o500)
}

// grant gives the owner the access that a task has taken away.
func grant(path string, st tree.Stamp, access uint32) error {
	if st.Kind() == tree.Symlink || st.Perm()&access == access {
		return nil
	}
	return os.Chmod(path, os.FileMode(st.Perm()|access).Perm())
}

// Overlay puts a checkpoint on top of the head, as uncommitted edits that
// Collect counts as changes.
func (c *Checkout) Overlay(ctx context.Context, changes manifest.Changeset, blobs blob.Source) error {
	defer c.rest()
	if err := c.ready(ctx); err != nil || len(changes) == 0 {
		return err
	}
	for _, e := range changes {
		if err := manifest.CheckPath(e.Path); err != nil {
			return fmt.Errorf("the checkpoint cannot hold %s: %w", manifest.Quote(e.Path), err)
		}
		if c.state.head[e.Path].File != e.Before {
			return fmt.Errorf("the checkpoint was made to another version of %s", manifest.Quote(e.Path))
		}
	}
	if c.state.Overlaid == nil {
		c.state.Overlaid = map[string]bool{}
	}
	for _, e := range changes {
		c.state.Overlaid[e.Path] = true
		delete(c.state.Marked, e.Path)
		if err := c.vacate(e); err != nil {
			return err
		}
	}
	_, writes := tree.SplitDeletions(changes)
	return errors.Join(tree.CreateFiles(ctx, c.Dir(), writes, blobs), c.save())
}

func (c *Checkout) vacate(e manifest.Entry) error {
	obstacle, _, err := tree.NewFolderCheck(c.Dir()).Obstacle(e.Path)
	if err != nil || obstacle != "" {
		return err
	}
	if err := disk.RemoveAll(c.path(treeDir + "/" + e.Path)); err != nil {
		return err
	}
	if !e.After.Exists() {
		removeEmptyParents(c.Dir(), e.Path)
	}
	return nil
}

// removeEmptyParents removes the folders above a file, as far as they are empty.
func removeEmptyParents(root, file string) {
	for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
		if err := unix.Rmdir(root + "/" + dir); err != nil && !errors.Is(err, unix.ENOENT) {
			return
		}
	}
}
