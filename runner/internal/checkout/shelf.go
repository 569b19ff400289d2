package checkout

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// shelf is a folder beside the tree, where files wait while a process must not see
// them. They keep their paths there, so that they can be put back after a crash.
type shelf struct {
	checkout *Checkout
	dir      string
	// opened are the folders that were taken from, and go too once they are empty.
	opened []string
}

func (c *Checkout) shelf(name string) *shelf { return &shelf{checkout: c, dir: c.path(name)} }

// take moves a file or a whole folder from the tree to the shelf.
func (s *shelf) take(path string, st tree.Stamp) error {
	from, to := s.checkout.Dir()+"/"+path, s.dir+"/"+path
	err := unlockParent(s.checkout.Dir(), path)
	if err == nil && st.Kind() == tree.Directory {
		err = grant(from, st, 0o700) // Moving a folder writes its "..".
	}
	if err == nil {
		err = os.MkdirAll(filepath.Dir(to), 0o755)
	}
	if err == nil {
		err = os.Rename(from, to)
	}
	if err != nil {
		return fmt.Errorf("set %s aside: %w", manifest.Quote(path), err)
	}
	return nil
}

// takeEmptied takes the opened folders in which nothing is left.
func (s *shelf) takeEmptied() (taken []string, _ error) {
	for _, folder := range slices.Backward(s.opened) {
		if !s.checkout.removeIfEmpty(folder) {
			continue
		}
		if err := os.MkdirAll(s.dir+"/"+folder, 0o755); err != nil {
			return nil, err
		}
		taken = append(taken, folder)
	}
	s.opened = nil
	return taken, nil
}

// fate is what becomes of a path on a shelf.
type fate int

const (
	// fill puts it back where the tree has nothing.
	fill fate = iota
	// replace puts it back over whatever the tree has.
	replace
	// search asks about what is in a folder, one by one.
	search
	drop
)

// putBack empties the shelf.
func (s *shelf) putBack(fateOf func(path string, st tree.Stamp) fate) error {
	if st, err := tree.Lstat(s.dir); err != nil || !st.Exists() {
		return err
	}
	err := tree.Walk(context.Background(), s.dir, func(path string, st tree.Stamp) (bool, error) {
		there, err := tree.NewFolderCheck(s.checkout.Dir()).Lstat(path)
		if err != nil {
			return false, err
		}
		bothFolders := st.Kind() == tree.Directory && there.Kind() == tree.Directory
		switch what := fateOf(path, st); {
		case what == drop:
			return false, nil
		case what == search || bothFolders:
			return st.Kind() == tree.Directory, nil
		case there.Exists() && what == fill:
			return false, nil
		}
		return false, s.moveBack(path)
	})
	if err != nil {
		return fmt.Errorf("put back the files that were set aside in %s: %w", s.dir, err)
	}
	return s.clear()
}

func (s *shelf) moveBack(path string) error {
	c := s.checkout
	if err := tree.CreateParents(c.Dir(), manifest.Changeset{{Path: path}}); err != nil {
		return err
	}
	if err := c.remove(path); err != nil {
		return err
	}
	return os.Rename(s.dir+"/"+path, c.Dir()+"/"+path)
}

func (s *shelf) clear() error { return disk.RemoveAll(s.dir) }
