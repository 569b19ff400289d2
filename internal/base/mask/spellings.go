package mask

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// spellings returns the forms in which a secret is likely to be printed.
func spellings(secret string) []string {
	if len(secret) < MinLength {
		return nil
	}
	whole := strings.TrimSpace(secret)
	if len(whole) < MinLength {
		whole = secret
	}
	forms := escapings(whole)
	// Lines may be printed one at a time, each behind a prefix.
	for line := range strings.Lines(whole) {
		line = strings.TrimSpace(line)
		if len(line) >= MinLength && line != whole {
			forms = append(forms, escapings(line)...)
		}
	}
	return forms
}

// escapings returns text as it is, with CRLF, and as JSON and Go quote it.
func escapings(text string) []string {
	quoted := strconv.Quote(text)
	forms := []string{text, strings.ReplaceAll(text, "\n", "\r\n"), quoted[1 : len(quoted)-1]}
	// Twice, for a command that prints JSON inside an agent's JSON event.
	for range 2 {
		for _, form := range forms {
			for _, alsoEscape := range jsonDialects {
				forms = append(forms, escapeJSON(form, alsoEscape))
			}
			forms = append(forms, strings.ReplaceAll(escapeJSON(form, jsonDialects[0]), "/", `\/`))
		}
		slices.Sort(forms)
		forms = slices.Compact(forms)
	}
	return forms
}

// jsonDialects say what JavaScript, Go and Python escape beyond what they must.
var jsonDialects = []func(rune) bool{
	func(rune) bool { return false },
	func(r rune) bool { return strings.ContainsRune("<>&\u2028\u2029", r) },
	func(r rune) bool { return r >= utf8.RuneSelf },
}

func escapeJSON(text string, alsoEscape func(rune) bool) string {
	const short, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	var out strings.Builder
	for _, r := range text {
		switch i := strings.IndexRune(short, r); {
		case i >= 0:
			out.WriteString(`\` + letters[i:i+1])
		case r < ' ' || alsoEscape(r):
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&out, `\u%04x`, unit)
			}
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}
