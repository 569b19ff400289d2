package toolbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxFile is the size of the largest file that is read, searched or edited.
const maxFile = 16 << 20

// place is a path that a tool may use. All access goes through root, which holds
// even if a link changes after the path was judged.
type place struct {
	root *os.Root
	rel  string
	// prefix turns a path in root into one that the model can use.
	prefix  string
	visible func(rel string) bool
}

func everything(string) bool { return true }

// resolve follows the links in a path whose end need not exist.
func resolve(path string) (string, error) {
	real, err := filepath.EvalSymlinks(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return real, err
	}
	if _, err := os.Lstat(path); err == nil {
		return "", errors.New("it leads through a link to nothing")
	}
	parent, err := resolve(filepath.Dir(path))
	return filepath.Join(parent, filepath.Base(path)), err
}

// within returns the real path as seen from base, if it is base or below it.
func within(base, real string) (realBase, rel string, ok bool) {
	base, err := filepath.Abs(base)
	if err == nil {
		base, err = filepath.EvalSymlinks(base)
	}
	if err == nil {
		rel, err = filepath.Rel(base, real)
	}
	return base, rel, err == nil && filepath.IsLocal(rel)
}

func (b *Box) realPath(path string) (string, error) {
	const longest = 4096
	if len(path) > longest {
		return "", fmt.Errorf("the path is longer than %d bytes", longest)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(b.config.Dir, path)
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return resolve(path)
}

// Refusal is the error of a call that the agent is not allowed to make.
type Refusal string

func (r Refusal) Error() string { return string(r) }

var errOutside error = Refusal("it is outside the working folder")

// toRead finds a path in what else may be read, or in the working folder. The
// caller closes the root.
func (b *Box) toRead(path string) (place, error) {
	real, err := b.realPath(path)
	if err != nil {
		return place{}, err
	}
	for _, extra := range append([]string{b.config.AlsoWrite}, b.config.AlsoRead...) {
		if base, rel, ok := within(extra, real); ok && extra != "" {
			if info, err := os.Stat(base); err == nil && !info.IsDir() {
				base, rel = filepath.Split(base)
			}
			root, err := os.OpenRoot(base)
			return place{root, rel, base, everything}, err
		}
	}
	p, err := b.inFolder(real)
	if b.config.Visible != nil {
		p.visible = b.config.Visible
	}
	return p, err
}

func (b *Box) inFolder(real string) (place, error) {
	base, rel, ok := within(b.config.Dir, real)
	if !ok {
		return place{}, errOutside
	}
	root, err := os.OpenRoot(base)
	return place{root: root, rel: rel, visible: everything}, err
}

func isGit(name string) bool { return strings.EqualFold(name, ".git") }

// toWrite finds a path in what else may be written, or in the working folder. The caller closes the root.
func (b *Box) toWrite(path string) (place, error) {
	real, err := b.realPath(path)
	if err != nil {
		return place{}, err
	}
	if base, rel, ok := within(b.config.AlsoWrite, real); ok && b.config.AlsoWrite != "" {
		root, err := os.OpenRoot(base)
		return place{root, rel, base, everything}, err
	}
	p, err := b.inFolder(real)
	if err == nil && slices.ContainsFunc(strings.Split(p.rel, "/"), isGit) {
		p.root.Close()
		return place{}, Refusal("nothing under .git may be written")
	}
	return p, err
}

// regular refuses folders, and pipes and devices, on which a tool would hang.
func regular(info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return errors.New("it is a folder; use list")
	case !info.Mode().IsRegular():
		return errors.New("it is not a regular file")
	}
	return nil
}

// text returns the content of a text file in the place's root.
func (p place) text(rel string) (string, error) {
	info, err := p.root.Stat(rel)
	switch {
	case err != nil:
		return "", err
	case !info.IsDir() && !p.visible(rel):
		return "", fs.ErrNotExist
	case regular(info) != nil:
		return "", regular(info)
	case info.Size() > maxFile:
		return "", fmt.Errorf("it is larger than the limit of %d MiB", maxFile>>20)
	}
	data, err := p.root.ReadFile(rel)
	if slices.Contains(data, 0) {
		return "", fmt.Errorf("it is a binary file of %d bytes", len(data))
	}
	return string(data), err
}

// at runs use on the place that find gives for path, and words its error for the model.
func at(path string, find func(string) (place, error), use func(place) (string, error)) (result string, err error) {
	p, err := find(path)
	if err == nil {
		defer p.root.Close()
		result, err = use(p)
	}
	if err == nil {
		return result, nil
	}
	if system, ok := errors.AsType[*fs.PathError](err); ok {
		err = system.Err
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("there is no such file or folder")
	}
	return "", fmt.Errorf("%s: %w", Cut(path, 300), err)
}
