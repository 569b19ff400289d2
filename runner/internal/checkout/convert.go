package checkout

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/runner/internal/checkout/internal/gitformat"
)

// A checkout has the bytes of the user's working tree, and a commit has what git
// makes of them. Line ends, ident and encodings are git's own work, so it does them
// here too. A filter such as LFS is a program that the runner may lack and must not
// run. In its place, a filter of ours swaps a file's bytes for what the commit has.

// swapScript is that filter, which needs no program but git. $1 is the section of its table to look in.
const swapScript = `id=$(git hash-object -w --no-filters --stdin) || exit
other=$(git config --file "$0.table" "$1.x$id")
exec git cat-file blob "${other:-$id}"
`

const swapConfig = `[filter "heddle"]
	clean = sh \"$(git rev-parse --git-common-dir)/swap\" clean
	smudge = sh \"$(git rev-parse --git-common-dir)/swap\" smudge
	required = true
`

// swap is a file that counts as unchanged, though its bytes are not those of the commit.
type swap struct {
	path           string
	raw, committed gitformat.ID
}

// addSwaps adds the filter for swaps to the files of a repository.
func addSwaps(files map[string]string, hash gitformat.Hash, swaps []swap) {
	if len(swaps) == 0 {
		return
	}
	var attributes, table strings.Builder
	for _, s := range swaps {
		fmt.Fprintf(&attributes, "%s filter=heddle -text !eol !ident !working-tree-encoding\n",
			tree.QuoteC("/"+scope.Escape(s.path)))
		fmt.Fprintf(&table, "[clean]\nx%s = %s\n[smudge]\nx%[2]s = %[1]s\n", hash.Hex(s.raw), hash.Hex(s.committed))
	}
	files["config"] += swapConfig
	files["info/attributes"] += attributes.String()
	files["swap"] = swapScript
	files["swap.table"] = table.String()
}

// addConversions gives the files of the repository in gitDir the user's line ends and
// attributes, in place of those of the runner's account, and without their filters.
func (h *history) addConversions(files map[string]string, gitDir string) {
	autoCRLF, eol := "false", "lf"
	if setting := h.repo.GetAutoCrlf(); setting == "true" || setting == "input" {
		autoCRLF = setting
	}
	if h.repo.GetEol() == "crlf" {
		eol = "crlf"
	}
	global := os.DevNull
	if rules := h.repo.GetGlobalAttributes(); len(rules) > 0 {
		files["info/global-attributes"] = string(rules)
		global = gitDir + "/info/global-attributes"
	}
	files["config"] += fmt.Sprintf("[core]\n\tautocrlf = %s\n\teol = %s\n\tsafecrlf = false\n\tattributesFile = %s\n",
		autoCRLF, eol, tree.QuoteSetting(global))
	files["info/attributes"] = string(h.repo.GetLocalAttributes()) + "\n* !filter\n"
}

// lfsPointer returns the object that Git LFS commits for a file.
func lfsPointer(hash gitformat.Hash, f manifest.File) gitformat.ID {
	return hash.ID(gitformat.BlobKind,
		fmt.Appendf(nil, "version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", f.Digest, f.Size))
}

// normalForms remembers what git makes of files, so that each is converted once.
type normalForms struct {
	// Rules sums up the attribute files under which it did.
	Rules digest.Digest
	// ByPath has the raw object and then the normal one.
	ByPath map[string][2]gitformat.ID
}

// normalize gives each of files that differs from the user's commit the object that
// `git add` would make. It returns what to remember.
func (r repository) normalize(ctx context.Context, known normalForms, files []gitformat.File) (normalForms, error) {
	rules := slices.Concat(r.repo.GetLocalAttributes(), r.repo.GetGlobalAttributes())
	for _, f := range files {
		if path.Base(f.Path) == ".gitattributes" {
			rules = fmt.Append(rules, f.Path, f.ID)
		}
	}
	if len(rules) == 0 && r.repo.GetAutoCrlf() == "" {
		return normalForms{}, nil
	}
	forms := normalForms{Rules: digest.Of(rules), ByPath: map[string][2]gitformat.ID{}}
	unknown := map[string]bool{}
	for _, f := range files {
		if f.Mode == gitformat.Symlink || f.ID == r.files[f.Path].ID {
			continue
		}
		if pair := known.ByPath[f.Path]; known.Rules == forms.Rules && pair[0] == f.ID {
			forms.ByPath[f.Path] = pair
			continue
		}
		forms.ByPath[f.Path] = [2]gitformat.ID{f.ID, f.ID}
		if file := r.head[f.Path].File; lfsPointer(r.hash, file) != r.files[f.Path].ID && r.mayConvert(f.Path, file) {
			unknown[f.Path] = true
		}
	}
	converted, err := r.convert(ctx, slices.Sorted(maps.Keys(unknown)))
	for i, f := range files {
		if id, ok := converted[f.Path]; ok {
			forms.ByPath[f.Path] = [2]gitformat.ID{f.ID, id}
		}
		if pair, ok := forms.ByPath[f.Path]; ok {
			files[i].ID = pair[1]
		}
	}
	return forms, err
}

// mayConvert spares git a small file of plain ASCII with nothing in it to convert.
func (r repository) mayConvert(path string, f manifest.File) bool {
	const worthReading = 1 << 20
	if f.Size > worthReading {
		return true
	}
	content, err := os.ReadFile(r.root + "/" + path)
	special := func(b byte) bool { return b == '\r' || b == 0 || b > 0x7f }
	return err != nil || slices.ContainsFunc(content, special) || bytes.Contains(content, []byte("$Id"))
}

// convert has git add paths to an index in which they are as committed, since what
// it does to line ends depends on that.
func (r repository) convert(ctx context.Context, paths []string) (map[string]gitformat.ID, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	texts := map[string]string{"config": r.hash.Config()}
	r.addConversions(texts, filepath.Join(filepath.Dir(r.root), judgeDir))
	git, err := r.gitApart(ctx, texts)
	if err != nil {
		return nil, err
	}
	git = git.Setenv("GIT_OBJECT_DIRECTORY="+r.ownObjects, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+tree.QuoteC(r.objects))
	var committed []string
	for _, path := range paths {
		if f, ok := r.files[path]; ok && f.IsRegular() {
			committed = append(committed, fmt.Sprintf("%o %s\t%s", f.Mode, r.hash.Hex(f.ID), path))
		}
	}
	if _, err := git.Feed(ctx, tree.JoinNUL(committed), "update-index", "-z", "--index-info"); err != nil {
		return nil, err
	}
	_, err = git.Feed(ctx, tree.JoinNUL(paths), "update-index", "--add", "-z", "--stdin")
	if _, refused := errors.AsType[*exec.ExitError](err); refused {
		return nil, nil // As for a file that is not in its declared encoding. The raw bytes do.
	} else if err != nil {
		return nil, err
	}
	list, err := git.Run(ctx, "ls-files", "-z", "--stage")
	if err != nil {
		return nil, err
	}
	converted := make(map[string]gitformat.ID, len(paths))
	for _, line := range tree.SplitNUL(list) {
		about, path, _ := strings.Cut(line, "\t") // MODE OBJECT STAGE
		if converted[path], err = r.hash.Parse(strings.Fields(about)[1]); err != nil {
			return nil, err
		}
	}
	return converted, nil
}
