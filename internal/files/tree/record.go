package tree

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Record says what a path held. Its stamp matches no file unless it had settled,
// in which case the same stamp later proves the same content.
type Record struct {
	File  manifest.File
	Stamp Stamp
	// Object is git's name for the content, for a file of a checkout's head.
	Object [sha256.Size]byte
}

// VouchesFor reports whether a file with this stamp still holds r.File.
func (r Record) VouchesFor(st Stamp) bool { return st.Exists() && r.Stamp == st }

// Records are by path. They have their own encoding, because gob's costs more
// than the lstat calls that they are compared with.
type Records map[string]Record

// A record has room for a SHA-1 object. If its kind has the flag longObject, the
// rest of a longer one follows its path.
const (
	sha1Bytes  = 20
	objectRest = sha256.Size - sha1Bytes
	longObject = 0x80
)

const recordBytes = 2 + 1 + len(digest.Digest{}) + sha1Bytes + 5*8 + 4*4

// MarshalBinary implements encoding.BinaryMarshaler.
func (rs Records) MarshalBinary() ([]byte, error) { return rs.appendTo(nil), nil }

func (rs Records) appendTo(data []byte) []byte {
	order := binary.LittleEndian
	data = order.AppendUint32(slices.Grow(data, 8+len(rs)*(recordBytes+48)), uint32(len(rs)))
	for path, r := range rs {
		kind, rest := byte(r.File.Kind), r.Object[sha1Bytes:sha1Bytes]
		if [objectRest]byte(r.Object[sha1Bytes:]) != [objectRest]byte{} {
			kind |= longObject
			rest = r.Object[sha1Bytes:]
		}
		data = append(order.AppendUint16(data, uint16(len(path))), kind)
		data = append(append(data, r.File.Digest[:]...), r.Object[:sha1Bytes]...)
		for _, n := range [...]int64{r.File.Size, int64(r.Stamp.Inode), r.Stamp.Size, r.Stamp.Mtime, r.Stamp.Ctime} {
			data = order.AppendUint64(data, uint64(n))
		}
		for _, n := range [...]uint32{r.Stamp.Mode, r.Stamp.User, r.Stamp.Group, r.Stamp.Links} {
			data = order.AppendUint32(data, n)
		}
		data = append(append(data, path...), rest...)
	}
	return data
}

// UnmarshalBinary implements encoding.BinaryUnmarshaler.
func (rs *Records) UnmarshalBinary(data []byte) error {
	order := binary.LittleEndian
	if len(data) < 4 {
		return errCutShort
	}
	*rs = make(Records, min(int(order.Uint32(data)), len(data)/recordBytes))
	for data = data[4:]; len(data) > 0; {
		if len(data) < recordBytes {
			return errCutShort
		}
		pathEnd := recordBytes + int(order.Uint16(data))
		end := pathEnd
		if data[2]&longObject != 0 {
			end += objectRest
		}
		if len(data) < end {
			return errCutShort
		}
		var object [sha256.Size]byte
		copy(object[:sha1Bytes], data[3+len(digest.Digest{}):])
		copy(object[sha1Bytes:], data[pathEnd:end])
		numbers := data[3+len(digest.Digest{})+sha1Bytes:]
		number := func(i int) int64 { return int64(order.Uint64(numbers[8*i:])) }
		short := func(i int) uint32 { return order.Uint32(numbers[5*8+4*i:]) }
		(*rs)[string(data[recordBytes:pathEnd])] = Record{
			manifest.File{Kind: heddlev1.FileKind(data[2] &^ longObject), Digest: digest.Digest(data[3:]), Size: number(0)},
			Stamp{
				Inode: uint64(number(1)),
				Size:  number(2),
				Mtime: number(3),
				Ctime: number(4),
				Mode:  short(0),
				User:  short(1),
				Group: short(2),
				Links: short(3),
			},
			object,
		}
		data = data[end:]
	}
	return nil
}

var errCutShort = errors.New("the records are cut short")

// stateFormat starts every state file, and changes with their layout.
const stateFormat = "heddle worktree 3\n"

// SaveState replaces a state file. It does not flush: a file that a power cut
// has torn fails its checksum, and all that it says can be found again.
func SaveState[T any](path string, state *T) error {
	buffer := bytes.NewBufferString(stateFormat)
	if err := gob.NewEncoder(buffer).Encode(state); err != nil {
		return err
	}
	return writeState(path, buffer.Bytes())
}

// SaveRecords is SaveState without the copies that gob makes.
func SaveRecords(path string, rs Records) error {
	return writeState(path, rs.appendTo([]byte(stateFormat)))
}

func writeState(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".state-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// LoadState returns the zero state if the file is missing or damaged.
func LoadState[T any](path string) T {
	var state, zero T
	if gob.NewDecoder(bytes.NewReader(readState(path))).Decode(&state) != nil {
		return zero
	}
	return state
}

// LoadRecords returns nil if the file of SaveRecords is missing or damaged.
func LoadRecords(path string) (rs Records) {
	if rs.UnmarshalBinary(readState(path)) != nil {
		return nil
	}
	return rs
}

// readState returns what lies between the format and the checksum, if both are right.
func readState(path string) []byte {
	data, err := os.ReadFile(path)
	end := len(data) - 4
	if err != nil || end < len(stateFormat) || !bytes.HasPrefix(data, []byte(stateFormat)) ||
		crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil
	}
	return data[len(stateFormat):end]
}
