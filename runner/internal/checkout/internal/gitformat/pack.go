// Package gitformat writes a repository's packs, trees and index without git,
// whose start would take longer than the rest of a small attempt.
package gitformat

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"sync"
)

// Kind has git's name for a kind of object, and its number in a pack.
type Kind struct {
	name   string
	number byte
}

// The kinds of object.
var (
	CommitKind = Kind{"commit", 1}
	TreeKind   = Kind{"tree", 2}
	BlobKind   = Kind{"blob", 3}
)

// Pack writes objects as gitformat-pack(5) describes. They are short-lived,
// so they are worth neither compression nor deltas.
type Pack struct {
	hash    Hash
	name    string // without a suffix
	file    *os.File
	out     tally
	objects []packedObject
}

type packedObject struct {
	id     ID
	offset int64
	crc    uint32
}

// packHeader is followed by the number of objects.
const packHeader = "PACK\x00\x00\x00\x02"

// CreatePack starts name.pack. The caller closes the result.
func (h Hash) CreatePack(name string) (*Pack, error) {
	file, err := os.OpenFile(name+".pack", os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return nil, err
	}
	p := &Pack{hash: h, name: name, file: file, out: tally{buffer: bufio.NewWriterSize(file, 32<<10)}}
	_, _ = p.out.Write([]byte(packHeader + "\x00\x00\x00\x00")) // It fits in the buffer.
	return p, nil
}

// Close releases the pack's file, finished or not.
func (p *Pack) Close() error { return p.file.Close() }

// tally notes what the pack's index needs to know of the bytes that pass.
type tally struct {
	buffer *bufio.Writer
	// end is where the next byte goes, and crc sums up the current object.
	end int64
	crc uint32
}

func (t *tally) Write(data []byte) (int, error) {
	t.end += int64(len(data))
	t.crc = crc32.Update(t.crc, crc32.IEEETable, data)
	return t.buffer.Write(data)
}

var zlibWriters = sync.Pool{New: func() any {
	w, _ := zlib.NewWriterLevel(nil, zlib.NoCompression) // Only an unknown level fails.
	return w
}}

// Add takes an object that is not yet in the pack, whose size bytes write supplies.
func (p *Pack) Add(kind Kind, size int64, write func(io.Writer) error) (ID, error) {
	offset := p.out.end
	p.out.crc = 0
	// The kind takes three bits above the size's lowest four.
	if _, err := p.out.Write(binary.AppendUvarint(nil, uint64(size>>4<<7|int64(kind.number)<<4|size&15))); err != nil {
		return ID{}, err
	}
	hash, framed := p.hash.Begin(kind, size), zlibWriters.Get().(*zlib.Writer)
	defer zlibWriters.Put(framed)
	framed.Reset(&p.out)
	err := errors.Join(write(io.MultiWriter(hash, framed)), framed.Close())
	id := Sum(hash)
	p.objects = append(p.objects, packedObject{id, offset, p.out.crc})
	return id, err
}

// Finish completes the pack, writes the index that shows it to git, and returns
// the size of both.
func (p *Pack) Finish() (int64, error) {
	if err := p.out.buffer.Flush(); err != nil {
		return 0, err
	}
	count := binary.BigEndian.AppendUint32(nil, uint32(len(p.objects)))
	if _, err := p.file.WriteAt(count, int64(len(packHeader))); err != nil {
		return 0, err
	}
	hash := p.hash.start()
	if _, err := io.Copy(hash, io.NewSectionReader(p.file, 0, p.out.end)); err != nil {
		return 0, err
	}
	if _, err := p.file.Write(hash.Sum(nil)); err != nil {
		return 0, err
	}
	index := p.hash.packIndex(p.objects, hash.Sum(nil))
	return p.out.end + int64(hash.Size()+len(index)), os.WriteFile(p.name+".idx", index, 0o444)
}

func (h Hash) packIndex(objects []packedObject, packChecksum []byte) []byte {
	const far = 1 << 31 // An offset from here on goes into a table of its own.
	order := binary.BigEndian
	slices.SortFunc(objects, func(a, b packedObject) int { return bytes.Compare(a.id[:], b.id[:]) })
	var fanOut, ids, crcs, offsets, farOffsets []byte
	for first, count := 0, 0; first < 256; first++ {
		for count < len(objects) && int(objects[count].id[0]) == first {
			count++
		}
		fanOut = order.AppendUint32(fanOut, uint32(count))
	}
	for _, o := range objects {
		ids = append(ids, o.id[:h.size()]...)
		crcs = order.AppendUint32(crcs, o.crc)
		if o.offset < far {
			offsets = order.AppendUint32(offsets, uint32(o.offset))
		} else {
			offsets = order.AppendUint32(offsets, far|uint32(len(farOffsets)/8))
			farOffsets = order.AppendUint64(farOffsets, uint64(o.offset))
		}
	}
	return h.withChecksum(slices.Concat([]byte("\xfftOc\x00\x00\x00\x02"), fanOut, ids, crcs, offsets, farOffsets,
		packChecksum))
}
