package pki

import (
	"reflect"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
)

func FuzzToken(f *testing.F) {
	f.Add("build.example:7480,[::1]:7480", uint(9), byte('A'))
	f.Add(" "+Token{Addresses: []string{"a:1"}}.String()+"\n", uint(0), byte(0))
	f.Fuzz(func(t *testing.T, text string, at uint, typo byte) {
		// A token has one spelling, apart from the line breaks of a narrow terminal.
		if parsed, err := ParseToken(text); err == nil && parsed.String() != strings.Join(strings.Fields(text), "") {
			t.Fatalf("%q is accepted, but is written %q", text, parsed)
		}
		if text == "" {
			return
		}
		token := Token{Authority: digest.Of([]byte(text)), Addresses: strings.Split(text, ",")}
		copy(token.Secret[:], text)
		written := token.String()
		if parsed, err := ParseToken(written); err != nil || !reflect.DeepEqual(parsed, token) {
			t.Fatalf("%#v came back as %#v, %v", token, parsed, err)
		}
		at %= uint(len(written))
		for _, damaged := range []string{written[:at], written[:at] + string([]byte{typo}) + written[at+1:]} {
			if _, err := ParseToken(damaged); err == nil && damaged != written {
				t.Fatalf("%q is taken for a token; the real one is %q", damaged, written)
			}
		}
	})
}
