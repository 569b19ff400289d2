package blob

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/heddle-run/heddle/internal/base/digest"
)

// A pack is immutable. It holds its blobs end to end, then the digest and size
// of each in the same order, then their count and a checksum of that index.
const (
	packSuffix       = ".pack"
	indexEntryBytes  = len(digest.Digest{}) + 4
	packTrailerBytes = 8
	// An empty file named PACK.DIGEST.damaged withdraws one blob of a pack.
	damagedSuffix = ".damaged"
	// changesFile grows by a byte whenever a pack is added to the folder. Its size
	// tells other processes exactly when to look again, which the folder's
	// coarse modification time cannot.
	changesFile = "changes"
)

type packWriter struct {
	file  *os.File
	out   *bufio.Writer
	index []byte
}

func newPackWriter(file *os.File) *packWriter {
	return &packWriter{file: file, out: bufio.NewWriterSize(file, 256<<10)}
}

func (w *packWriter) add(d digest.Digest, data []byte) error {
	w.index = binary.BigEndian.AppendUint32(append(w.index, d[:]...), uint32(len(data)))
	_, err := w.out.Write(data)
	return err
}

// finish writes the index and returns the pack's name.
func (w *packWriter) finish() (string, error) {
	tail := binary.BigEndian.AppendUint32(w.index, uint32(len(w.index)/indexEntryBytes))
	tail = binary.BigEndian.AppendUint32(tail, crc32.ChecksumIEEE(w.index))
	if _, err := w.out.Write(tail); err != nil {
		return "", err
	}
	// The name is new each time, so a pack that mends another is not withdrawn
	// along with it.
	return filepath.Base(w.file.Name()) + packSuffix, w.out.Flush()
}

// readIndex returns a pack's index, or nothing if that is damaged. The blobs
// of such a pack count as missing, so they get stored again.
func readIndex(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() < packTrailerBytes {
		return nil, err
	}
	end := info.Size() - packTrailerBytes
	var trailer [packTrailerBytes]byte
	if _, err := file.ReadAt(trailer[:], end); err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(trailer[:])) * int64(indexEntryBytes)
	if length > end {
		return nil, nil
	}
	index := make([]byte, length)
	if _, err := file.ReadAt(index, end-length); err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(index) != binary.BigEndian.Uint32(trailer[4:]) {
		return nil, nil
	}
	return index, nil
}

type packEntry struct {
	digest digest.Digest
	at     location
}

func entriesOf(path string, index []byte) []packEntry {
	entries := make([]packEntry, 0, len(index)/indexEntryBytes)
	for at := (location{file: path, packed: true}); len(index) > 0; index = index[indexEntryBytes:] {
		d := digest.Digest(index)
		at.offset += at.size
		at.size = int64(binary.BigEndian.Uint32(index[len(d):]))
		entries = append(entries, packEntry{d, at})
	}
	return entries
}

func readPacked(at location) ([]byte, error) {
	file, err := os.Open(at.file)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := make([]byte, at.size)
	_, err = file.ReadAt(data, at.offset)
	return data, err
}

// packSet knows which pack holds which blob. It reads an index only once a
// blob has been looked for in vain.
type packSet struct {
	dir     string
	changes *os.File

	mu        sync.RWMutex
	seen      int64           // the size of changes at the last refresh
	loaded    map[string]bool // the files of dir that blobs reflects
	paths     []string
	blobs     map[digest.Digest]packedBlob
	withdrawn map[string]bool // the names of damagedSuffix files
}

// packedBlob holds no pointer, so the collector need not scan a large index.
type packedBlob struct {
	offset     int64
	size, pack uint32
}

func openPackSet(dir string) (*packSet, error) {
	changes, err := os.OpenFile(filepath.Join(dir, changesFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &packSet{
		dir: dir, changes: changes, seen: -1,
		loaded: map[string]bool{}, blobs: map[digest.Digest]packedBlob{}, withdrawn: map[string]bool{},
	}, nil
}

func (p *packSet) close() error { return p.changes.Close() }

func (p *packSet) announce() error {
	_, err := p.changes.Write([]byte{'\n'})
	return err
}

func (p *packSet) find(d digest.Digest) (location, bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	b, ok := p.blobs[d]
	if !ok {
		return location{}, false
	}
	return location{file: p.paths[b.pack], offset: b.offset, size: int64(b.size), packed: true}, true
}

func (p *packSet) refresh() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	info, err := p.changes.Stat()
	if err != nil || info.Size() == p.seen {
		return err
	}
	entries, err := os.ReadDir(p.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), damagedSuffix) {
			p.withdrawn[entry.Name()] = true
		}
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, packSuffix) && !p.loaded[name] {
			if err := p.load(name); err != nil {
				return err
			}
		}
	}
	p.seen = info.Size()
	return nil
}

func (p *packSet) load(name string) error {
	path := filepath.Join(p.dir, name)
	index, err := readIndex(path)
	if err != nil {
		return err
	}
	for _, entry := range entriesOf(path, index) {
		if len(p.withdrawn) == 0 || !p.withdrawn[withdrawal(name, entry.digest)] {
			p.blobs[entry.digest] = packedBlob{
				offset: entry.at.offset,
				size:   uint32(entry.at.size),
				pack:   uint32(len(p.paths)),
			}
		}
	}
	p.paths = append(p.paths, path)
	p.loaded[name] = true
	return nil
}

// list returns the paths of the packs.
func (p *packSet) list() []string {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return slices.DeleteFunc(slices.Clone(p.paths), func(path string) bool { return path == "" })
}

// forget withdraws a pack that is about to be removed. Its name stays among
// the loaded ones, so that a refresh does not bring it back.
func (p *packSet) forget(path string, entries []packEntry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	number := slices.Index(p.paths, path)
	for _, entry := range entries {
		if b, ok := p.blobs[entry.digest]; ok && int(b.pack) == number {
			delete(p.blobs, entry.digest)
		}
	}
	p.paths[number] = ""
}

func withdrawal(pack string, d digest.Digest) string {
	return fmt.Sprintf("%s.%s%s", pack, d, damagedSuffix)
}

// setAside withdraws a damaged blob. If that cannot be recorded, the next
// process to read the blob finds the damage for itself.
func (p *packSet) setAside(d digest.Digest, at location) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b, ok := p.blobs[d]; ok && p.paths[b.pack] == at.file {
		delete(p.blobs, d)
	}
	_ = os.WriteFile(filepath.Join(p.dir, withdrawal(filepath.Base(at.file), d)), nil, 0o600)
}
