package tree

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/dev/treetest"
	"github.com/heddle-run/heddle/internal/files/blob"
)

func regular(blobs blob.Memory, content string) manifest.File {
	ref := blobs.Add([]byte(content))
	return manifest.File{Kind: Regular, Digest: ref.Digest, Size: ref.Size}
}

// Small files stand in for large ones, so that every way for two to begin and end is met.
func TestGitAppliesThePatchOfALargeFile(t *testing.T) {
	random, blobs, dir := rand.New(rand.NewPCG(1, 2)), blob.Memory{}, t.TempDir()
	text := func(letters string) string {
		made := make([]byte, random.IntN(1+random.IntN(30)))
		for i := range made {
			made[i] = letters[random.IntN(len(letters))]
		}
		return string(made)
	}
	moved := regular(blobs, "moved")
	program := regular(blobs, "program")
	program.Kind = Executable
	link := regular(blobs, "target")
	link.Kind = Symlink
	changes := manifest.Changeset{
		{Path: "from", Before: moved}, {Path: "to é", After: moved},
		{Path: "mode", Before: regular(blobs, "program"), After: program},
		{Path: "link", Before: regular(blobs, "file"), After: link},
		{Path: "new binary", After: regular(blobs, "\x00"+strconv.Quote(text("xyz")))},
		{Path: "old binary", Before: regular(blobs, "\x00")},
	}
	for i := range 400 {
		letters := []string{"ab\n", "a\n\n", "a\n", "abcdefghi\x00\n"}[i%4]
		start, end := text(letters), text(letters)
		e := manifest.Entry{Path: strconv.Itoa(i)}
		e.Before, e.After = regular(blobs, start+text(letters)+end), regular(blobs, start+text(letters)+end)
		if e.Before != e.After {
			changes = append(changes, e)
		}
	}
	for _, e := range changes {
		if e.Before.Exists() {
			treetest.Check(t, CreateFile(filepath.Join(dir, e.Path), e.Before, blobs, nil))
		}
	}
	var patch bytes.Buffer
	treetest.Check(t, diffLarge(t.Context(), &patch, changes, blobs, DiffOptions{}))
	apply := exec.Command("git", "apply", "--whitespace=nowarn")
	apply.Dir = dir
	apply.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}
	apply.Stdin = &patch
	if out, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("git apply: %v: %s", err, out)
	}
	for _, e := range changes {
		var got manifest.File
		if st, _ := Lstat(filepath.Join(dir, e.Path)); st.Exists() {
			got, _ = HashFile(filepath.Join(dir, e.Path), st.Kind())
		}
		if got != e.After {
			t.Errorf("%s is %v, want %v", e.Path, got, e.After)
		}
	}
}

func TestALargeFileIsComparedInLittleMemory(t *testing.T) {
	t.Setenv("PATH", os.DevNull) // git must not get it.
	blobs, lines := blob.Memory{}, strings.Repeat("a line\n", maxComparedBytes/10)
	edited := manifest.Entry{Path: "a", Before: regular(blobs, lines+"old\n"+lines), After: regular(blobs, lines+"new\n"+lines)}
	oneLine := manifest.Entry{Path: "b", After: regular(blobs, strings.Repeat("x", maxComparedBytes+1))}

	var before, after runtime.MemStats
	var patch, brief strings.Builder
	runtime.ReadMemStats(&before)
	treetest.Check(t, Diff(t.Context(), &patch, manifest.Changeset{edited}, blobs, DiffOptions{}))
	treetest.Check(t, Diff(t.Context(), io.Discard, manifest.Changeset{oneLine}, blobs, DiffOptions{}))
	treetest.Check(t, Diff(t.Context(), &brief, manifest.Changeset{oneLine}, blobs, DiffOptions{Brief: true, Color: true}))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > maxComparedBytes/4 {
		t.Errorf("it allocated %d bytes", used)
	}
	const context = " a line\n a line\n a line\n"
	if want := "@@ -1677719,7 +1677719,7 @@\n" + context + "-old\n+new\n" + context; !strings.HasSuffix(patch.String(), want) {
		t.Errorf("the patch is\n%.500s", patch.String())
	}
	if !strings.Contains(brief.String(), "Too large to show here: 0 B before, 16 MiB after") {
		t.Errorf("the brief one is\n%.500s", brief.String())
	}
}
