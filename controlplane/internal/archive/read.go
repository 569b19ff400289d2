package archive

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

// ErrRefused matches the errors that are the archive's own fault.
var ErrRefused = errors.New("the archive cannot be restored")

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRefused, fmt.Sprintf(format, args...))
}

// entryNames admits no name that could lead out of a folder.
var entryNames = lazy.Regexp(`^(ledger\.db|authority\.pem|logs/[0-9a-z]+/[A-Z_]+|blobs/[0-9a-f]+)$`)

const maxNameBytes = 200

// Contents is what an archive says of itself.
type Contents struct {
	Header
	Blobs, LostBlobs int
}

// Read passes each entry to take, which reads it to its end. name is a safe
// relative path that starts with the part. Nothing that take was given can be
// trusted unless Read returns nil.
func Read(from io.Reader, take func(part Part, name string, content io.Reader) error) (Contents, error) {
	r := tar.NewReader(from)
	var header Header
	if first, err := r.Next(); err != nil || first.Name != headerName || readJSON(r, &header) != nil ||
		header.Format < 1 {
		return Contents{}, refuse("it is not a file from `heddle backup`; " +
			"if it was compressed afterwards, undo that first")
	}
	if header.Format > format {
		return Contents{}, refuse("heddle %.40q wrote it in format %d, and this release reads format %d; upgrade heddle",
			header.Release, header.Format, format)
	}
	seen := tally{}
	for {
		entry, err := r.Next()
		if err != nil {
			return Contents{}, broken(err)
		}
		if entry.Name == manifestName {
			return conclude(r, header, seen)
		}
		if entry.Typeflag != tar.TypeReg || len(entry.Name) > maxNameBytes || !entryNames().MatchString(entry.Name) {
			return Contents{}, refuse("it holds %.100q, which no backup does", entry.Name)
		}
		part, _, _ := strings.Cut(entry.Name, "/")
		sum := sha256.New()
		if err := take(Part(part), entry.Name, io.TeeReader(blaming{r}, sum)); err != nil {
			return Contents{}, err
		}
		seen.add(Part(part), entry.Name, sum.Sum(nil))
	}
}

func conclude(r *tar.Reader, header Header, seen tally) (Contents, error) {
	var m manifest
	if err := readJSON(r, &m); err != nil {
		return Contents{}, broken(err)
	}
	same := m.Format == header.Format && m.Release == header.Release && m.TakenAt.Equal(header.TakenAt)
	if !same || !maps.Equal(m.Parts, seen.checksums()) || m.Parts[Database].Entries != 1 {
		return Contents{}, broken(errors.New("it does not match its checksums"))
	}
	if _, err := r.Next(); err == nil {
		return Contents{}, broken(errors.New("it goes on after its manifest"))
	} else if !errors.Is(err, io.EOF) {
		return Contents{}, broken(err)
	}
	return Contents{Header: header, Blobs: m.Parts[Blobs].Entries, LostBlobs: m.LostBlobs}, nil
}

func readJSON[T Header | manifest](r io.Reader, into *T) error {
	return json.NewDecoder(io.LimitReader(r, maxJSONBytes)).Decode(into)
}

func broken(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return refuse("it is cut short; copy it again, or use another backup")
	}
	return refuse("it is damaged (%v); copy it again, or use another backup", err)
}

// blaming tells a fault in reading the archive from one in writing it out.
type blaming struct{ io.Reader }

func (b blaming) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = broken(err)
	}
	return n, err
}
