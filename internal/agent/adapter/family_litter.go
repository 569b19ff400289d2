package adapter

import (
	"bytes"
	"encoding/json"
	"errors"
	"golang.org/x/sys/unix"
	"io/fs"
	"os"
	"path"
	"reflect"
)

// The tools add "$schema" to each config file that they load, and install their
// plugin package into each config folder. None of that is the task's work.

const maxSurveyedFile = 8 << 20

var installedFiles = []string{"package.json", "package-lock.json", "bun.lock", "node_modules"}

// survey is the places where a tool litters, as they were before it ran.
type survey struct {
	dir     string
	plugins []string
	configs []string
	folders []string
	// content has the files that could be read, and absent those that were not there.
	content map[string][]byte
	absent  map[string]bool
}

func (f family) survey(dir string) *survey {
	s := &survey{dir: dir, plugins: f.plugins, content: map[string][]byte{}, absent: map[string]bool{}}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return s // The launch fails too, and says why.
	}
	defer root.Close()
	for _, folder := range f.configFolders {
		if info, err := root.Stat(folder); err == nil && info.IsDir() {
			s.folders = append(s.folders, folder)
			for _, name := range append([]string{".gitignore"}, installedFiles...) {
				s.note(root, path.Join(folder, name))
			}
		}
	}
	for _, folder := range append([]string{"."}, s.folders...) {
		for _, name := range f.configNames {
			s.configs = append(s.configs, path.Join(folder, name))
			s.note(root, path.Join(folder, name))
		}
	}
	return s
}

func (s *survey) note(root *os.Root, name string) {
	if _, err := root.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		s.absent[name] = true
	} else if content, ok := readSmall(root, name); ok {
		s.content[name] = content
	}
}

// removeLitter undoes what only the tool changed. A file that the agent edited
// as well is left alone. So is one that cannot be put back, which then shows up
// among the task's changes.
func (s *survey) removeLitter() {
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return
	}
	defer root.Close()
	for _, name := range s.configs {
		before, existed := s.content[name]
		after, exists := readSmall(root, name)
		marker := []byte(`"$schema"`)
		if existed && exists && !bytes.Contains(before, marker) && bytes.Contains(after, marker) &&
			s.sameSettings(before, after) {
			s.restore(root, name)
		}
	}
	for _, folder := range s.folders {
		ignore := path.Join(folder, ".gitignore")
		if after, _ := readSmall(root, ignore); s.absent[ignore] && bytes.Contains(after, []byte("node_modules")) {
			s.restore(root, ignore)
		}
		manifest := path.Join(folder, "package.json")
		if after, _ := readSmall(root, manifest); s.sameSettings(s.content[manifest], after) {
			for _, name := range installedFiles {
				s.restore(root, path.Join(folder, name))
			}
		}
	}
}

func (s *survey) restore(root *os.Root, name string) {
	if s.absent[name] {
		_ = root.RemoveAll(name)
		return
	}
	before, existed := s.content[name]
	if after, exists := readSmall(root, name); existed && exists && !bytes.Equal(before, after) {
		// A service of the task still runs, and may have made it a named pipe since.
		if file, err := root.OpenFile(name, os.O_WRONLY|os.O_TRUNC|unix.O_NONBLOCK, 0); err == nil {
			_, _ = file.Write(before)
			file.Close()
		}
	}
}

// sameSettings compares two JSON files apart from layout and the tools' additions.
func (s *survey) sameSettings(a, b []byte) bool {
	first, second := s.settings(a), s.settings(b)
	return bytes.Equal(a, b) || first != nil && reflect.DeepEqual(first, second)
}

func (s *survey) settings(text []byte) map[string]any {
	members, err := parseObject(text)
	if err != nil {
		return nil
	}
	values := map[string]any{}
	if json.Unmarshal(members.encode(), &values) != nil {
		return nil
	}
	delete(values, "$schema")
	if dependencies, ok := values["dependencies"].(map[string]any); ok {
		for _, name := range s.plugins {
			delete(dependencies, name)
		}
		if len(dependencies) == 0 {
			delete(values, "dependencies")
		}
	}
	return values
}
