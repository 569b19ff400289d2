package archive

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/json"
	"io"
	"path"
	"time"
)

// Writer writes an archive.
type Writer struct {
	tar    *tar.Writer
	header Header
	tally  tally
	buffer []byte
}

// NewWriter starts an archive.
func NewWriter(to io.Writer, release string, takenAt time.Time) (*Writer, error) {
	w := &Writer{
		tar: tar.NewWriter(to), tally: tally{}, buffer: make([]byte, 64<<10),
		header: Header{Format: format, Release: release, TakenAt: takenAt.UTC()},
	}
	return w, writeJSON(w, headerName, w.header)
}

// Add writes the next size bytes of content. name is empty unless part is a folder.
func (w *Writer) Add(part Part, name string, size int64, content io.Reader) error {
	name = path.Join(string(part), name)
	if err := w.begin(name, size); err != nil {
		return err
	}
	sum := sha256.New()
	if _, err := io.CopyBuffer(io.MultiWriter(w.tar, sum), io.LimitReader(content, size), w.buffer); err != nil {
		return err
	}
	w.tally.add(part, name, sum.Sum(nil))
	return w.tar.Flush() // It fails if content was too short.
}

// Finish makes the archive whole.
func (w *Writer) Finish(lostBlobs int) error {
	if err := writeJSON(w, manifestName, manifest{
		Header: w.header, Parts: w.tally.checksums(), LostBlobs: lostBlobs,
	}); err != nil {
		return err
	}
	return w.tar.Close()
}

func (w *Writer) begin(name string, size int64) error {
	return w.tar.WriteHeader(&tar.Header{
		Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o600, ModTime: w.header.TakenAt.Truncate(time.Second),
	})
}

func writeJSON[T Header | manifest](w *Writer, name string, value T) error {
	data, err := json.Marshal(value)
	if err == nil {
		err = w.begin(name, int64(len(data)))
	}
	if err == nil {
		_, err = w.tar.Write(data)
	}
	return err
}
