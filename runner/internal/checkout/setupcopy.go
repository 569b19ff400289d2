package checkout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file copies what setup made out of one checkout, and into others that their
// processes find at the same path.

// copyFile lies beside the files of a copy, and is written last.
const copyFile = "copy.state"

// SetupCopy describes what setup made, as SaveSetup has put it in a folder.
type SetupCopy struct {
	Made Made
	// Paths are relative to a checkout's folder, and sorted. Their stamps are those of the originals.
	Paths []tree.Found
	// Since is the time of the oldest file that setup found. What is older came out of an archive.
	Since int64
}

// ReadSetupCopy reports whether dir holds a whole copy.
func ReadSetupCopy(dir string) (SetupCopy, bool) {
	saved := tree.LoadState[SetupCopy](dir + "/" + copyFile)
	return saved, saved.Made.Inputs != ""
}

// SaveSetup copies what setup has just made to dir, which is empty. No task may have had the tree since.
func (c *Checkout) SaveSetup(ctx context.Context, dir string) error {
	saved := SetupCopy{Made: c.made}
	var err error
	if saved.Since, err = c.oldestTime(ctx); err != nil {
		return err
	}
	if saved.Paths, err = c.listMade(ctx); err != nil {
		return err
	}
	if err := copyPaths(ctx, c.dir, dir, saved.Paths); err != nil {
		return err
	}
	return tree.SaveState(dir+"/"+copyFile, &saved)
}

func (c *Checkout) oldestTime(ctx context.Context) (int64, error) {
	defer c.rest()
	oldest, err := int64(math.MaxInt64), c.recall(ctx)
	for _, r := range c.state.head {
		oldest = min(oldest, r.Stamp.Mtime)
	}
	return oldest, err
}

// listMade lists setup's files in the tree, and its home.
func (c *Checkout) listMade(ctx context.Context) (paths []tree.Found, _ error) {
	names := []string{homeDir}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(c.made.Files)), maps.Keys(c.made.Folders)) {
		names = append(names, treeDir+"/"+name)
	}
	folders := tree.NewFolderCheck(c.dir)
	for _, name := range names {
		st, err := folders.Lstat(name)
		if err != nil {
			return nil, err
		}
		paths = append(paths, tree.Found{Path: name, Stamp: st})
	}
	err := tree.Walk(ctx, c.SetupHome(), func(name string, st tree.Stamp) (bool, error) {
		paths = append(paths, tree.Found{Path: homeDir + "/" + name, Stamp: st})
		return true, nil
	})
	slices.SortFunc(paths, func(a, b tree.Found) int { return strings.Compare(a.Path, b.Path) })
	return paths, err
}

// CopySetup takes the place of running setup, with the copy in dir. After an error, setup has to run.
func (c *Checkout) CopySetup(ctx context.Context, v View, saved SetupCopy, dir string) error {
	var failure error
	made, _, err := c.RunSetup(ctx, v, func() error {
		failure = c.receive(ctx, saved, dir)
		return nil // What has arrived goes on record, so that the next setup removes it.
	})
	if err != nil {
		return err
	}
	if failure == nil && !made.equals(saved.Made) {
		failure = errors.New("the files are not those that setup made")
	}
	if failure == nil {
		made.Script, made.Inputs = saved.Made.Script, saved.Made.Inputs
	}
	return cmp.Or(failure, c.SetMade(made))
}

func (c *Checkout) receive(ctx context.Context, saved SetupCopy, dir string) error {
	if err := disk.RemoveAll(c.SetupHome()); err != nil {
		return err
	}
	began := time.Now().UnixNano()
	if err := copyPaths(ctx, dir, c.dir, saved.Paths); err != nil {
		return err
	}
	if err := saved.setTimes(ctx, c.dir, began); err != nil {
		return err
	}
	done, err := c.redo(ctx, saved.Made.Git)
	if err == nil && !done {
		return errors.New("git's settings are not those that setup found")
	}
	return err
}

func (m Made) equals(other Made) bool {
	same := func(a, b tree.Record) bool { return a.File == b.File && a.Stamp.Perm() == b.Stamp.Perm() }
	return maps.EqualFunc(m.Files, other.Files, same) && maps.Equal(m.Folders, other.Folders)
}

// setTimes makes what setup wrote newer than the files of this checkout, in the order that it had.
// Otherwise a rule such as `.venv: requirements.txt` would hold in one checkout and not in the next.
func (s SetupCopy) setTimes(ctx context.Context, root string, now int64) error {
	var times []int64
	compiled := map[string]bool{} // Python compiles a module again unless its time is exactly the same.
	for _, f := range s.Paths {
		times = append(times, f.Stamp.Mtime)
		if folder, isCached := strings.CutSuffix(path.Dir(f.Path), "/__pycache__"); isCached {
			module, _, _ := strings.Cut(path.Base(f.Path), ".")
			compiled[folder+"/"+module+".py"] = true
		}
	}
	slices.Sort(times)
	times = slices.Compact(times)
	defer tree.AwaitFileClock(now + int64(len(times))*tree.TimeStep)
	return tree.InParallel(ctx, len(s.Paths), func(i int) error {
		f := s.Paths[i]
		at := f.Stamp.Mtime
		if at >= s.Since && !compiled[f.Path] {
			place, _ := slices.BinarySearch(times, at)
			at = now + int64(place+1)*tree.TimeStep
		}
		return tree.SetTime(root+"/"+f.Path, at)
	})
}

// copyPaths copies paths, which are sorted, from one folder to another where they are missing.
func copyPaths(ctx context.Context, from, to string, paths []tree.Found) error {
	made := map[string]bool{".": true}
	for _, f := range paths {
		if parent := path.Dir(f.Path); !made[parent] {
			if err := makeParents(to, f.Path); err != nil {
				return err
			}
			made[parent] = true
		}
		if f.Stamp.Kind() == tree.Directory {
			if err := os.Mkdir(to+"/"+f.Path, 0o700); err != nil {
				return err
			}
			made[f.Path] = true
		}
	}
	err := tree.InParallel(ctx, len(paths), func(i int) error {
		f := paths[i]
		if err := tree.CopyPath(from+"/"+f.Path, to+"/"+f.Path, f.Stamp); err != nil {
			return fmt.Errorf("copy %s: %w", manifest.Quote(f.Path), err)
		}
		return nil
	})
	// Last, and from the inside out, since a folder may be closed to its owner.
	for _, f := range slices.Backward(paths) {
		if err == nil && f.Stamp.Kind() == tree.Directory {
			err = unix.Chmod(to+"/"+f.Path, f.Stamp.Perm())
		}
	}
	return err
}

// makeParents makes the folders above a path, and follows no symlink on the way.
func makeParents(root, file string) error {
	for parent := range manifest.Parents(file) {
		err := os.Mkdir(root+"/"+parent, 0o755)
		if st, _ := tree.Lstat(root + "/" + parent); st.Kind() != tree.Directory {
			return fmt.Errorf("make the folder %s: %w", manifest.Quote(parent), err)
		}
	}
	return nil
}
