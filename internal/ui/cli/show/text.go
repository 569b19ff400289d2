// Package show owns how runs look to a person or a script: text that is safe on
// a terminal, JSON, tables, live progress and the summary. It calls no controller.
package show

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/heddle-run/heddle/internal/text/plain"
)

// maxLineBytes is the length at which an endless line is broken.
const maxLineBytes = 64 << 10

// Indent is plain.Text with a prefix before each line and a newline after it.
func Indent(prefix, text string) string {
	return prefix + strings.ReplaceAll(plain.Text(strings.TrimSuffix(text, "\n")), "\n", "\n"+prefix) + "\n"
}

// Lines is a writer that passes on whole lines as Indent makes them, so that
// several of them can share an output.
type Lines struct {
	To      io.Writer
	Prefix  string
	pending []byte
}

func (l *Lines) Write(data []byte) (int, error) {
	l.pending = append(l.pending, data...)
	end := bytes.LastIndexByte(l.pending, '\n') + 1
	// Each state of a progress bar is a line too, and is whole once the next has begun.
	rest := bytes.TrimRight(l.pending[end:], "\r")
	if over := bytes.LastIndexByte(rest, '\r'); over > 0 && plain.Text(string(rest[:over])) != "" {
		end += over
	}
	if len(l.pending)-end > maxLineBytes {
		// The last character may be incomplete.
		for end = len(l.pending) - 1; end > len(l.pending)-utf8.UTFMax && !utf8.RuneStart(l.pending[end]); {
			end--
		}
	}
	return len(data), l.emit(end)
}

// Close passes on a last line that has no newline.
func (l *Lines) Close() error { return l.emit(len(l.pending)) }

func (l *Lines) emit(end int) error {
	if end == 0 {
		return nil
	}
	_, err := io.WriteString(l.To, Indent(l.Prefix, string(l.pending[:end])))
	l.pending = append(l.pending[:0], l.pending[end:]...)
	return err
}

// Screen is an output, and what it can do.
type Screen struct {
	io.Writer
	// Size returns the window's columns and rows. It is nil for a pipe or a file.
	Size  func() (width, height int)
	Color bool
	// Behind, if set, reports whether another job has the terminal now.
	Behind func() bool
}

// NewScreen looks at what file is connected to.
func NewScreen(file *os.File) Screen {
	fd := int(file.Fd())
	if !term.IsTerminal(fd) {
		return Screen{Writer: file}
	}
	behind := func() bool {
		group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		return err == nil && group != unix.Getpgrp()
	}
	return Screen{Writer: file,
		Behind: behind,
		Color:  os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
		Size: func() (int, int) {
			if width, height, err := term.GetSize(fd); err == nil && width > 0 && height > 0 {
				return width, height
			}
			return 80, 24
		}}
}

// Terminal reports whether a person is probably looking.
func (s Screen) Terminal() bool { return s.Size != nil }

// Say writes one message, made safe, and a newline.
func (s Screen) Say(format string, args ...any) {
	fmt.Fprintln(s, plain.Text(fmt.Sprintf(format, args...)))
}

// Table writes rows in columns, each cell made safe.
func (s Screen) Table(rows [][]string) { fmt.Fprint(s, plain.Table(rows)) }
