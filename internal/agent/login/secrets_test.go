package login

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestTheSecretsOfALogin(t *testing.T) {
	f := File{Path: filepath.Join(t.TempDir(), "auth.json"), Tokens: []Tokens{{Each: true, Access: "access", Refresh: "refresh"}}}
	const text = `{"a": {"access": "first-token", "refresh": "second-token"}, "b": {"apiKey": "key-number-3", "env_key": "MY_VARIABLE"}}`
	if err := os.WriteFile(f.Path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	got := slices.DeleteFunc(f.Secrets(), func(value string) bool { return value == "" })
	if want := []string{"first-token", "second-token", "key-number-3"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
