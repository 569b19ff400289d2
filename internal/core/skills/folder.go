package skills

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// maxFolderEntries bounds the walk of one skill, empty folders included.
const maxFolderEntries = 4 * maxFiles

// isLitter reports whether a name is of what tools leave in a folder. A .env
// holds somebody's keys, which the library would hand to every runner.
func isLitter(name string) bool {
	switch name {
	case ".hg", ".svn", ".jj", ".heddle", ".DS_Store", "Thumbs.db", "node_modules", "__pycache__", "__MACOSX", ".venv",
		".env", ".env.local":
		return true
	}
	return manifest.IsGitDir(name) || strings.HasPrefix(name, "._")
}

// folder gathers the files of one skill.
type folder struct {
	fsys fs.FS
	dir  string
	// leftOut is told of a file that cannot be part of the skill.
	leftOut func(name string, why error)

	files          []*heddlev1.SkillFile
	bytes, entries int
}

// gather adds every file but the main one.
func (f *folder) gather(main string) error {
	return fs.WalkDir(f.fsys, f.dir, func(name string, entry fs.DirEntry, err error) error {
		relative := name
		if f.dir != "." {
			relative = strings.TrimPrefix(name, f.dir+"/")
		}
		f.entries++
		switch {
		case err != nil || name == f.dir || relative == main:
			return err
		case f.entries > maxFolderEntries:
			return errTooManyFiles
		case isLitter(entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case isLitter(entry.Name()) || entry.IsDir():
			return nil
		}
		target, err := f.resolve(relative)
		if err != nil {
			f.leftOut(name, err)
			return nil
		}
		return f.add(relative, target)
	})
}

func (f *folder) add(relative, target string) error {
	if len(f.files) == maxFiles {
		return errTooManyFiles
	}
	file, err := f.fsys.Open(path.Join(f.dir, target))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // It was only read.
	info, err := file.Stat()
	if err != nil {
		return err
	}
	content, err := io.ReadAll(io.LimitReader(file, int64(MaxBundleBytes-f.bytes+1)))
	f.bytes += len(content)
	if f.bytes > MaxBundleBytes {
		return errTooLarge
	}
	f.files = append(f.files, &heddlev1.SkillFile{Path: relative, Content: content, Executable: info.Mode()&0o100 != 0})
	return err
}

var errLeavesSkill = errors.New("it is a link that leads out of the skill")

// resolve returns the regular file of the skill that a path stands for. It follows
// links itself, a segment at a time, so that none can lead outside.
func (f *folder) resolve(relative string) (string, error) {
	const maxLinks = 16
	at, rest, links := ".", strings.Split(relative, "/"), 0
	mode := fs.ModeDir
	for len(rest) > 0 {
		next := path.Join(at, rest[0])
		if !fs.ValidPath(next) || isLitter(rest[0]) {
			return "", errLeavesSkill
		}
		info, err := fs.Lstat(f.fsys, path.Join(f.dir, next))
		if err != nil {
			return "", err
		}
		rest, mode = rest[1:], info.Mode()
		if mode&fs.ModeSymlink == 0 {
			at = next
			continue
		}
		target, err := fs.ReadLink(f.fsys, path.Join(f.dir, next))
		links++
		if err != nil || links > maxLinks {
			return "", fmt.Errorf("it is a link that cannot be followed in %d steps", maxLinks)
		} else if path.IsAbs(target) {
			return "", errLeavesSkill
		}
		rest = slices.Concat(strings.Split(target, "/"), rest)
	}
	if !mode.IsRegular() {
		return "", errors.New("it is not a regular file, or a link to one")
	}
	return at, nil
}
