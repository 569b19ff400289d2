package takeback

import (
	"strings"
	"testing"
)

func TestUndoLines(t *testing.T) {
	const stuck = "stuck"
	lines := strings.NewReplacer(" ", "\n")
	for _, tc := range []struct{ name, before, after, now, want string }{
		{"a later edit elsewhere", "v1 a b ", "v2 a b ", "v2 a B ", "v1 a B "},
		{"a later edit of the next line", "v1 a ", "v2 a ", "v2 A ", "v1 A "},
		{"a line appended after an appended one", "a ", "a entry ", "a entry more ", "a more "},
		{"one of two equal entries", "a ", "a entry ", "a entry entry ", "a entry "},
		{"a line put between two added ones", "a ", "a x y ", "a x own y ", "a own "},
		{"a new file that was added to", "", "entry ", "entry more ", "more "},
		{"a deleted line", "a b c ", "a c ", "a c d ", "a b c d "},
		{"the same line rewritten", "v1 a ", "v2 a ", "v7 a ", stuck},
		{"half of a move rewritten", "b c d a ", "a b c d ", "A b c d ", stuck},
		{"a last line without its end", "a", "a b ", "a b c ", stuck},
	} {
		got, ok := undoLines(lines.Replace(tc.before), lines.Replace(tc.after), lines.Replace(tc.now))
		if !ok {
			got = stuck
		}
		if got != lines.Replace(tc.want) {
			t.Errorf("%s: got %q, want %q", tc.name, got, tc.want)
		}
	}
}
