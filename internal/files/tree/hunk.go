package tree

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/zlib"
	"context"
	"crypto/sha1" //nolint:gosec // It is how git names an object.
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

// This file writes the body of a large file's patch, with no more than a piece of it in memory.

// contextLines are shown on each side of a change.
const contextLines = 3

// writeHunk writes all from the first line that differs to the last.
func writeHunk(ctx context.Context, out *bufio.Writer, before, after version) error {
	shorter := min(before.Size, after.Size)
	sameStart, _, err := commonEnds(ctx, before, after, 0, 0, shorter)
	if err != nil {
		return err
	}
	rest := shorter - sameStart
	_, sameEnd, err := commonEnds(ctx, before, after, before.Size-rest, after.Size-rest, rest)
	if err != nil {
		return err
	}
	h, err := findHunk(ctx, before, sameStart, before.Size-sameEnd)
	if err != nil {
		return err
	}
	growth := after.Size - before.Size
	oldLines, err := countLines(ctx, before, h.start, h.end)
	if err != nil {
		return err
	}
	newLines, err := countLines(ctx, after, h.start, h.end+growth)
	if err != nil {
		return err
	}
	// A side without lines is placed at the line before.
	fmt.Fprintf(out, "@@ -%d,%d +%d,%d @@\n", h.skipped+min(oldLines, 1), oldLines, h.skipped+min(newLines, 1), newLines)
	return cmp.Or(
		writeLines(ctx, out, ' ', before, h.start, h.changeStart),
		writeLines(ctx, out, '-', before, h.changeStart, h.changeEnd),
		writeLines(ctx, out, '+', after, h.changeStart, h.changeEnd+growth),
		writeLines(ctx, out, ' ', before, h.changeEnd, h.end))
}

// commonEnds compares size bytes of two versions, and returns how many are the same at each end.
func commonEnds(ctx context.Context, a, b version, fromA, fromB, size int64) (start, end int64, _ error) {
	if size == 0 {
		return 0, 0, nil
	}
	other, err := b.open(fromB)
	if err != nil {
		return 0, 0, err
	}
	defer other.Close()
	start, end = size, size
	var at int64
	var theirs []byte
	err = a.copy(ctx, writerFunc(func(ours []byte) error {
		theirs = slices.Grow(theirs[:0], len(ours))[:len(ours)]
		if _, err := io.ReadFull(other, theirs); err != nil {
			return err
		}
		if !bytes.Equal(ours, theirs) {
			for i := range ours {
				if ours[i] != theirs[i] {
					start = min(start, at+int64(i))
					end = size - (at + int64(i)) - 1
				}
			}
		}
		at += int64(len(ours))
		return nil
	}), fromA, fromA+size)
	return start, end, err
}

// hunk has offsets in the old version, each at the start of a line or at its end.
type hunk struct {
	start, changeStart, changeEnd, end int64
	// skipped counts the lines before start.
	skipped int64
}

// findHunk widens the changed bytes of v to whole lines, and those by their context.
func findHunk(ctx context.Context, v version, from, to int64) (h hunk, _ error) {
	above, below := []int64{0}, []int64(nil) // The starts of the nearest lines.
	var at int64
	err := v.copy(ctx, writerFunc(func(piece []byte) error {
		for line := range bytes.Lines(piece) {
			at += int64(len(line))
			switch {
			case line[len(line)-1] != '\n':
			case at <= from && len(above) <= contextLines:
				above = append(above, at)
			case at <= from:
				above = append(slices.Delete(above, 0, 1), at)
				h.skipped++
			case at > to && len(below) <= contextLines: // Only past to does the new version have this newline too.
				below = append(below, at)
			}
		}
		return nil
	}), 0, v.Size)
	for len(below) <= contextLines {
		below = append(below, v.Size)
	}
	h.start, h.changeStart = above[0], above[len(above)-1]
	h.changeEnd, h.end = below[0], below[contextLines]
	return h, err
}

func countLines(ctx context.Context, v version, from, to int64) (count int64, _ error) {
	var unfinished bool
	err := v.copy(ctx, writerFunc(func(piece []byte) error {
		count += int64(bytes.Count(piece, []byte("\n")))
		unfinished = !bytes.HasSuffix(piece, []byte("\n"))
		return nil
	}), from, to)
	if unfinished {
		count++
	}
	return count, err
}

func writeLines(ctx context.Context, out *bufio.Writer, mark byte, v version, from, to int64) error {
	var unfinished bool
	err := v.copy(ctx, writerFunc(func(piece []byte) (err error) {
		for line := range bytes.Lines(piece) {
			if !unfinished {
				_ = out.WriteByte(mark) // The next write fails too.
			}
			_, err = out.Write(line)
			unfinished = line[len(line)-1] != '\n'
		}
		return err
	}), from, to)
	if unfinished {
		fmt.Fprint(out, "\n\\ No newline at end of file\n")
	}
	return err
}

// writeBinaryPatch writes both versions whole, the new one first, so that git can reverse it too.
func writeBinaryPatch(ctx context.Context, out *bufio.Writer, before, after version, longNames bool) error {
	var names [2][]byte
	for i, v := range []version{before, after} {
		sum := sha1.New() //nolint:gosec // As above.
		if longNames {
			sum = sha256.New()
		}
		names[i] = make([]byte, sum.Size())
		if v.Exists() {
			fmt.Fprintf(sum, "blob %d\x00", v.Size)
			if err := v.copy(ctx, sum, 0, v.Size); err != nil {
				return err
			}
			names[i] = sum.Sum(nil)
		}
	}
	fmt.Fprintf(out, "index %x..%x\nGIT binary patch\n", names[0], names[1])
	for _, v := range []version{after, before} {
		fmt.Fprintf(out, "literal %d\n", v.Size)
		lines := &base85Lines{out: out}
		packed, _ := zlib.NewWriterLevel(lines, zlib.BestSpeed) // Only an unknown level fails.
		if err := cmp.Or(v.copy(ctx, packed, 0, v.Size), packed.Close(), lines.endLine()); err != nil {
			return err
		}
		fmt.Fprintln(out)
	}
	return nil
}

// base85Lines encodes the lines of a binary patch, each of which starts with a letter for its length.
type base85Lines struct {
	out  *bufio.Writer
	line []byte
}

const (
	lengthLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	base85Digits  = "0123456789" + lengthLetters + "!#$%&()*+-;<=>?@^_`{|}~"
)

func (l *base85Lines) Write(data []byte) (int, error) {
	for _, b := range data {
		l.line = append(l.line, b)
		if len(l.line) < len(lengthLetters) {
			continue
		}
		if err := l.endLine(); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (l *base85Lines) endLine() error {
	if len(l.line) == 0 {
		return nil
	}
	text := append(l.out.AvailableBuffer(), lengthLetters[len(l.line)-1])
	for group := range slices.Chunk(l.line, 4) {
		var padded [4]byte
		copy(padded[:], group)
		var digits [5]byte
		for i, n := len(digits)-1, binary.BigEndian.Uint32(padded[:]); i >= 0; i, n = i-1, n/85 {
			digits[i] = base85Digits[n%85]
		}
		text = append(text, digits[:]...)
	}
	l.line = l.line[:0]
	_, err := l.out.Write(append(text, '\n'))
	return err
}
