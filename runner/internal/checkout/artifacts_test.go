package checkout

import (
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

func TestArtifactsKeepTheirKindAndNeverLeaveTheFolder(t *testing.T) {
	outside := newDir(t, "echo secret >key")
	dir := newDir(t, "mkdir out; echo run >out/tool; chmod +x out/tool; mkfifo out/pipe; touch other; ln -s '"+outside+"/key' link; ln -s '"+outside+"' via")
	store := submit(t, newDir(t, "")).store
	batch := store.NewBatch()
	files, unmatched, err := CollectArtifacts(dir, scope.Scope{"out", "l*k", "via/key", "none"}, batch)
	check(t, err)
	check(t, batch.Commit())
	wantPaths(t, unmatched, "via/key", "none")
	if store.Has(digest.Of([]byte("secret\n"))) {
		t.Error("bytes from outside were stored")
	}

	fetched := newDir(t, "echo old >link")
	root, err := os.OpenRoot(fetched)
	check(t, err)
	defer root.Close()
	entry := func(path string, kind heddlev1.FileKind) manifest.Entry {
		return manifest.Entry{Path: path, After: manifest.File{Kind: kind}}
	}
	for _, a := range files {
		content, err := store.Open(a.File.Digest)
		check(t, err)
		check(t, project.WriteArtifact(root, entry(a.Path, a.File.Kind), content))
		check(t, content.Close())
	}
	wantError(t, project.WriteArtifact(root, entry("out/tool", tree.Regular), iotest.ErrReader(os.ErrClosed)), "out/tool")
	wantError(t, project.WriteArtifact(root, entry("../x", tree.Regular), strings.NewReader("")), "plain relative path")
	wantTree(t, fetched, contents{"link": "l" + outside + "/key", "out/tool": "xrun\n"})
	check(t, project.WriteArtifact(root, entry("via", tree.Symlink), strings.NewReader(outside)))
	wantError(t, project.WriteArtifact(root, entry("via/key", tree.Regular), strings.NewReader("")), "via/key")
	wantTree(t, outside, contents{"key": "fsecret\n"})
}

func TestTooManyArtifactsAreRefused(t *testing.T) {
	dir := newDir(t, "seq 1001 | xargs touch")
	_, _, err := CollectArtifacts(dir, scope.Scope{"*"}, submit(t, newDir(t, "")).store.NewBatch())
	wantError(t, err, "1000 files", "archive")
}

func TestRemoveArtifacts(t *testing.T) {
	outside := newDir(t, "touch a.out")
	dir := newDir(t, "mkdir -p out/d src; touch out/d/f src/a.out src/keep src/mine.out; chmod 555 out/d; ln -s '"+outside+"' via")
	head := submit(t, newDir(t, "mkdir src; touch src/mine.out")).head
	check(t, RemoveArtifacts(dir, scope.Scope{"out", "**/*.out", "missing"}, head))
	wantOutput(t, dir, "find . | sort | xargs", ". ./src ./src/keep ./src/mine.out ./via")
	wantTree(t, outside, contents{"a.out": "f"})
}
