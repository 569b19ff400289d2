package manifest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// MaxFiles is how many files a tree may hold, and how many folders.
	MaxFiles = 500_000
	// MaxTreeBytes is the size of the largest blob that describes one folder.
	MaxTreeBytes = 64 << 20
	// maxNameBytes bounds the paths of a tree taken together, since a few shared
	// subtrees can spell out very many long ones.
	maxNameBytes = 256 << 20
	// MaxListingBytes bounds the blobs of a tree taken together. It has room for the
	// most files and folders, with the longest names.
	MaxListingBytes = maxNameBytes + 64<<20
)

var (
	errOutOfOrder = errors.New("it is repeated or out of order")
	errNoVersion  = errors.New("it has no version")
)

// ReadBlobs returns the bytes of each digest, verified and in order.
type ReadBlobs func(digests []digest.Digest) ([][]byte, error)

// folder is a place where a tree blob appears.
type folder struct {
	prefix string // empty, or ends in a slash
	tree   digest.Digest
}

type loader struct {
	*Manifest
	parsed             map[digest.Digest][]treeEntry
	folders, nameBytes int
}

// Load reads the tree at root, which it does not trust. It calls read once for
// each level.
func Load(root digest.Digest, read ReadBlobs) (*Manifest, error) {
	l := loader{Manifest: &Manifest{files: map[string]File{}}, parsed: map[digest.Digest][]treeEntry{}}
	for level := []folder{{tree: root}}; len(level) > 0; {
		if err := l.parse(level, read); err != nil {
			return nil, err
		}
		var below []folder
		for _, f := range level {
			subfolders, err := l.expand(f)
			if err != nil {
				return nil, err
			}
			below = append(below, subfolders...)
		}
		level = below
	}
	return l.Manifest, nil
}

func (l *loader) parse(level []folder, read ReadBlobs) error {
	var wanted []digest.Digest
	for _, f := range level {
		if _, known := l.parsed[f.tree]; !known {
			l.parsed[f.tree] = nil
			wanted = append(wanted, f.tree)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	blobs, err := read(wanted)
	if err != nil {
		return err
	}
	if len(blobs) != len(wanted) {
		return fmt.Errorf("asked for %d trees and got %d", len(wanted), len(blobs))
	}
	entries := 0
	for i, d := range wanted {
		if l.parsed[d], err = decodeTree(blobs[i]); err != nil {
			return fmt.Errorf("read tree %s: %w", d, err)
		}
		entries += len(l.parsed[d])
		if entries > 2*MaxFiles {
			return errTooManyFiles
		}
	}
	l.trees = append(l.trees, wanted...)
	if entries > 2*len(l.files) { // One copy is cheaper than growing step by step.
		roomy := make(map[string]File, len(l.files)+entries)
		maps.Copy(roomy, l.files)
		l.files = roomy
	}
	return nil
}

var errTooManyFiles = fmt.Errorf("the tree is over the limit of %d files or folders", MaxFiles)

func (l *loader) expand(f folder) (subfolders []folder, err error) {
	var previous string
	for _, entry := range l.parsed[f.tree] {
		path := f.prefix + entry.name
		switch err = CheckPath(path); {
		case err != nil:
		case strings.Contains(entry.name, "/"):
			err = errors.New("its name has a slash")
		case previous >= entry.name:
			err = errOutOfOrder
		case !entry.version.Exists():
			err = errNoVersion
		case entry.version.Kind == heddlev1.FileKind_FILE_KIND_DIRECTORY:
			subfolders = append(subfolders, folder{prefix: path + "/", tree: entry.version.Digest})
			l.folders++
		default:
			l.files[path] = entry.version
			err = entry.version.check()
		}
		if err != nil {
			return nil, fmt.Errorf("tree %s cannot hold %.200s: %w", f.tree, Quote(path), err)
		}
		if len(l.files) > MaxFiles || l.folders > MaxFiles {
			return nil, errTooManyFiles
		}
		l.nameBytes += len(path)
		if l.nameBytes > maxNameBytes {
			return nil, fmt.Errorf("the paths of the tree are over the limit of %d bytes in all", maxNameBytes)
		}
		previous = entry.name
	}
	return subfolders, nil
}

// Encode makes the tree that holds the After of each entry of files, which is
// sorted and deletes nothing. It passes every tree blob to add, and returns the
// root.
func Encode(files Changeset, add func(tree []byte) digest.Ref) digest.Digest {
	return encodeFolder(files, 0, add).Digest
}

// encodeFolder encodes files whose paths share their first skip bytes.
func encodeFolder(files Changeset, skip int, add func([]byte) digest.Ref) digest.Ref {
	var entries []treeEntry
	for len(files) > 0 {
		name, _, isFolder := strings.Cut(files[0].Path[skip:], "/")
		version, count := files[0].After, 1
		if isFolder {
			prefix := files[0].Path[:skip+len(name)+1]
			for count < len(files) && strings.HasPrefix(files[count].Path, prefix) {
				count++
			}
			ref := encodeFolder(files[:count], len(prefix), add)
			version = File{Kind: heddlev1.FileKind_FILE_KIND_DIRECTORY, Digest: ref.Digest, Size: ref.Size}
		}
		entries = append(entries, treeEntry{name: name, version: version})
		files = files[count:]
	}
	// The order of paths puts "a.b" before "a/b"; that of names puts "a" first.
	slices.SortFunc(entries, func(a, b treeEntry) int { return strings.Compare(a.name, b.name) })
	const usualBytes = 64
	tree := make([]byte, 0, usualBytes*len(entries))
	for _, e := range entries {
		tree = appendEntry(tree, e)
	}
	return add(tree)
}
