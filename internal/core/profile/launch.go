package profile

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxLaunchWords = 256
	maxLaunchBytes = 64 << 10
)

// SplitWords splits a command as a POSIX shell would, but expands nothing and
// knows no operators: $, *, | and ; are plain characters.
func SplitWords(command string) (words []string, _ error) {
	var word strings.Builder
	var quote byte
	inWord := false
	for i := 0; i < len(command); i++ {
		switch c := command[i]; {
		case c == '\\' && quote != '\'':
			i++
			if i == len(command) {
				return nil, errors.New("ends in a backslash that escapes nothing: remove or double it")
			}
			if command[i] == '\n' {
				continue
			}
			if quote == '"' && !strings.Contains("\"\\$`", command[i:i+1]) {
				word.WriteByte(c)
			}
			word.WriteByte(command[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote == 0 && strings.Contains(" \t\r\n", command[i:i+1]):
			if inWord {
				words, inWord = append(words, word.String()), false
				word.Reset()
			}
			continue
		default:
			word.WriteByte(c)
		}
		inWord = true
	}
	if quote != 0 {
		return nil, fmt.Errorf("has an unbalanced quote (%c): close it, or put a backslash before it", quote)
	}
	if inWord {
		words = append(words, word.String())
	}
	return words, nil
}

// CheckWords accepts a launch command that can be executed and shown.
func CheckWords(launch []string) error {
	all := strings.Join(launch, " ")
	switch {
	case len(launch) == 0:
		return nil
	case len(launch) > maxLaunchWords || len(all) > maxLaunchBytes:
		return fmt.Errorf("is longer than the limit of %d words and %d KiB", maxLaunchWords, maxLaunchBytes>>10)
	case !utf8.ValidString(all) ||
		strings.ContainsFunc(all, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }):
		return errors.New("must be UTF-8, with no control characters")
	case launch[0] == "" || strings.HasPrefix(launch[0], "-"):
		return errors.New("must start with the program")
	}
	return nil
}
