package tree

import (
	"context"
	"slices"
)

// Walk visits all below root, each folder before its content and only if
// visit asks for that. It follows no symlink, and visit may remove what it sees.
// Folders are read in parallel, but visit gets one path at a time.
func Walk(ctx context.Context, root string, visit func(path string, st Stamp) (descend bool, err error)) error {
	const atOnce = 512
	for pending := []string{""}; len(pending) > 0; {
		folders := make([][]Found, min(len(pending), atOnce))
		err := InParallel(ctx, len(folders), func(i int) (err error) {
			folders[i], err = ReadFolder(root, pending[i])
			return err
		})
		if err != nil {
			return err
		}
		pending = pending[len(folders):]
		for _, folder := range folders {
			for _, f := range folder {
				descend, err := visit(f.Path, f.Stamp)
				if err != nil {
					return err
				}
				if descend && f.Stamp.Kind() == Directory {
					pending = append(pending, f.Path+"/")
				}
			}
		}
	}
	return nil
}

// Found is a path and its stamp.
type Found struct {
	Path  string
	Stamp Stamp
}

// ReadFolder lists a folder below root. prefix is empty, or its path and a slash.
func ReadFolder(root, prefix string) ([]Found, error) {
	folder, err := OpenFolder(root + "/" + prefix)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	names, err := folder.file.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	found := make([]Found, 0, len(names))
	for _, name := range names {
		st, err := folder.Lstat(name)
		if err != nil {
			return nil, err
		}
		if st.Exists() {
			found = append(found, Found{Path: prefix + name, Stamp: st})
		}
	}
	return found, nil
}
