package shell

import "testing"

func FuzzPrepare(f *testing.F) {
	for _, seed := range []string{
		"a | b && ! c", "#!/bin/bash -e\nx=$(a | b <<EOF\ntext\nEOF\n)", "f() { a | { b; } ; }; case x in a|b) f ;; esac",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, err := Prepare(Script{Text: text, IsCheck: len(text)%2 == 0}, "/tmp/progress")
		if refused := Check(text); (refused == nil) != (err == nil) {
			t.Fatalf("Check says %v, and Prepare %v", refused, err)
		}
	})
}
