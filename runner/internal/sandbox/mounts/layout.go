// Package mounts turns a policy into a mount namespace. The runner plans a Layout, and the
// supervisor, which alone may mount, builds it.
package mounts

import "io/fs"

// Layout is what stands where, on top of a host that is read-only throughout.
type Layout struct {
	// Stage is an empty folder, on which the parts are put together.
	Stage string
	// Kept are folders that mirror the host's paths, and hold what earlier launches have left. The first wins.
	Kept []string
	// Mounts have a folder before all that is below it.
	Mounts []Mount
}

// Kind is what a Mount is made of.
type Kind int

const (
	// Bind shows Source, with all the mounts below it.
	Bind Kind = iota + 1
	// Overlay shows its Upper, the Layout's Kept, its Entries and Source, of which the first wins.
	Overlay
	// Memory is a new folder with only its Entries.
	Memory
	// File is a file with Content.
	File
	// Barrier is a file that nobody can open.
	Barrier
	// Terminals is a new /dev/pts.
	Terminals
)

// Mount is one part of a Layout. No path in it has a symlink.
type Mount struct {
	Kind     Kind
	Target   string
	Source   string
	Writable bool
	Entries  []Entry
	Content  []byte
	// Upper takes an Overlay's writes. Work is an empty folder on the same filesystem.
	Upper, Work string
	// Bystander says that it only shows what the host had beside another mount, and may be gone by now.
	Bystander bool
}

// Entry is a folder, a file or a symlink that a Mount has of its own.
type Entry struct {
	// Path is relative to the mount. Its folder is an earlier Entry.
	Path string
	// Mode has fs.ModeCharDevice for a path at which an Overlay is to have nothing.
	Mode fs.FileMode
	// Content is a file's, or the target of a symlink.
	Content []byte
}

const whiteout = fs.ModeDevice | fs.ModeCharDevice

func (m Mount) onlyHides() bool {
	return m.Kind == Barrier || m.Kind == Memory && !m.Writable && len(m.Entries) == 0
}
