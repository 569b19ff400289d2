package project

import (
	"context"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// unseen holds what a repository tracks but no task saw, because it is not
// checked out. A task that writes there replaces it without knowing.
type unseen struct {
	entries map[string]indexEntry
	// inside has one of the entries for each folder above any.
	inside map[string]indexEntry
}

func newUnseen() unseen { return unseen{map[string]indexEntry{}, map[string]indexEntry{}} }

func (u unseen) add(e indexEntry) {
	u.entries[e.path] = e
	for parent := range manifest.Parents(e.path) {
		u.inside[parent] = e
	}
}

// displacedBy returns an entry that cannot exist together with a new file at path.
func (u unseen) displacedBy(path string) (e indexEntry, found bool) {
	for parent := range manifest.Parents(path) {
		e, found = u.entries[parent]
		if found {
			return e, true
		}
	}
	e, found = u.entries[path]
	if !found {
		e, found = u.inside[path]
	}
	return e, found
}

// check refuses a new file at path that would displace an entry.
func (u unseen) check(path string) error {
	switch e, found := u.displacedBy(path); {
	case !found:
		return nil
	case e.submodule:
		return refuse(
			"the run created %s, but never saw the submodule %s, which is not checked out; "+
				"use `git submodule update --init`, and run the plan again",
			manifest.Quote(path), manifest.Quote(e.path))
	default:
		return refuse("the run created %s, but never saw the %s that the repository has, which is not checked out; "+
			"bring it in, as with `git sparse-checkout add`, and run the plan again",
			manifest.Quote(path), manifest.Quote(e.path))
	}
}

// refuseUnseen checks the files that a run has created against the user's index.
func refuseUnseen(ctx context.Context, place placement, created []string) error {
	for prefix, names := range place.byRepository(created) {
		if place.top == "" && prefix == "" {
			continue
		}
		absent, err := notCheckedOut(ctx, place.dir, prefix)
		if err != nil {
			return err
		}
		for _, name := range names {
			if err := absent.check(prefix + name); err != nil {
				return err
			}
		}
	}
	return nil
}

// notCheckedOut reads the index of the repository at prefix below root.
func notCheckedOut(ctx context.Context, root, prefix string) (unseen, error) {
	absent, folders := newUnseen(), tree.NewFolderCheck(root)
	index, err := readIndex(ctx, tree.UserGit(root+"/"+prefix))
	if err != nil {
		return absent, err
	}
	for _, e := range index {
		e.path = prefix + e.path
		if e.submodule && !isRepository(root+"/"+e.path) {
			absent.add(e)
		} else if e.overlooked {
			st, err := folders.Lstat(e.path)
			if err != nil {
				return absent, err
			}
			if !st.Exists() {
				absent.add(e)
			}
		}
	}
	return absent, nil
}

// indexEntry is a path that a repository tracks.
type indexEntry struct {
	path, object string
	submodule    bool
	// overlooked is set by skip-worktree, and so outside a sparse checkout, and by
	// assume-unchanged. git does not look at what such a path holds.
	overlooked bool
}

// readIndex lists the index, as far as it lies below the folder that g runs in.
func readIndex(ctx context.Context, g tree.Git) ([]indexEntry, error) {
	out, err := g.Run(ctx, "ls-files", "-z", "-v", "--stage")
	if err != nil {
		return nil, err
	}
	var entries []indexEntry
	for _, line := range tree.SplitNUL(out) {
		about, path, _ := strings.Cut(line, "\t") // TAG MODE OBJECT STAGE
		fields := strings.Fields(about)
		tag := fields[0]
		entries = append(entries, indexEntry{
			path:       path,
			object:     fields[2],
			submodule:  fields[1] == submoduleMode,
			overlooked: tag == "S" || tag != strings.ToUpper(tag),
		})
	}
	return entries, nil
}
