package gitformat

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
)

// ID is git's name for an object. A SHA-1 name fills only its start.
type ID [sha256.Size]byte

// Hash is how a repository names its objects.
type Hash uint8

// The kinds of repository.
const (
	SHA1 Hash = iota
	SHA256
)

func (h Hash) size() int {
	if h == SHA256 {
		return sha256.Size
	}
	return sha1.Size
}

func (h Hash) start() hash.Hash {
	if h == SHA256 {
		return sha256.New()
	}
	return sha1.New()
}

// Begin returns a hash that names an object, once its size bytes are written to it.
func (h Hash) Begin(kind Kind, size int64) hash.Hash {
	sum := h.start()
	fmt.Fprintf(sum, "%s %d\x00", kind.name, size)
	return sum
}

// Sum returns the name that a hash from Begin has reached.
func Sum(sum hash.Hash) (id ID) {
	sum.Sum(id[:0])
	return id
}

// ID returns the name of an object.
func (h Hash) ID(kind Kind, content []byte) ID {
	sum := h.Begin(kind, int64(len(content)))
	sum.Write(content)
	return Sum(sum)
}

// Hex writes a name as git does.
func (h Hash) Hex(id ID) string { return hex.EncodeToString(id[:h.size()]) }

// Parse reads a name as git writes it.
func (h Hash) Parse(text string) (id ID, err error) {
	if len(text) == hex.EncodedLen(h.size()) {
		if _, err := hex.Decode(id[:], []byte(text)); err == nil {
			return id, nil
		}
	}
	return id, fmt.Errorf("%.80q is not the name of a git object", text)
}

func (h Hash) withChecksum(data []byte) []byte {
	sum := h.start()
	sum.Write(data)
	return sum.Sum(data)
}

// Whole reports whether a file of git's, such as a pack's index, ends in its own checksum.
func (h Hash) Whole(data []byte) bool {
	end := len(data) - h.size()
	if end < 0 {
		return false
	}
	sum := h.start()
	sum.Write(data[:end])
	return bytes.Equal(sum.Sum(nil), data[end:])
}

// Config returns the start of a repository's config file, which names its hash.
func (h Hash) Config() string {
	if h == SHA256 {
		return "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
	}
	return "[core]\n\trepositoryformatversion = 0\n"
}
