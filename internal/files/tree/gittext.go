package tree

import (
	"fmt"
	"strings"

	"github.com/heddle-run/heddle/internal/files/blob"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file has the forms of text that git reads and writes.

// SHA256Config starts the configuration of a repository that names its objects by that hash.
const SHA256Config = "[core]\n\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = sha256\n"

// SplitNUL reads a list as git writes it with -z.
func SplitNUL(list string) []string {
	if list == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(list, "\x00"), "\x00")
}

// JoinNUL writes a list as git reads it with -z.
func JoinNUL(paths []string) string {
	if len(paths) == 0 {
		return ""
	}
	return strings.Join(paths, "\x00") + "\x00"
}

// QuoteC quotes a path as git does.
func QuoteC(path string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(path) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}

// QuoteSetting quotes a value for a file of git's configuration.
func QuoteSetting(value string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(value) + `"`
}

// Pin is the commit that a submodule stands at.
type Pin struct{ Path, Commit string }

// EncodePins writes the list that Snapshot.submodules_sha256 names.
func EncodePins(pins []Pin) string {
	lines := make([]string, len(pins))
	for i, p := range pins {
		lines[i] = p.Commit + " " + p.Path
	}
	return JoinNUL(lines)
}

// ReadPins returns those of a snapshot.
func ReadPins(blobs blob.Source, snap *heddlev1.Snapshot) (pins []Pin, _ error) {
	list, err := ReadText(blobs, snap.GetSubmodulesSha256(), blob.MaxBytes)
	for _, line := range SplitNUL(list) {
		commit, path, _ := strings.Cut(line, " ")
		pins = append(pins, Pin{Path: path, Commit: commit})
	}
	return pins, err
}
