package project

import (
	"encoding/binary"
	"slices"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// fingerprint is enough of a digest for a guess.
func fingerprint(ref digest.Ref) uint64 { return binary.BigEndian.Uint64(ref.Digest[:]) }

// NoteSent writes a file that lists the blobs of a snapshot which its receiver has.
func NoteSent(file string, refs []digest.Ref) {
	all := make([]uint64, len(refs))
	for i, ref := range refs {
		all[i] = fingerprint(ref)
	}
	_ = tree.SaveState(file, &all) // Without it, the next snapshot only asks more.
}

// Unsent returns those of refs that such a file does not list.
func Unsent(file string, refs []digest.Ref) []digest.Ref {
	last := tree.LoadState[[]uint64](file)
	known := make(map[uint64]bool, len(last))
	for _, sent := range last {
		known[sent] = true
	}
	return slices.DeleteFunc(slices.Clone(refs), func(ref digest.Ref) bool { return known[fingerprint(ref)] })
}
