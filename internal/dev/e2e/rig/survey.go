package rig

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Survey is the mode and content of every file below a folder, those of git included.
type Survey struct {
	Dir   string
	files map[string]string
}

// storedObject matches what git and git-lfs name by its content. Adding one harms nobody.
var storedObject = regexp.MustCompile(`(^|/)\.git/(.*/)?objects/([0-9a-f]{2}/)+[0-9a-f]+$`)

// TakeSurvey reads all files below dir.
func TakeSurvey(dir string) (Survey, error) {
	s := Survey{dir, map[string]string{}}
	return s, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case strings.HasSuffix(path, "/.git/lfs/tmp"): // git-lfs litters there even under `git status`.
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		name := path[len(dir)+1:]
		if entry.Type() == fs.ModeSymlink {
			s.files[name], err = os.Readlink(path)
			return err
		}
		content, err := os.ReadFile(path)
		s.files[name] = fmt.Sprintf("%v %x", info.Mode(), sha256.Sum256(content))
		return err
	})
}

// Changed lists, sorted, the files that have been changed, removed or added since,
// apart from new objects.
func (s Survey) Changed() (paths []string, err error) {
	now, err := TakeSurvey(s.Dir)
	for path, before := range s.files {
		if now.files[path] != before {
			paths = append(paths, path)
		}
	}
	for path := range now.files {
		if s.files[path] == "" && !storedObject.MatchString(path) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths, err
}
