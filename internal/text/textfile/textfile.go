// Package textfile owns how a file that a person saved becomes text, and how its
// faults are told: by file and line, and all at once. Every reader of such a
// file starts here. It opens nothing itself.
package textfile

import (
	"bytes"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the size of the largest file.
const MaxBytes = 32 << 20

// ReadAll reads no more of r than Decode needs to accept or refuse it.
func ReadAll(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, MaxBytes+1)) }

// Read returns the text of a file that has no structure. name is for its faults.
func Read(name string, r io.Reader) (string, error) {
	data, err := ReadAll(r)
	if err != nil {
		return "", err
	}
	report := &Report{File: name}
	text, _ := Decode(data, report)
	return string(text), report.Err()
}

// Decode returns a file as UTF-8 with "\n" for every line ending, or says in
// report why it is no text. Only a byte-order mark selects another encoding.
func Decode(data []byte, report *Report) (text []byte, ok bool) {
	if len(data) > MaxBytes {
		report.Addf(0, "the file is larger than the limit of %d MiB", MaxBytes>>20)
		return nil, false
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		report.Addf(0, "the file cannot be read as text (%v): save it as UTF-8", err)
		return nil, false
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		switch {
		case !utf8.Valid(line):
			report.Addf(number, "this line is not UTF-8: save the file as UTF-8")
			return nil, false
		case bytes.IndexByte(line, 0) >= 0:
			report.Addf(number,
				"this line has the control character NUL: remove it, or if the file is UTF-16, save it as UTF-8")
			return nil, false
		}
	}
	return text, true
}
