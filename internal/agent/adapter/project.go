package adapter

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/heddle-run/heddle/internal/base/disk"
	"golang.org/x/sys/unix"
)

// projectFolders returns the folders in which a tool looks for a project's files, outermost
// first: from the top of the repository down to Dir. The user's home is no part of a project.
func (r Request) projectFolders() []string {
	home := r.value("HOME")
	folders := []string{r.Dir}
	for dir := r.Dir; r.inside(dir) == dir && !exists(filepath.Join(dir, ".git")); {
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

// readProject reads a small file in one of the projectFolders. A link that leads out of those is not
// followed, or a task could have the runner fetch it what the sandbox hides.
func (r Request) readProject(path string) []byte {
	top := r.projectFolders()[0]
	text, _ := readBelow(top, strings.TrimPrefix(path, strings.TrimSuffix(top, "/")+"/"))
	return text
}

// projectConfig is readConfig for a file of the project.
func (r Request) projectConfig(path string) object {
	config, _ := parseObject(r.readProject(path))
	return config
}

// submittersConfig reads a file of the project as its submitter has it, where no task can have changed
// it. It is empty if this host has no such version.
func (r Request) submittersConfig(name string) object {
	if r.Shown == "" || r.Shown == r.Dir || !r.Disposable {
		return nil
	}
	text, _ := readBelow(r.Shown, name)
	config, _ := parseObject(text)
	return config
}

// noWaitFS is a folder in which a task may have left a named pipe, which would block whoever opens it.
type noWaitFS struct{ root *os.Root }

func (f noWaitFS) Open(name string) (fs.File, error) {
	file, err := f.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func readSmall(root *os.Root, name string) ([]byte, bool) {
	content, err := disk.ReadPlain(root.OpenFile, name, maxSurveyedFile)
	return content, err == nil
}

// readConfig reads a JSON config file of the user's, and follows any link as the tool would. One that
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
