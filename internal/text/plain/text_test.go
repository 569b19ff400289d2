package plain

import "testing"

func TestTextKeepsWordsAndDropsEscapes(t *testing.T) {
	for text, want := range map[string]string{
		"plain\ttext\n":               "plain\ttext\n",
		"naïve 日本語 \x1b[31mred\x1b[m": "naïve 日本語 red",
		"a\x1b]0;title\x07b":          "ab",
		"a\x1b]0;never ends\nnext":    "a\nnext",
		"dos\r\nline":                 "dos\nline",
		"10%\r90%":                    "10%\n90%",
		"bad \xff byte":               "bad \uFFFD byte",
		"c1 \u009b2J":                 "c1 \uFFFD2J",
		"\u202egnp.exe":               "\uFFFDgnp.exe",
	} {
		if got := Text(text); got != want {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}
}
