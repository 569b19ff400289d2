package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// stagingDir holds new files until all are complete. It lies in the workspace,
// so that a rename can move them, and ignores itself in case it is left behind.
const stagingDir = ".heddle-apply"

// Applied is what Apply did.
type Applied struct {
	// Paths are those that it had to change.
	Paths []string
	// Replaced are those of them whose earlier file is now in the folder Kept,
	// which is relative to the workspace.
	Replaced []string
	Kept     string
}

// Apply brings each path of net to its After. If any holds a version other than
// its Before, its After or one that known accepts, Apply changes nothing and
// returns a *ConflictError; only a new file in an ignored folder replaces what is
// there. If it is interrupted, running it again finishes the job.
func Apply(
	ctx context.Context, dir string, net manifest.Changeset,
	known func(path string, f manifest.File) bool, blobs blob.Source,
) (applied Applied, err error) {
	place, err := locate(ctx, dir)
	if err != nil {
		return applied, err
	}
	root := place.dir
	lock, err := os.Open(root)
	if err != nil {
		return applied, err
	}
	defer lock.Close()
	// A file system without locks only loses the guard against two at once.
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return applied, fmt.Errorf("another apply is at work in %s; try again when it has ended", root)
	}
	defer func() { _ = unix.Flock(int(lock.Fd()), unix.LOCK_UN) }()

	steps, err := planApply(ctx, place, net, known)
	if err != nil {
		return applied, err
	}
	if err := checkWritable(root, steps); err != nil {
		return applied, fmt.Errorf("nothing was applied: %w", err)
	}
	staging := filepath.Join(root, stagingDir)
	defer os.RemoveAll(staging)
	if err := stage(ctx, staging, steps, blobs); err != nil {
		return applied, fmt.Errorf("nothing was applied: %w", disk.Explain(err, root))
	}
	if err := confirmSteps(ctx, root, steps); err != nil {
		return applied, err
	}
	for _, s := range steps {
		applied.Paths = append(applied.Paths, s.Path)
		if s.replaces {
			applied.Replaced = append(applied.Replaced, s.Path)
		}
	}
	if applied.Kept, err = keepCopies(root, applied.Replaced); err != nil {
		return Applied{}, fmt.Errorf("nothing was applied: keep the ignored files that it would replace: %w",
			disk.Explain(err, root))
	}
	if err := takeSteps(root, staging, net, steps); err != nil {
		return Applied{}, fmt.Errorf("the change is partly applied; mend the cause and apply it again: %w",
			disk.Explain(err, root))
	}
	return applied, nil
}

// checkWritable finds a folder that would stop the steps halfway, such as one
// that a container made as root.
func checkWritable(root string, steps []step) error {
	folders, checked := tree.NewFolderCheck(root), map[string]bool{}
	for _, s := range steps {
		// The nearest folder that exists is the one that gets or loses an entry.
		for folder := filepath.Dir(s.Path); folder != "." && !checked[folder]; folder = filepath.Dir(folder) {
			checked[folder] = true
			st, err := folders.Lstat(folder)
			if err != nil {
				return err
			}
			if st.Kind() != tree.Directory {
				continue
			}
			if err := unix.Access(root+"/"+folder, unix.W_OK); err != nil {
				return fmt.Errorf("write in the folder %s: %w; make it writable, and apply again",
					manifest.Quote(folder), err)
			}
			break
		}
	}
	return nil
}

func stagedPath(staging string, step int) string { return filepath.Join(staging, strconv.Itoa(step)) }

func stage(ctx context.Context, staging string, steps []step, blobs blob.Source) error {
	if err := os.RemoveAll(staging); err != nil || len(steps) == 0 {
		return err
	}
	if err := os.Mkdir(staging, 0o700); err != nil {
		return err
	}
	if err := ignoreFolder(staging); err != nil {
		return err
	}
	return tree.InParallel(ctx, len(steps), func(i int) error {
		s := steps[i]
		if !s.After.Exists() {
			return nil
		}
		err := tree.CreateFile(stagedPath(staging, i), s.After, blobs, func(file *os.File) error {
			if perm, differs := s.perm(); differs {
				if err := file.Chmod(perm); err != nil {
					return err
				}
			}
			return file.Sync()
		})
		if err != nil {
			return fmt.Errorf("fetch %s: %w", manifest.Quote(s.Path), err)
		}
		return nil
	})
}

// perm returns the permissions of the new file, if they are not those that the umask gives.
func (s step) perm() (perm fs.FileMode, differs bool) {
	perm = tree.CreateMode(s.After.Kind)
	if kind := s.stamp.Kind(); kind == tree.Regular || kind == tree.Executable {
		perm = carryPerm(s.stamp, s.After)
		differs = true
	}
	if s.Private {
		return perm &^ tree.OthersPerm, true
	}
	return perm, differs
}

// carryPerm keeps a file's permissions, except for who may run it.
func carryPerm(old tree.Stamp, f manifest.File) fs.FileMode {
	perm := fs.FileMode(old.Perm()).Perm()
	switch f.Kind {
	case old.Kind():
		return perm
	case tree.Executable:
		return perm | 0o100 | perm&0o444>>2
	}
	return perm &^ 0o111
}

// confirmSteps catches edits made while the files were fetched.
func confirmSteps(ctx context.Context, root string, steps []step) error {
	var edited []string
	folders := tree.NewFolderCheck(root)
	for _, s := range steps {
		now, err := folders.Lstat(s.Path)
		if err != nil {
			return err
		}
		if now != s.stamp {
			edited = append(edited, s.Path)
		}
	}
	if len(edited) > 0 {
		return &ConflictError{Paths: edited}
	}
	return ctx.Err()
}

// takeSteps deletes first, so that a file and a folder can swap places.
func takeSteps(root, staging string, net manifest.Changeset, steps []step) error {
	var writes manifest.Changeset
	for _, s := range steps {
		if s.After.Exists() {
			writes = append(writes, s.Entry)
		} else if err := os.Remove(root + "/" + s.Path); err != nil {
			return err
		}
	}
	for _, s := range steps {
		if s.After.Exists() && s.stamp.Kind() == tree.Directory {
			if err := removeFolders(root + "/" + s.Path); err != nil {
				return err
			}
		}
	}
	if err := pruneFolders(root, net, steps, writes); err != nil {
		return err
	}
	if err := tree.CreateParents(root, writes); err != nil {
		return err
	}
	for i, s := range steps {
		if s.After.Exists() {
			if err := placeFile(stagedPath(staging, i), root+"/"+s.Path); err != nil {
				return err
			}
		}
	}
	_ = tree.KeepOrder(root, writes) // A volume may have no times to set.
	return nil
}

// pruneFolders removes the folders that deletions have emptied, also those of
// an earlier try. One that is about to be filled stays, since a shell may be in it.
func pruneFolders(root string, net manifest.Changeset, steps []step, writes manifest.Changeset) error {
	needed, emptied := map[string]bool{}, map[string]bool{}
	for _, e := range writes {
		tree.AddParents(needed, e.Path)
	}
	for _, e := range net {
		if e.Before.Exists() && !e.After.Exists() {
			tree.AddParents(emptied, e.Path)
		}
	}
	for _, s := range steps {
		if !s.After.Exists() {
			tree.AddParents(emptied, s.Path)
		}
	}
	folders := tree.NewFolderCheck(root)
	for _, folder := range slices.Backward(slices.Sorted(maps.Keys(emptied))) {
		st, err := folders.Lstat(folder)
		if err != nil {
			return err
		}
		if st.Kind() == tree.Directory && !needed[folder] {
			_ = unix.Rmdir(root + "/" + folder) // It fails where something is left.
		}
	}
	return nil
}

// removeFolders removes a folder that holds only folders, and never a file.
func removeFolders(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeFolders(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return os.Remove(dir)
}
