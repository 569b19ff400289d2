package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/digest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// MaxChangesetBytes is the size of the largest encoded changeset, which has
// room for some 400,000 files.
const MaxChangesetBytes = 64 << 20

// File is one version of a file or symlink. The zero File is an absent one.
type File struct {
	Kind   heddlev1.FileKind
	Digest digest.Digest
	Size   int64
}

// Exists reports whether f is anything but absent.
func (f File) Exists() bool { return f != File{} }

// Ref names the content of f.
func (f File) Ref() digest.Ref { return digest.Ref{Digest: f.Digest, Size: f.Size} }

func (f File) toProto() *heddlev1.FileVersion {
	if !f.Exists() {
		return nil
	}
	return &heddlev1.FileVersion{Kind: f.Kind, Sha256: f.Digest[:], Size: f.Size}
}

func fileFromProto(v *heddlev1.FileVersion) (File, error) {
	if v == nil {
		return File{}, nil
	}
	d, err := digest.FromBytes(v.GetSha256())
	f := File{Kind: v.GetKind(), Digest: d, Size: v.GetSize()}
	return f, cmp.Or(f.check(), err)
}

// check says why f can be no file or symlink.
func (f File) check() error {
	switch f.Kind {
	case heddlev1.FileKind_FILE_KIND_REGULAR, heddlev1.FileKind_FILE_KIND_EXECUTABLE:
	case heddlev1.FileKind_FILE_KIND_SYMLINK:
		if f.Size == 0 || f.Size > MaxPathBytes {
			return fmt.Errorf("it is a symlink whose target has %d bytes", f.Size)
		}
	default:
		return fmt.Errorf("its kind is %v", f.Kind)
	}
	if f.Size < 0 {
		return errors.New("its size is negative")
	}
	return nil
}

// Entry is the change to one path.
type Entry struct {
	Path          string
	Before, After File
	// Order is the place of After in time among the files of its change, from 1, and
	// zero if that is unknown. Tools such as make go by it.
	Order uint32
	// Private says that only its owner may read After.
	Private bool
}

// Changeset is a change to a tree, sorted by path.
type Changeset []Entry

// Sort puts c in order.
func (c Changeset) Sort() {
	slices.SortFunc(c, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
}

// Marshal encodes c as a blob. The empty changeset is the empty blob.
func (c Changeset) Marshal() []byte {
	message := &heddlev1.Changeset{Entries: make([]*heddlev1.ChangesetEntry, len(c))}
	for i, e := range c {
		message.Entries[i] = &heddlev1.ChangesetEntry{
			Path:    []byte(e.Path),
			Before:  e.Before.toProto(),
			After:   e.After.toProto(),
			Order:   e.Order,
			Private: e.Private,
		}
	}
	return marshal(message)
}

func marshal(message proto.Message) []byte {
	// Only a string field that is not UTF-8 can fail, and these messages have none.
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	return data
}

// UnmarshalChangeset decodes a changeset from a source that is not trusted.
func UnmarshalChangeset(data []byte) (Changeset, error) {
	if len(data) > MaxChangesetBytes {
		return nil, fmt.Errorf("the changeset has %d bytes, over the limit of %d; change fewer files in one task",
			len(data), MaxChangesetBytes)
	}
	var message heddlev1.Changeset
	if err := unmarshalEntries(data, &message); err != nil {
		return nil, fmt.Errorf("read a changeset: %w", err)
	}
	var c Changeset
	for i, entry := range message.GetEntries() {
		e, err := entryFromProto(entry)
		if err == nil && i > 0 && c[i-1].Path >= e.Path {
			err = errOutOfOrder
		}
		if err != nil {
			return nil, fmt.Errorf("the changeset cannot hold %.200s: %w", Quote(e.Path), err)
		}
		c = append(c, e)
	}
	return c, nil
}

func entryFromProto(entry *heddlev1.ChangesetEntry) (e Entry, err error) {
	e = Entry{Path: string(entry.GetPath()), Order: entry.GetOrder(), Private: entry.GetPrivate()}
	if e.Before, err = fileFromProto(entry.GetBefore()); err != nil {
		return e, err
	}
	if e.After, err = fileFromProto(entry.GetAfter()); err != nil {
		return e, err
	}
	if !e.Before.Exists() && !e.After.Exists() {
		return e, errNoVersion
	}
	return e, CheckPath(e.Path)
}

// Paths returns the paths that c changes.
func (c Changeset) Paths() []string {
	var paths []string
	for _, e := range c {
		paths = append(paths, e.Path)
	}
	return paths
}

// Refs returns the contents that c introduces, each once.
func (c Changeset) Refs() []digest.Ref {
	var refs []digest.Ref
	seen := make(map[digest.Ref]bool, len(c))
	for _, e := range c {
		if ref := e.After.Ref(); e.After.Exists() && !seen[ref] {
			seen[ref] = true
			refs = append(refs, ref)
		}
	}
	return refs
}

// Squash returns the net effect of changes, applied in order.
func Squash(changes []Changeset) Changeset {
	byPath := map[string]Entry{}
	type version struct {
		path string
		file File
	}
	written := map[version]Entry{}
	var latest uint32
	for _, c := range changes {
		earlier := latest
		for _, e := range c {
			if v := (version{e.Path, e.After}); e.Order > 0 {
				e.Order += earlier
				latest = max(latest, e.Order)
				written[v] = e
			} else if was, ok := written[v]; ok { // It has come back, since a later change was taken back.
				e.Order = was.Order
				e.Private = was.Private
			}
			if first, ok := byPath[e.Path]; ok {
				e.Before = first.Before
			}
			byPath[e.Path] = e
		}
	}
	var net Changeset
	for _, e := range byPath {
		if e.Before != e.After {
			net = append(net, e)
		}
	}
	net.Sort()
	return net
}
