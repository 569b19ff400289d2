package manifest

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/heddle-run/heddle/internal/base/digest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestTreesAreTheBytesOfTheirMessage(t *testing.T) {
	var entries []treeEntry
	var ours []byte
	var message heddlev1.Tree
	// Lengths and sizes on both sides of where a varint grows.
	for i, size := range []int64{0, 1, 127, 128, 1 << 40} {
		for _, length := range []int{1, 85, 127, 128, 255} {
			version := File{Kind: heddlev1.FileKind(1 + i%4), Digest: digest.Of([]byte{byte(i)}), Size: size}
			e := treeEntry{name: strings.Repeat("\xff", length), version: version}
			entries = append(entries, e)
			ours = appendEntry(ours, e)
			message.Entries = append(message.Entries, &heddlev1.TreeEntry{Name: []byte(e.name), Version: version.toProto()})
		}
	}
	if !bytes.Equal(ours, marshal(&message)) {
		t.Fatal("the encodings differ")
	}
	if got, ok := decodePlainTree(ours); !ok || !slices.Equal(got, entries) {
		t.Errorf("got %v", got)
	}

	// A field of a later release takes the slow way.
	message.Entries[3].Version.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 9, 0), 1))
	if got, err := decodeTree(marshal(&message)); err != nil || !slices.Equal(got, entries) {
		t.Errorf("got %v, %v", got, err)
	}
}
