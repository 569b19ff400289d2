package plan

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// idMarks may stand in an id, though not at its start.
const idMarks = "-.:+@"

func startsID(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' }

func continuesID(r rune) bool {
	return startsID(r) || unicode.IsMark(r) || strings.ContainsRune(idMarks, r)
}

// checkID accepts what is safe as a file name, as a command's argument and on
// a terminal.
func checkID(id string) error {
	first, _ := utf8.DecodeRuneInString(id)
	switch {
	case id == "":
		return errors.New("is missing")
	case len(id) > maxIDBytes:
		return fmt.Errorf("is longer than the limit of %d bytes", maxIDBytes)
	case !startsID(first) || strings.ContainsFunc(id, func(r rune) bool { return !continuesID(r) }):
		return fmt.Errorf("must start with a letter, a digit or _, and may hold only those and any of %q", idMarks)
	}
	return nil
}

// foldID is the same for ids that some file system takes for one name.
func foldID(id string) string { return strings.ToLower(strings.ToUpper(norm.NFC.String(id))) }

// slug is the part of a task's id that stands for a for_each item. It depends
// on the item alone, so that other.{{item}} finds the matching task.
func slug(item string) string {
	const longest, kept = 64, 56
	words := strings.FieldsFunc(item, func(r rune) bool { return !continuesID(r) })
	s := strings.TrimRight(strings.TrimLeft(strings.Join(words, "-"), idMarks), "-.")
	if s != "" && len(s) <= longest {
		return s
	}
	sum := sha256.Sum256([]byte(item))
	if s == "" {
		return fmt.Sprintf("%x", sum[:3])
	}
	return fmt.Sprintf("%s-%x", strings.ToValidUTF8(s[:kept], ""), sum[:3])
}
