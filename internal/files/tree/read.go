package tree

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// ReadText returns a blob that a snapshot names in hex, if it names one.
func ReadText(blobs blob.Source, hex string, limit int64) (string, error) {
	if hex == "" {
		return "", nil
	}
	d, err := digest.Parse(hex)
	if err != nil {
		return "", err
	}
	text, err := blob.Read(blobs, d, limit)
	return string(text), err
}

// CheckFile says why no tree can hold a file.
func CheckFile(path string, st Stamp) error {
	if err := manifest.CheckPath(path); err != nil {
		return fmt.Errorf("cannot store %.200s: %w", manifest.Quote(path), err)
	}
	if st.Size > blob.MaxBytes {
		return fmt.Errorf("%s has %s, %w of %s for one file",
			manifest.Quote(path), humanize.IBytes(uint64(st.Size)), blob.ErrTooLarge, humanize.IBytes(blob.MaxBytes))
	}
	return nil
}

// ErrChanged means that a file is no longer what it was when it was listed.
var ErrChanged = errors.New("changed while it was being read")

// OpenFlags keep a path that has just become a symlink or a FIFO from being
// followed or from blocking.
const OpenFlags = os.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK

// OpenContent reads a file's bytes, or a symlink's target.
func OpenContent(path string, kind heddlev1.FileKind) (io.ReadCloser, error) {
	if kind == Symlink {
		return LinkContent(os.Readlink(path))
	}
	return FileContent(os.OpenFile(path, OpenFlags, 0))
}

// LinkContent turns the results of a Readlink into content.
func LinkContent(target string, err error) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader(target)), err
}

// FileContent turns the results of an open into content, if the file is a regular one.
func FileContent(file *os.File, err error) (io.ReadCloser, error) {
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

// CopyPooled is io.Copy without a new buffer for each of many small files.
func CopyPooled(w io.Writer, r io.Reader) (int64, error) {
	buffer := copyBuffers.Get().(*[64 << 10]byte)
	defer copyBuffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buffer[:])
}

// HashFile reads a file or symlink, and returns its version.
func HashFile(path string, kind heddlev1.FileKind) (manifest.File, error) {
	content, err := OpenContent(path, kind)
	if err != nil {
		return manifest.File{}, err
	}
	defer content.Close()
	return HashContent(content, kind)
}

// HashContent returns the version of a file of a kind that has this content.
func HashContent(content io.Reader, kind heddlev1.FileKind) (manifest.File, error) {
	hash := sha256.New()
	size, err := CopyPooled(hash, content)
	return manifest.File{Kind: kind, Digest: digest.Digest(hash.Sum(nil)), Size: size}, err
}

// ReadChangeset decodes the changeset in a blob.
func ReadChangeset(blobs blob.Source, d digest.Digest) (manifest.Changeset, error) {
	data, err := blob.Read(blobs, d, manifest.MaxChangesetBytes)
	if err != nil {
		return nil, err
	}
	return manifest.UnmarshalChangeset(data)
}
