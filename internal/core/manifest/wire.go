package manifest

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/digest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// A submission encodes every entry of its tree, and the controller decodes it. Through
// messages, that takes as long as `git status`, so this file does it on the wire format.

// The tags of Tree, TreeEntry and FileVersion.
const (
	entryTag   = 1<<3 | byte(protowire.BytesType)
	nameTag    = 1<<3 | byte(protowire.BytesType)
	versionTag = 2<<3 | byte(protowire.BytesType)
	kindTag    = 1<<3 | byte(protowire.VarintType)
	sha256Tag  = 2<<3 | byte(protowire.BytesType)
	sizeTag    = 3<<3 | byte(protowire.VarintType)
)

// treeEntry is a TreeEntry. Its version may be a folder's.
type treeEntry struct {
	name    string
	version File
}

// appendEntry appends e to a Tree, in the bytes that proto.Marshal gives.
func appendEntry(tree []byte, e treeEntry) []byte {
	var room [64]byte
	version := protowire.AppendVarint(append(room[:0], kindTag), uint64(e.version.Kind))
	version = protowire.AppendBytes(append(version, sha256Tag), e.version.Digest[:])
	if e.version.Size != 0 {
		version = protowire.AppendVarint(append(version, sizeTag), uint64(e.version.Size))
	}
	size := 1 + protowire.SizeBytes(len(e.name)) + 1 + protowire.SizeBytes(len(version))
	tree = protowire.AppendVarint(append(tree, entryTag), uint64(size))
	tree = protowire.AppendString(append(tree, nameTag), e.name)
	return protowire.AppendBytes(append(tree, versionTag), version)
}

// decodeTree returns the entries of a Tree. One without a whole version has none.
func decodeTree(data []byte) ([]treeEntry, error) {
	if entries, ok := decodePlainTree(data); ok {
		return entries, nil
	}
	return decodeTreeMessage(data)
}

func decodeTreeMessage(data []byte) ([]treeEntry, error) {
	var tree heddlev1.Tree
	if err := unmarshalEntries(data, &tree); err != nil {
		return nil, err
	}
	entries := make([]treeEntry, len(tree.GetEntries()))
	for i, entry := range tree.GetEntries() {
		entries[i].name = string(entry.GetName())
		if d, err := digest.FromBytes(entry.GetVersion().GetSha256()); err == nil {
			entries[i].version = File{Kind: entry.GetVersion().GetKind(), Digest: d, Size: entry.GetVersion().GetSize()}
		}
	}
	return entries, nil
}

// decodePlainTree reads what appendEntry writes, and nothing else.
func decodePlainTree(data []byte) (entries []treeEntry, ok bool) {
	for tree := fields(data); len(tree) > 0; {
		entry := tree.bytes(entryTag)
		name := entry.bytes(nameTag)
		version := entry.bytes(versionTag)
		kind := version.number(kindTag)
		sum := version.bytes(sha256Tag)
		size := version.number(sizeTag)
		if len(sum) != len(digest.Digest{}) || len(entry)+len(version) > 0 {
			return nil, false
		}
		entries = append(entries, treeEntry{
			name:    string(name),
			version: File{Kind: heddlev1.FileKind(kind), Digest: digest.Digest(sum), Size: int64(size)},
		})
	}
	return entries, true
}

// fields is the rest of a message. Each method takes the next field if that has the tag.
type fields []byte

func (f *fields) bytes(tag byte) fields {
	if len(*f) == 0 || (*f)[0] != tag {
		return nil
	}
	value, length := protowire.ConsumeBytes((*f)[1:])
	if length > 0 {
		*f = (*f)[1+length:]
	}
	return value
}

func (f *fields) number(tag byte) uint64 {
	if len(*f) == 0 || (*f)[0] != tag {
		return 0
	}
	value, length := protowire.ConsumeVarint((*f)[1:])
	if length > 0 {
		*f = (*f)[1+length:]
	}
	return value
}

// unmarshalEntries counts before it decodes, because an empty entry takes two
// bytes in a blob and a hundred in memory.
func unmarshalEntries(data []byte, message proto.Message) error {
	for rest, count := data, 0; len(rest) > 0; count++ {
		_, _, length := protowire.ConsumeField(rest)
		if length < 0 {
			return protowire.ParseError(length)
		}
		if count == 2*MaxFiles {
			return errTooManyFiles
		}
		rest = rest[length:]
	}
	return proto.Unmarshal(data, message)
}
