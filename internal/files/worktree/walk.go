package worktree

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// walk visits all below root, each folder before its content and only if
// visit asks for that. It follows no symlink, and visit may remove what it sees.
// Folders are read in parallel, but visit gets one path at a time.
func walk(ctx context.Context, root string, visit func(path string, st stamp) (descend bool, err error)) error {
	const atOnce = 512
	for pending := []string{""}; len(pending) > 0; {
		folders := make([][]listed, min(len(pending), atOnce))
		err := inParallel(ctx, len(folders), func(i int) (err error) {
			folders[i], err = readFolder(root, pending[i])
			return err
		})
		if err != nil {
			return err
		}
		pending = pending[len(folders):]
		for _, folder := range folders {
			for _, f := range folder {
				descend, err := visit(f.path, f.stamp)
				if err != nil {
					return err
				}
				if descend && f.stamp.kind() == directory {
					pending = append(pending, f.path+"/")
				}
			}
		}
	}
	return nil
}

// readFolder lists a folder below root. prefix is empty, or its path and a slash.
func readFolder(root, prefix string) ([]listed, error) {
	folder, err := openFolder(root + "/" + prefix)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	found := make([]listed, 0, len(names))
	for _, name := range names {
		st, err := folder.lstat(name)
		if err != nil {
			return nil, err
		}
		if st.exists() {
			found = append(found, listed{path: prefix + name, stamp: st})
		}
	}
	return found, nil
}

// openedFolder spares the system from looking up the folder's own path for each file.
type openedFolder struct {
	*os.File
	fd int
}

func openFolder(dir string) (openedFolder, error) {
	// Without O_NONBLOCK, the os package spends four system calls on setting and clearing it.
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NONBLOCK, 0)
	return openedFolder{file, int(file.Fd())}, err
}

func (f openedFolder) lstat(path string) (stamp, error) {
	var st unix.Stat_t
	if unix.Fstatat(f.fd, path, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return lstat(filepath.Join(f.Name(), path))
	}
	return stampOf(&st), nil
}
