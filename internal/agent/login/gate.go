package login

import (
	"bytes"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// gate holds up whoever opens a launch's copy. A tool reads its login just before it refreshes it, so
// that is the moment to get it the turn. It is a lease on the file, which the kernel ends after 45 seconds of waiting.
type gate struct {
	file *os.File
	root *os.Root
	name string
}

// shutGate returns nil if the file is in use, does not hold text any more, or can have no lease.
func shutGate(root *os.Root, name string, text []byte) *gate {
	file, err := root.OpenFile(name, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	g := &gate{file, root, name}
	if takeLease(file) == nil {
		if held, _ := io.ReadAll(io.LimitReader(file, maxLoginBytes)); bytes.Equal(held, text) {
			return g
		}
	}
	g.open()
	return nil
}

// isAsked reports whether somebody waits at it.
func (g *gate) isAsked() bool { return !hasLease(g.file) }

// isBypassed reports whether the tool has put another file in its place.
func (g *gate) isBypassed() bool {
	held, _ := g.file.Stat()
	named, _ := g.root.Lstat(g.name)
	return !os.SameFile(held, named)
}

// write changes the very file that a waiting tool is opening.
func (g *gate) write(text []byte) error {
	if _, err := g.file.WriteAt(text, 0); err != nil {
		return err
	}
	return g.file.Truncate(int64(len(text)))
}

func (g *gate) open() {
	dropLease(g.file)
	g.file.Close()
}
