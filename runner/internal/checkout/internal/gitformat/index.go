package gitformat

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

// The modes of a tree's entries.
const (
	Regular    = 0o100644
	Executable = 0o100755
	Symlink    = 0o120000
	Submodule  = 0o160000
	folder     = 0o40000
)

// File is an entry of the index.
type File struct {
	Path string
	Mode uint32
	ID   ID
	Stat Stat
	// AssumeUnchanged keeps git from looking at the path.
	AssumeUnchanged bool
}

// IsRegular reports whether f is neither a symlink nor a submodule.
func (f File) IsRegular() bool { return f.Mode == Regular || f.Mode == Executable }

// Stat is what git compares to see that a file is unchanged. Times are in nanoseconds.
type Stat struct {
	Ctime, Mtime, Size int64
	Inode              uint64
	User, Group        uint32
}

// Tree is git's object for one folder.
type Tree struct {
	Path    string // empty for the top
	Content []byte
	ID      ID
	// files counts those at any depth, and subtrees only the folders right here.
	files, subtrees int
}

// Trees returns the trees that hold files, which are sorted by path. The top comes first.
func (h Hash) Trees(files []File) []Tree { return h.appendTrees(nil, "", files) }

// appendTrees appends the tree of the folder that holds files, and then those
// below it. prefix is empty, or the folder's path and a slash.
func (h Hash) appendTrees(trees []Tree, prefix string, files []File) []Tree {
	tree, place := Tree{Path: strings.TrimSuffix(prefix, "/"), files: len(files)}, len(trees)
	trees = append(trees, tree)
	for len(files) > 0 {
		name, _, isFolder := strings.Cut(files[0].Path[len(prefix):], "/")
		mode, id, count := files[0].Mode, files[0].ID, 1
		if isFolder {
			inner, first := files[0].Path[:len(prefix)+len(name)+1], len(trees)
			for count < len(files) && strings.HasPrefix(files[count].Path, inner) {
				count++
			}
			trees = h.appendTrees(trees, inner, files[:count])
			mode = folder
			id = trees[first].ID
			tree.subtrees++
		}
		tree.Content = append(strconv.AppendUint(tree.Content, uint64(mode), 8), ' ')
		tree.Content = append(append(append(tree.Content, name...), 0), id[:h.size()]...)
		files = files[count:]
	}
	tree.ID = h.ID(TreeKind, tree.Content)
	trees[place] = tree
	return trees
}

// Index encodes version 2 of gitformat-index(5). With each Stat and the
// trees in it, `git status` has to read neither files nor objects.
func (h Hash) Index(files []File, trees []Tree) []byte {
	const longName, assumeUnchanged = 0xfff, 0x8000
	const second = 1e9
	order := binary.BigEndian
	index := append(make([]byte, 0, 128*(len(files)+1)), "DIRC\x00\x00\x00\x02"...)
	index = order.AppendUint32(index, uint32(len(files)))
	for _, f := range files {
		start, st := len(index), f.Stat
		for _, n := range [...]int64{
			st.Ctime / second, st.Ctime % second, st.Mtime / second, st.Mtime % second,
			0, // The device, which git does not compare.
			int64(st.Inode), int64(f.Mode), int64(st.User), int64(st.Group), st.Size,
		} {
			index = order.AppendUint32(index, uint32(n))
		}
		flags := uint16(min(len(f.Path), longName))
		if f.AssumeUnchanged {
			flags |= assumeUnchanged
		}
		index = order.AppendUint16(append(index, f.ID[:h.size()]...), flags)
		index = append(index, f.Path...)
		index = append(index, make([]byte, 8-(len(index)-start)%8)...)
	}
	var cache []byte
	for _, t := range trees {
		name := t.Path[strings.LastIndexByte(t.Path, '/')+1:]
		cache = append(fmt.Appendf(cache, "%s\x00%d %d\n", name, t.files, t.subtrees), t.ID[:h.size()]...)
	}
	index = order.AppendUint32(append(index, "TREE"...), uint32(len(cache)))
	return h.withChecksum(append(index, cache...))
}
