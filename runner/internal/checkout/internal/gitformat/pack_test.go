package gitformat

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
)

func git(t *testing.T, dir string, input []byte, args ...string) []byte {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stdin, cmd.Env = dir, bytes.NewReader(input), []string{"HOME=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %v: %v: %s", args, err, out)
	}
	return out
}

func TestGitDerivesTheSameIndexFromAPack(t *testing.T) {
	dir := t.TempDir()
	pack, err := SHA1.CreatePack(dir + "/ours")
	if err != nil {
		t.Fatal(err)
	}
	defer pack.Close()
	// An object's header grows at 16, 2048 and 262144 bytes, and zlib starts a block at 65535.
	for _, size := range []int{0, 1, 15, 16, 2047, 2048, 65535, 65536, 262143, 262144} {
		zeros := func(w io.Writer) error {
			_, err := w.Write(make([]byte, size))
			return err
		}
		if _, err := pack.Add(BlobKind, int64(size), zeros); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := pack.Finish(); err != nil {
		t.Fatal(err)
	}
	git(t, dir, nil, "init", "-q")
	git(t, dir, nil, "index-pack", "--strict", "-o", "theirs.idx", "ours.pack")
	git(t, dir, nil, "diff", "--no-index", "--exit-code", "ours.idx", "theirs.idx")
}

func TestAPackIndexReachesPastTwoGigabytes(t *testing.T) {
	dir := t.TempDir()
	git(t, dir, nil, "init", "-q")
	index := SHA1.packIndex([]packedObject{{ID{0xff}, 5 << 30, 1}, {ID{0}, 12, 2}, {ID{7}, 2 << 30, 3}}, make([]byte, SHA1.size()))
	want := fmt.Sprintf("12 %s (00000002)\n2147483648 %s (00000003)\n5368709120 %s (00000001)\n",
		SHA1.Hex(ID{0}), SHA1.Hex(ID{7}), SHA1.Hex(ID{0xff}))
	if got := git(t, dir, index, "show-index"); string(got) != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestGitReadsNamesOfEveryLengthFromAnIndex(t *testing.T) {
	dir := t.TempDir()
	git(t, dir, nil, "init", "-q")
	var files []File
	var want []byte
	// Each padding, and both sides of the longest length that an entry can state.
	for _, length := range []int{1, 2, 3, 4, 5, 6, 7, 8, 4094, 4095, 4096} {
		path := bytes.Repeat([]byte("n"), length)
		files = append(files, File{Path: string(path), Mode: Regular, ID: SHA1.ID(BlobKind, nil)})
		want = append(append(want, path...), '\n')
	}
	if err := os.WriteFile(dir+"/.git/index", SHA1.Index(files, SHA1.Trees(files)), 0o644); err != nil {
		t.Fatal(err)
	}
	if got := git(t, dir, nil, "ls-files"); !bytes.Equal(got, want) {
		t.Errorf("got\n%s", got)
	}
}
