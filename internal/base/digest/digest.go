// Package digest owns the SHA-256 names under which Heddle stores content.
package digest

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// Digest is the SHA-256 of a blob.
type Digest [sha256.Size]byte

// Empty names the blob with no bytes, which every store holds.
var Empty = Of(nil)

// Ref names a blob and gives its size.
type Ref struct {
	Digest Digest
	Size   int64
}

// Of returns the digest of data.
func Of(data []byte) Digest { return sha256.Sum256(data) }

// Parse reads a digest in hex.
func Parse(text string) (Digest, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != sha256.Size {
		return Digest{}, fmt.Errorf("%.80q is not a SHA-256 digest in hex", text)
	}
	return Digest(raw), nil
}

// FromBytes reads a digest from its 32 bytes.
func FromBytes(raw []byte) (Digest, error) {
	if len(raw) != sha256.Size {
		return Digest{}, fmt.Errorf("a SHA-256 digest has %d bytes, not %d", sha256.Size, len(raw))
	}
	return Digest(raw), nil
}

// String returns the digest in hex.
func (d Digest) String() string { return hex.EncodeToString(d[:]) }
