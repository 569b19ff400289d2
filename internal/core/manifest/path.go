package manifest

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	// MaxDepth is how many segments a path may have.
	MaxDepth = 128
	// MaxPathBytes is the length of the longest path.
	MaxPathBytes = 4096
	// sampleSize is how many paths stand for a longer list.
	sampleSize = 20
)

var errInGitDir = errors.New("it is under .git")

// CheckPath says why path cannot name a file of a tree, if it cannot.
func CheckPath(path string) error {
	if len(path) > MaxPathBytes {
		return fmt.Errorf("it is longer than the limit of %d bytes", MaxPathBytes)
	}
	if strings.Count(path, "/") >= MaxDepth {
		return fmt.Errorf("it is deeper than the limit of %d levels", MaxDepth)
	}
	for name := range strings.SplitSeq(path, "/") {
		if name == "" || name == "." || name == ".." || strings.Contains(name, "\x00") {
			return errors.New("it is not a plain relative path")
		}
		if IsGitDir(name) {
			return errInGitDir
		}
	}
	return nil
}

// IsGitDir reports whether some file system takes name for ".git". macOS
// ignores letter case, and HFS+ also invisible formatting characters.
func IsGitDir(name string) bool {
	if name == "" || name[0] != '.' && name[0] < utf8.RuneSelf {
		return false
	}
	return strings.EqualFold(".git", strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name))
}

// Parents yields the folders above path, outermost first.
func Parents(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range len(path) {
			if path[i] == '/' && !yield(path[:i]) {
				return
			}
		}
	}
}

// FoldCase maps paths that differ only by letter case to one string. Bytes
// that are not UTF-8 stay apart.
func FoldCase(path string) string {
	if !strings.ContainsFunc(path, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(path)
	}
	var folded []byte
	for len(path) > 0 {
		r, size := utf8.DecodeRuneInString(path)
		if r == utf8.RuneError || r == 'ı' || r == 'İ' { // Turkish keeps these apart from i and I.
			folded = append(folded, path[:size]...)
		} else {
			folded = utf8.AppendRune(folded, unicode.ToLower(unicode.ToUpper(r)))
		}
		path = path[size:]
	}
	return string(folded)
}

// Quote makes path safe to print, and leaves an ordinary one as it is.
func Quote(path string) string {
	odd := func(r rune) bool { return r == '"' || !strconv.IsPrint(r) }
	if path != "" && utf8.ValidString(path) && !strings.ContainsFunc(path, odd) {
		return path
	}
	return strconv.Quote(path)
}

// Sample returns the first of paths, quoted, and their number; nil for none.
func Sample(paths []string) *heddlev1.PathSample {
	if len(paths) == 0 {
		return nil
	}
	sample := &heddlev1.PathSample{Total: uint32(len(paths))}
	for _, path := range paths[:min(len(paths), sampleSize)] {
		sample.Paths = append(sample.Paths, Quote(path))
	}
	return sample
}

// List names the first of paths for a message, and counts the rest.
func List(paths []string) string {
	list := strings.Join(Sample(paths).GetPaths(), ", ")
	if len(paths) > sampleSize {
		list += fmt.Sprintf(" and %d more", len(paths)-sampleSize)
	}
	return list
}
