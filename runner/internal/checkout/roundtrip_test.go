package checkout

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/project"
	"github.com/heddle-run/heddle/internal/files/tree"
)

func oddNames() []string {
	names := []string{"a", "a", "a", "b", "b", "a.b", "-rf", "new\nline", ":(top)x", "*", "sp ace ", `back\slash`, `"q"`, "tab\t", "[id]", "git~1", "日本"}
	if runtime.GOOS == "linux" { // macOS refuses names that are not UTF-8.
		names = append(names, "\xff\xfe")
	}
	return names
}

// drawTree changes some paths of tree. A new path displaces what is in its way.
func drawTree(t *rapid.T, files contents) contents {
	files = maps.Clone(files)
	content := rapid.SampledFrom([]string{
		"f", "fone\n", "ftwo\n", "xone\n", "fcrlf\r\nno end", "f\x00\x01\xff", "x\x00binary", "la", "l../../outside", "l/",
		"f" + strings.Repeat("a line that makes a rename worth finding\n", 20),
	})
	for range rapid.IntRange(0, 12).Draw(t, "edits") {
		path := strings.Join(rapid.SliceOfN(rapid.SampledFrom(oddNames()), 1, 3).Draw(t, "path"), "/")
		value := content.Draw(t, "content")
		if len(files) > 0 {
			old := rapid.SampledFrom(slices.Sorted(maps.Keys(files))).Draw(t, "old")
			switch rapid.SampledFrom([]string{"add", "add", "add", "edit", "delete", "rename", "to folder", "to file"}).Draw(t, "edit") {
			case "edit":
				path = old
			case "delete":
				delete(files, old)
				continue
			case "rename":
				value = files[old]
				delete(files, old)
			case "to folder":
				path = old + "/" + path
			case "to file":
				path, _, _ = strings.Cut(old, "/")
			}
		}
		maps.DeleteFunc(files, func(other, _ string) bool {
			return strings.HasPrefix(other, path+"/") || strings.HasPrefix(path, other+"/")
		})
		files[path] = value
	}
	return files
}

func TestEveryChangeSurvivesTheRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		committed := drawTree(t, contents{})
		submitted := drawTree(t, committed)
		dir := newDir(t, "git init -q; git config core.protectNTFS false")
		writeTree(t, dir, committed)
		sh(t, dir, "save")
		writeTree(t, dir, submitted)
		r := submit(t, dir)

		var landed []manifest.Changeset
		files := submitted
		for range 2 {
			r.move()
			wantTree(t, r.slot.Dir(), files)
			wantSoundRepository(r)
			files = drawTree(t, files)
			writeTree(t, r.slot.Dir(), files)
			changes, err := manifest.UnmarshalChangeset(r.collect(everything).Inside.Marshal())
			check(t, err)
			check(t, r.head.Check(changes, everything.Writes))
			r.land(changes)
			landed = append(landed, changes)
		}
		net := manifest.Squash(landed)

		_, err := r.branch("result", landed...)
		check(t, err)
		clone := newDir(t, "git init -q; git config core.protectNTFS false; git pull -q '"+dir+"' result")
		wantTree(t, clone, files)
		wantTree(t, dir, submitted)

		// git apply takes no patch at all for a path below a link that loops.
		belowLoop := func(e manifest.Entry) bool {
			_, err := os.Lstat(dir + "/" + e.Path)
			return errors.Is(err, syscall.ELOOP)
		}
		if len(net) > 0 && !slices.ContainsFunc(net, belowLoop) {
			patched, patch := newDir(t, ""), new(bytes.Buffer)
			check(t, project.Export(patched, r.base, nil, r.store))
			check(t, tree.Diff(background, patch, net, r.store, tree.DiffOptions{}))
			check(t, os.WriteFile(clone+"/.git/patch", patch.Bytes(), 0o600))
			sh(t, patched, "git -c core.protectNTFS=false apply --whitespace=nowarn '"+clone+"/.git/patch'")
			wantTree(t, patched, files)
		}

		changed, err := r.apply(net)
		check(t, err)
		wantPaths(t, changed, net.Paths()...)
		wantTree(t, dir, files)
	})
}
