package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/internal/base/disk"
)

// Box runs one attempt at a time.
type Box struct {
	machine   *Machine
	slot      int
	folders   folders
	noticeDir string
	// confiner is nil at the level None.
	confiner confiner
	// plain runs what is not confined.
	plain supervise.Supervisor
	// ready says that its folders are there and empty.
	ready bool
}

// Close ends an idle box's processes.
func (b *Box) Close() {
	if b.confiner != nil {
		b.confiner.close()
	}
	b.plain.Close()
}

func (b *Box) try() error {
	a := &Attempt{box: b, level: b.machine.level}
	if err := b.prepare(); err != nil {
		return err
	}
	return errors.Join(b.confiner.try(a), b.confiner.end(a))
}

func (b *Box) prepare() error {
	if b.ready {
		return nil
	}
	err := errors.Join(os.MkdirAll(string(b.folders), 0o700), renew(b.folders.work(), 0o700),
		renew(b.folders.scripts(), 0o700), renew(b.folders.temp(), tempMode))
	b.ready = err == nil
	return disk.Explain(err, string(b.folders))
}

// tidy empties the folders that an attempt has written to. With doubt, a process may still have one open.
func (b *Box) tidy(doubt bool) (err error) {
	for _, dir := range []string{b.folders.work(), b.folders.scripts()} {
		if doubt || !isPristine(dir, 0o700) {
			err = errors.Join(err, renew(dir, 0o700))
		}
	}
	b.ready = b.ready && err == nil
	return err
}

// folders is the folder of one slot. What an attempt leaves as it was serves the next one too.
type folders string

func (f folders) path(name string) string { return filepath.Join(string(f), name) }

// work is the folder of a task that has no workspace.
func (f folders) work() string { return f.path("work") }

// scripts has the files by which Heddle runs a plan's scripts.
func (f folders) scripts() string { return f.path("scripts") }

// temp is the attempt's own /tmp.
func (f folders) temp() string { return f.path("tmp") }

// setupHome has what setup wrote to its home, if the workspace does not keep that.
func (f folders) setupHome() string { return f.path("setup-home") }

// emptyTemp removes what an attempt has left in its /tmp.
func (f folders) emptyTemp() error {
	if isPristine(f.temp(), tempMode) {
		return nil
	}
	return renew(f.temp(), tempMode)
}

const tempMode = fs.ModeSticky | 0o777

// renew makes dir a new, empty folder.
func renew(dir string, mode fs.FileMode) error {
	if err := disk.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return os.Chmod(dir, mode)
}

// isPristine reports whether dir is as renew left it.
func isPristine(dir string, mode fs.FileMode) bool {
	if info, err := os.Lstat(dir); err != nil || info.Mode() != fs.ModeDir|mode {
		return false
	}
	entries, err := os.ReadDir(dir)
	return err == nil && len(entries) == 0
}
