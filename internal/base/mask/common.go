package mask

import (
	"strings"
	"unicode"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

const (
	// shortText is the size from which words are too unlikely to recur by chance.
	shortText = 16
	// A word that switches between small letters, capitals and digits this often,
	// or is as long as longWord, was made by a machine.
	randomSwitches = 5
	longWord       = 24
)

// location matches a path, a URL, a host's name and a mail address.
var location = lazy.Regexp(`^(~|\.{0,2})/|^[a-z][a-z0-9+]*://|^([\w.+-]+@)?[a-z0-9.-]+\.[a-z]{2,}(:\d+)?$`)

// isCommon reports whether ordinary work may well write text without having seen
// the variable that holds it: "postgres", "password123" or "/etc/ssl/key.pem".
func isCommon(text string) bool {
	return !looksRandom(text) && (location().MatchString(text) || len(text) < shortText && switches(text) < 3)
}

// Unmistakable reports whether text that holds a value has surely taken it from the secret.
func Unmistakable(value string) bool { return len(value) >= MinLength && !isCommon(value) }

func looksRandom(text string) bool {
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for word := range strings.FieldsFuncSeq(text, isSeparator) {
		if len(word) >= longWord || len(word) >= MinLength && switches(word) >= randomSwitches {
			return true
		}
	}
	return false
}

// switches counts the changes between letters and digits, and from a small letter to a capital.
func switches(text string) (count int) {
	var last rune
	for _, r := range text {
		if unicode.IsLetter(last) && unicode.IsDigit(r) || unicode.IsDigit(last) && unicode.IsLetter(r) ||
			unicode.IsLower(last) && unicode.IsUpper(r) {
			count++
		}
		last = r
	}
	return count
}
