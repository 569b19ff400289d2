package merge

import (
	"bytes"
	"encoding/json"
	"testing"

	"golang.org/x/mod/modfile"
)

func FuzzMerge(f *testing.F) {
	f.Add([]byte(`{"a": 1}`), []byte(`{"a": 1, "b": [2]}`), []byte("{\r\n\t\"a\": {\"c\": 3}\r\n}"))
	f.Add([]byte("module m\n"), []byte("module m\nrequire a.example/x v1.0.0\n"), []byte("module m\ngo 1.24\n"))
	f.Add([]byte("one\ntwo\n"), []byte("zero\none\ntwo"), []byte("one\r\ntwo\r\nthree\r\n"))
	f.Fuzz(func(t *testing.T, base, ours, theirs []byte) {
		texts := Texts{Base: base, Ours: ours, Theirs: theirs}
		if _, err := Union(texts); (err != nil) != texts.binary() {
			t.Fatalf("union: %v", err)
		}
		for name, sound := range map[string]func([]byte) bool{"package.json": isObject, "go.mod": isModule} {
			merged, err := ThreeWay(name, texts)
			if err == nil && sound(base) && sound(ours) && sound(theirs) && !sound(merged) {
				t.Fatalf("three sound versions of %s give %q", name, merged)
			}
		}
	})
}

func isObject(text []byte) bool { return json.Valid(text) && bytes.HasPrefix(text, []byte("{")) }

func isModule(text []byte) bool {
	_, err := modfile.Parse("go.mod", text, nil)
	return err == nil
}
