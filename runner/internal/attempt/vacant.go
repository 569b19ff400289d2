package attempt

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// vacant is an empty folder that a slot passes from one attempt to the next for
// as long as none touches it. Making and removing a folder would otherwise be the
// largest cost of a trivial task.
type vacant struct {
	path string
	made fs.FileInfo
}

func (v *vacant) untouched() bool {
	now, err := os.Lstat(v.path)
	if err != nil || !os.SameFile(now, v.made) || now.Mode() != v.made.Mode() {
		return false
	}
	// os.Open would spend system calls on polling it, and os.ReadDir would read every name.
	fd, err := syscall.Open(v.path, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	dir := os.NewFile(uintptr(fd), v.path)
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

func (a *attempt) enterVacant() error {
	if a.vacant, a.slot.vacant = a.slot.vacant, nil; a.vacant != nil && a.vacant.untouched() {
		a.dir, a.scratch = a.vacant.path, append(a.scratch, a.vacant.path)
		return nil
	}
	a.vacant = nil
	var err error
	if a.dir, err = a.newScratch(); err != nil {
		return err
	}
	made, err := os.Lstat(a.dir)
	if err == nil {
		a.vacant = &vacant{path: a.dir, made: made}
	}
	return err
}

// passOn reports whether dir stays for the slot's next attempt.
func (a *attempt) passOn(dir string) bool {
	if a.vacant == nil || dir != a.vacant.path || a.result.GetCleanup() != heddlev1.Cleanup_CLEANUP_CONFIRMED || !a.vacant.untouched() {
		return false
	}
	a.slot.vacant = a.vacant
	return true
}
