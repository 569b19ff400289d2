package login

import (
	"strings"
	"unicode"

	"github.com/heddle-run/heddle/internal/base/mask"
)

// Secrets returns the tokens in the host's version of f, and whatever else in it looks like a key.
func (f File) Secrets() (values []string) {
	text := f.read()
	for _, g := range f.grants(parse(text)) {
		values = append(values, g.access(), g.refresh(), g.text(g.format.ID))
	}
	isWord := func(r rune) bool { return unicode.IsLetter(r) || r == '_' }
	for _, secret := range mask.InFile(f.Path, text) {
		// A plain word is a variable's name, or a choice among settings.
		if strings.TrimFunc(secret.Value, isWord) != "" || len(secret.Value) > longestWord {
			values = append(values, secret.Value)
		}
	}
	return values
}

const longestWord = 24
