package shell

import "mvdan.cc/sh/v3/syntax"

// Word quotes a text, where it needs that, for a command that a person is to paste.
func Word(text string) string {
	if quoted, err := syntax.Quote(text, syntax.LangBash); err == nil {
		return quoted
	}
	return text
}
