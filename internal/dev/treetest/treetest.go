// Package treetest makes and compares folders, for the tests of the packages that
// pack, Check out and apply them.
package treetest

import (
	"flag"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/disk"
)

// Main runs tests whose git reads no configuration of the user or the machine.
func Main(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "GIT_") || name == "XDG_CONFIG_HOME" || name == "EMAIL" {
			_ = os.Unsetenv(name)
		}
	}
	_ = os.Setenv("HOME", os.DevNull)
	_ = os.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	_ = os.Setenv("GIT_ATTR_NOSYSTEM", "1")
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "15")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

// Tester is what both testing and rapid offer.
type Tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Check ends the test at an error.
func Check(t Tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// WantError wants an error that has each of parts.
func WantError(t Tester, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

// WantPaths compares two lists.
func WantPaths(t Tester, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// NewDir makes a folder with a space in its name, and runs script there.
func NewDir(t Tester, script string) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "work tree ")
	Check(t, err)
	t.Cleanup(func() { Check(t, disk.RemoveAll(dir)) })
	dir, err = filepath.EvalSymlinks(dir)
	Check(t, err)
	if script != "" {
		Sh(t, dir, script)
	}
	return dir
}

// Sh runs a script, in which `save` commits everything.
func Sh(t Tester, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", `
		git() { command git -c user.name=T -c user.email=t@example.com -c init.defaultBranch=main -c protocol.file.allow=always -c gc.auto=0 "$@"; }
		save() { git init -q; git add -A; git commit -q --allow-empty -m saved; }
		`+script)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, out, stderr.String())
	}
	return strings.TrimSuffix(string(out), "\n")
}

// WantOutput runs a script, and compares what it prints.
func WantOutput(t Tester, dir, script, want string) {
	t.Helper()
	if got := Sh(t, dir, script); got != want {
		t.Fatalf("%s: got %q, want %q", script, got, want)
	}
}

// Contents maps a path to a letter for its kind (f, x or l) and then its bytes.
type Contents map[string]string

// ReadTree reads all files in dir outside .git, by other means than the package's.
func ReadTree(t Tester, dir string) Contents {
	t.Helper()
	files := Contents{}
	Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" && entry.IsDir() && path != dir:
			return fs.SkipDir
		case entry.IsDir() || entry.Name() == ".git" || entry.Type() == fs.ModeNamedPipe:
			return nil
		}
		name := path[len(dir)+1:]
		if target, err := os.Readlink(path); err == nil {
			files[name] = "l" + target
			return nil
		}
		info, err := entry.Info()
		Check(t, err)
		data, err := os.ReadFile(path)
		files[name] = map[bool]string{false: "f", true: "x"}[info.Mode()&0o100 != 0] + string(data)
		return err
	}))
	return files
}

// WantTree compares all files in dir outside .git.
func WantTree(t Tester, dir string, want Contents) {
	t.Helper()
	if got := ReadTree(t, dir); !maps.Equal(got, want) {
		t.Fatalf("%s holds\n%q, want\n%q", dir, got, want)
	}
}

// WriteTree replaces all in dir outside .git.
func WriteTree(t Tester, dir string, files Contents) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	Check(t, err)
	for _, entry := range entries {
		if entry.Name() != ".git" {
			Check(t, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	for name, content := range files {
		path := filepath.Join(dir, name)
		Check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if content[0] == 'l' {
			Check(t, os.Symlink(content[1:], path))
		} else {
			Check(t, os.WriteFile(path, []byte(content[1:]), map[byte]fs.FileMode{'f': 0o644, 'x': 0o755}[content[0]]))
		}
	}
}

// Sample is a script that makes a small project.
const Sample = `mkdir src docs; echo a >src/a; echo b >src/b; echo d >docs/d; printf '*.o\ndist/\nout/*\n' >.gitignore`

// WithSubmodule is a script that makes the repository app, with the submodule lib.
const WithSubmodule = "mkdir lib app; cd lib; echo old >a; save; cd ../app; save; git submodule -q add ../lib lib; save"
