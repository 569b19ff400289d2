package skills

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// eachTerm splits text into what a search compares: the stems of its words, and
// pairs of characters in scripts that put no spaces between words.
func eachTerm(text string, visit func(string)) {
	for word := range strings.FieldsFuncSeq(fold(text), func(r rune) bool { return !inWord(r) }) {
		for word != "" {
			first, _ := utf8.DecodeRuneInString(word)
			end := strings.IndexFunc(word, func(r rune) bool { return unspaced(r) != unspaced(first) })
			if end < 0 {
				end = len(word)
			}
			if unspaced(first) {
				eachPair(word[:end], visit)
			} else if !isFiller(word[:end]) {
				visit(stem(word[:end]))
			}
			word = word[end:]
		}
	}
}

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// fold removes letter case, accents and the width of characters.
func fold(text string) string {
	if isASCII(text) {
		return strings.ToLower(text)
	}
	return norm.NFC.String(strings.Map(func(r rune) rune {
		if r >= 0x300 && r <= 0x36f {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFKD.String(text)))
}

// unspaced counts Hangul in, because Korean joins its particles to the word.
func unspaced(r rune) bool {
	const thaiStart = 0xe00
	return r >= thaiStart && (r == 'ー' ||
		unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao,
			unicode.Khmer, unicode.Myanmar))
}

func eachPair(run string, visit func(string)) {
	previous := -1
	for i, r := range run {
		end := i + utf8.RuneLen(r)
		if previous >= 0 {
			visit(run[previous:end])
		}
		if unicode.Is(unicode.Han, r) || end-i == len(run) {
			visit(run[i:end]) // A word by itself.
		}
		previous = i
	}
}

func isFiller(word string) bool {
	switch word {
	case "a", "an", "and", "are", "as", "at", "be", "by", "do", "for", "from", "how", "i", "if", "in", "into", "is",
		"it", "its",
		"of", "on", "or", "s", "that", "the", "this", "to", "use", "what", "when", "with", "you", "your":
		return true
	}
	return false
}

// stem maps the forms of a word to one text, which need not be a word.
func stem(word string) string {
	const shortest, foreignRunes = 3, 5
	if !isASCII(word) {
		// Without knowing the language, the start of a word is the best guess.
		if runes := []rune(word); len(runes) > foreignRunes {
			return string(runes[:foreignRunes])
		}
		return word
	}
	cut := func(suffixes ...string) {
		for _, suffix := range suffixes {
			if rest, ok := strings.CutSuffix(word, suffix); ok && len(rest) >= shortest {
				word = rest
				return
			}
		}
	}
	cut("ies", "ied", "s")
	cut("ing", "ed", "er", "ion", "ly")
	cut("e", "y")
	if n := len(word); n > shortest && word[n-1] == word[n-2] && word[n-1] > '9' {
		return word[:n-1]
	}
	return word
}
