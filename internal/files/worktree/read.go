package worktree

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ErrChanged means that a file is no longer what it was when it was listed.
var ErrChanged = errors.New("changed while it was being read")

// openFlags keep a path that has just become a symlink or a FIFO from being
// followed or from blocking.
const openFlags = os.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK

// openContent reads a file's bytes, or a symlink's target.
func openContent(path string, kind heddlev1.FileKind) (io.ReadCloser, error) {
	if kind == symlink {
		return linkContent(os.Readlink(path))
	}
	return fileContent(os.OpenFile(path, openFlags, 0))
}

func linkContent(target string, err error) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(target)), err
}

func fileContent(file *os.File, err error) (io.ReadCloser, error) {
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close()
		return nil, fmt.Errorf("%s %w", manifest.Quote(file.Name()), ErrChanged)
	}
	return file, nil
}

var copyBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// copyPooled is io.Copy without a new buffer for each of many small files.
func copyPooled(w io.Writer, r io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buffer[:])
}

func hashFile(path string, kind heddlev1.FileKind) (manifest.File, error) {
	content, err := openContent(path, kind)
	if err != nil {
		return manifest.File{}, err
	}
	defer content.Close()
	hash := sha256.New()
	size, err := copyPooled(hash, content)
	return manifest.File{Kind: kind, Digest: digest.Digest(hash.Sum(nil)), Size: size}, err
}
