package realpath

import (
	"os"
	"path/filepath"
	"testing"
)

func TestResolve(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	for _, dir := range []string{"real/sub", "[id]"} {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{"link": "real/sub", "dangling": root + "/later", "odd": "[id]", "[id]/out": "../real", "loop": "loop"} {
		if err := os.Symlink(target, filepath.Join(root, link)); err != nil {
			t.Fatal(err)
		}
	}
	for entry, want := range map[string]string{
		"/link/new/file":   "/real/sub/new/file",
		"/link/..":         "/real",
		"/missing/../link": "/real/sub",
		"/dangling/x":      "/later/x",
		"/link/**/*.go":    "/real/sub/**/*.go",
		"/odd/x":           `/\[id\]/x`,
		`/\[id\]/out`:      "/real",
	} {
		if got, err := Resolve(root + entry); err != nil || got != root+want {
			t.Errorf("%s leads to %s (%v), want %s", entry, got, err, want)
		}
	}
	for _, entry := range []string{root + "/loop/x", "relative"} {
		if got, err := Resolve(entry); err == nil {
			t.Errorf("%s leads to %s", entry, got)
		}
	}
}
