package worktree

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/blob"
)

func TestMain(m *testing.M) {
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

// tester is what both testing and rapid offer.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

func check(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func wantError(t tester, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}

func wantPaths(t tester, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// newDir makes a folder with a space in its name, and runs script there.
func newDir(t tester, script string) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "work tree ")
	check(t, err)
	t.Cleanup(func() { check(t, disk.RemoveAll(dir)) })
	dir, err = realPath(dir)
	check(t, err)
	if script != "" {
		sh(t, dir, script)
	}
	return dir
}

// sh runs a script, in which `save` commits everything.
func sh(t tester, dir, script string) string {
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

func wantOutput(t tester, dir, script, want string) {
	t.Helper()
	if got := sh(t, dir, script); got != want {
		t.Fatalf("%s: got %q, want %q", script, got, want)
	}
}

// contents maps a path to a letter for its kind (f, x or l) and then its bytes.
type contents map[string]string

// readTree reads all files in dir outside .git, by other means than the package's.
func readTree(t tester, dir string) contents {
	t.Helper()
	tree := contents{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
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
			tree[name] = "l" + target
			return nil
		}
		info, err := entry.Info()
		check(t, err)
		data, err := os.ReadFile(path)
		tree[name] = map[bool]string{false: "f", true: "x"}[info.Mode()&0o100 != 0] + string(data)
		return err
	}))
	return tree
}

func wantTree(t tester, dir string, want contents) {
	t.Helper()
	if got := readTree(t, dir); !maps.Equal(got, want) {
		t.Fatalf("%s holds\n%q, want\n%q", dir, got, want)
	}
}

// writeTree replaces all in dir outside .git.
func writeTree(t tester, dir string, tree contents) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range entries {
		if entry.Name() != ".git" {
			check(t, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	for name, content := range tree {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if content[0] == 'l' {
			check(t, os.Symlink(content[1:], path))
		} else {
			check(t, os.WriteFile(path, []byte(content[1:]), map[byte]fs.FileMode{'f': 0o644, 'x': 0o755}[content[0]]))
		}
	}
}

var background = context.Background()

var everything = CollectOptions{Writes: scope.Scope{"."}}

// trip is a submitted workspace and one slot.
type trip struct {
	t          tester
	dir        string
	packed     *Packed
	store      *blob.Store
	base, head *manifest.Manifest
	slot       *Checkout
}

func submit(t tester, dir string) *trip {
	t.Helper()
	r := &trip{t: t, dir: dir}
	var err error
	r.packed, err = Pack(background, dir, PackOptions{})
	check(t, err)
	home := newDir(t, "")
	r.store, err = blob.Open(home + "/blobs")
	check(t, err)
	t.Cleanup(func() { _ = r.store.Close() })
	batch := r.store.NewBatch()
	for _, ref := range r.packed.Refs {
		content, err := r.packed.Open(ref.Digest)
		check(t, err)
		_, err = addContent(batch, regular, content)
		check(t, err)
	}
	check(t, batch.Commit())
	root, err := digest.Parse(r.packed.Snapshot.GetTreeSha256())
	check(t, err)
	r.base, err = manifest.Load(root, blob.ReadEach(r.store, manifest.MaxTreeBytes))
	check(t, err)
	r.head = r.base.Clone()
	r.slot, err = OpenCheckout(home + "/slot")
	check(t, err)
	return r
}

func (r *trip) paths() []string { return creation(r.base).Paths() }

func (r *trip) move(keep ...string) {
	r.t.Helper()
	check(r.t, r.slot.Move(background, r.packed.Snapshot, r.head, r.store, MoveOptions{Keep: keep}))
}

func (r *trip) restart() {
	r.t.Helper()
	var err error
	r.slot, err = OpenCheckout(r.slot.dir)
	check(r.t, err)
}

func (r *trip) run(script string) string {
	r.t.Helper()
	return sh(r.t, r.slot.Dir(), script)
}

func (r *trip) collect(opts CollectOptions) Collected {
	r.t.Helper()
	batch := r.store.NewBatch()
	collected, err := r.slot.Collect(background, batch, opts)
	check(r.t, err)
	check(r.t, batch.Commit())
	return collected
}

// task runs script at the head and lands its change.
func (r *trip) task(script string) manifest.Changeset {
	r.t.Helper()
	r.move()
	r.run(script)
	changes := r.collect(everything).Inside
	check(r.t, r.head.Check(changes, everything.Writes))
	check(r.t, r.head.Apply(changes))
	return changes
}

func (r *trip) apply(net manifest.Changeset) ([]string, error) {
	applied, err := Apply(background, r.dir, net, nil, r.store)
	return applied.Paths, err
}

func (r *trip) branch(name string, changes ...manifest.Changeset) (string, error) {
	var commits []Commit
	for i, c := range changes {
		commits = append(commits, Commit{Message: fmt.Sprint("task ", i+1), Changes: c})
	}
	return Branch(background, r.dir, name, r.packed.Snapshot, r.base, commits, r.store)
}
