package pki

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
)

// SecretSize is the length of a token's secret in bytes.
const SecretSize = 16

const tokenPrefix = "heddle1_"

// ErrMalformedToken is returned for text that is not a whole token.
var ErrMalformedToken = errors.New(
	"the token is not one that `heddle token create` printed, or is cut short or mistyped; copy it again, whole")

// Token is all that a stranger needs to find a controller, trust it and be
// trusted by it.
type Token struct {
	Authority digest.Digest
	Secret    [SecretSize]byte
	Addresses []string
}

// String encodes the token as one shell word. It ends in a checksum, so that a
// copying mistake is not taken for an unreachable address.
func (t Token) String() string {
	raw := append(t.Authority[:], t.Secret[:]...)
	raw = append(raw, strings.Join(t.Addresses, ",")...)
	raw = binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(raw)
}

// ParseToken reads what String wrote.
func ParseToken(text string) (Token, error) {
	var t Token
	const head = len(t.Authority) + SecretSize
	encoded, ok := strings.CutPrefix(strings.TrimSpace(text), tokenPrefix)
	raw, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if !ok || err != nil || len(raw) <= head+crc32.Size {
		return t, ErrMalformedToken
	}
	body, sum := raw[:len(raw)-crc32.Size], raw[len(raw)-crc32.Size:]
	if binary.BigEndian.Uint32(sum) != crc32.ChecksumIEEE(body) {
		return t, ErrMalformedToken
	}
	copy(t.Authority[:], body)
	copy(t.Secret[:], body[len(t.Authority):])
	t.Addresses = strings.Split(string(body[head:]), ",")
	return t, nil
}
