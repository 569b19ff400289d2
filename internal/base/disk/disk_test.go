package disk

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestExplainNamesAFullDiskOnce(t *testing.T) {
	dir := t.TempDir()
	for _, errno := range []error{unix.ENOSPC, unix.EDQUOT} {
		err := Explain(Explain(&fs.PathError{Op: "write", Path: "f", Err: errno}, dir+"/not/yet"), dir)
		if !IsFull(err) || strings.Count(err.Error(), "mounted at /") != 1 || !strings.Contains(err.Error(), dir+"/not/yet") {
			t.Errorf("got %v", err)
		}
	}
	if Explain(nil, dir) != nil || Explain(fs.ErrClosed, dir).Error() != fs.ErrClosed.Error() {
		t.Error("another error was changed")
	}
}

func TestCheckFree(t *testing.T) {
	dir := t.TempDir() + "/not/yet"
	if err := CheckFree(dir, 1); err != nil {
		t.Error(err)
	}
	if err := CheckFree(dir, math.MaxUint64); !IsFull(err) || !strings.Contains(err.Error(), "16 EiB needed") {
		t.Errorf("got %v", err)
	}
}

func TestRemoveAllOpensLockedFoldersAndFollowsNoLink(t *testing.T) {
	dir, outside := t.TempDir()+"/top", t.TempDir()
	err := errors.Join(
		os.MkdirAll(dir+"/a/b", 0o755), os.WriteFile(dir+"/a/b/f", nil, 0), os.Symlink(outside, dir+"/link"),
		os.Chmod(dir+"/a/b", 0o555), os.Chmod(dir+"/a", 0), os.Chmod(dir, 0), os.Chmod(outside, 0o555),
		RemoveAll(dir), RemoveAll(dir))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is left: %v", err)
	}
	if info, err := os.Stat(outside); err != nil || info.Mode().Perm() != 0o555 {
		t.Errorf("the link's target was touched: %v, %v", info, err)
	}
}

func TestWriteFileReplacesAndLeavesNothingElse(t *testing.T) {
	dir := t.TempDir()
	if err := errors.Join(WriteFile(dir+"/f", []byte("old"), 0o644), WriteFile(dir+"/f", []byte("new"), 0o600)); err != nil {
		t.Fatal(err)
	}
	entries, _ := os.ReadDir(dir)
	data, _ := os.ReadFile(dir + "/f")
	info, _ := os.Stat(dir + "/f")
	if len(entries) != 1 || string(data) != "new" || info.Mode() != 0o600 {
		t.Errorf("got %v holding %q with mode %v", entries, data, info.Mode())
	}
}

func TestTempDirSweepsOnlyWhatNobodyHolds(t *testing.T) {
	parent := t.TempDir()
	t.Setenv("TMPDIR", parent)
	live, removeLive, err := TempDir()
	left, named := parent+"/"+tempPrefix+rand.Text(), parent+"/"+tempPrefix+"notes"
	if err := errors.Join(err, os.MkdirAll(left+"/deep", 0o700), os.Mkdir(named, 0o700)); err != nil {
		t.Fatal(err)
	}
	_, remove, err := TempDir()
	if err != nil {
		t.Fatal(err)
	}
	remove()
	if got, _ := filepath.Glob(parent + "/*"); !slices.Equal(got, []string{live, named}) {
		t.Errorf("got %q, want %s and %s", got, live, named)
	}
	removeLive()
	if _, err := os.Lstat(live); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder is left: %v", err)
	}
}
