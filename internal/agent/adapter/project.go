package adapter

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"
)

// projectFolders returns the folders in which a tool looks for a project's files, outermost
// first: from the top of the repository down to Dir. The user's home is no part of a project.
func (r Request) projectFolders() []string {
	home, _ := r.getenv("HOME")
	folders := []string{r.Dir}
	for dir := r.Dir; !exists(filepath.Join(dir, ".git")); {
		parent := filepath.Dir(dir)
		if parent == dir || parent == home {
			break
		}
		dir = parent
		folders = append(folders, dir)
	}
	slices.Reverse(folders)
	return folders
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// readBelow reads a small file of a project. A link that leads out of dir is not
// followed, or a project could have Heddle quote any file of the host to a model.
func readBelow(dir, name string) ([]byte, bool) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, false
	}
	defer root.Close()
	return readSmall(root, name)
}

// filesBelow returns the paths, relative to dir, of the files that match one of the patterns.
func filesBelow(dir string, patterns ...string) []string {
	var names []string
	for _, pattern := range patterns {
		if fs.ValidPath(pattern) {
			found, _ := doublestar.Glob(os.DirFS(dir), pattern, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
			names = append(names, found...)
		}
	}
	return names
}

// readConfig reads a JSON config file that the tool would read too, so it follows any link. One that
// is missing or broken counts as empty.
func readConfig(path string) object {
	config, _ := parseObject(readAnywhere(path))
	return config
}

func readAnywhere(path string) []byte {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil
	}
	text, _ := readBelow(filepath.Split(target))
	return text
}
