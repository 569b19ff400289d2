package shell

import "testing"

func FuzzPrepare(f *testing.F) {
	for _, seed := range []string{
		"a | b && ! c", "#!/bin/bash -e\nx=$(a | b <<EOF\ntext\nEOF\n)", "f() { a | { b; } ; }; case x in a|b) f ;; esac",
		"a & (b &>f & wait); wait", `! grep a f; test -z "$(a | b)" && c | tee f || exit`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = Prepare(Script{Text: text, IsCheck: true}, "/tmp/progress") // It may refuse, but not panic.
		_, err := Prepare(Script{Text: text}, "/tmp/progress")
		if refused := Check(text); (refused == nil) != (err == nil) {
			t.Fatalf("Check says %v, and Prepare %v", refused, err)
		}
	})
}
