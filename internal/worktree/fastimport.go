package worktree

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/heddle-run/heddle/internal/blob"
	"github.com/heddle-run/heddle/internal/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const identityName, identityEmail = "Heddle", "heddle@localhost"

var gitModes = map[heddlev1.FileKind]string{regular: "100644", executable: "100755", symlink: "120000"}

// imported names a commit without parents, and its tree.
type imported struct{ Commit, Tree string }

// importTree commits baseTree, or nothing, with the After of each of changes on
// top. Content goes in byte for byte, whatever the tree's attributes say.
func importTree(ctx context.Context, g git, baseTree string, changes manifest.Changeset, blobs blob.Source) (imported, error) {
	script, pipe := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := writeImport(pipe, baseTree, changes, blobs)
		_ = pipe.Close()
		written <- err
	}()
	var out strings.Builder
	// The objects are short-lived, so they are worth neither compression nor deltas.
	err := g.config("core.compression=0", "fastimport.unpackLimit=0").
		stream(ctx, script, &out, "fast-import", "--quiet", "--force", "--done", "--depth=0")
	_ = script.Close()
	if cause := <-written; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return imported{}, cause
	}
	if err != nil {
		return imported{}, err
	}
	answer := strings.Fields(out.String()) // MODE tree TREE, then COMMIT.
	if len(answer) < 4 {
		return imported{}, fmt.Errorf("git fast-import answered %q", out.String())
	}
	return imported{Commit: answer[len(answer)-1], Tree: answer[2]}, nil
}

func writeImport(pipe io.Writer, baseTree string, changes manifest.Changeset, blobs blob.Source) error {
	const message = "The workspace as this task found it\n"
	w := bufio.NewWriterSize(pipe, 64<<10)
	// A fixed date gives the same head the same commit on every runner.
	fmt.Fprintf(w, "commit %s\nmark :1\ncommitter %s <%s> 946684800 +0000\ndata %d\n%s", mainBranch, identityName, identityEmail, len(message), message)
	if baseTree != "" {
		fmt.Fprintf(w, "M 040000 %s \"\"\n", baseTree)
	}
	deletions, writes := splitDeletions(changes)
	for _, e := range deletions {
		fmt.Fprintf(w, "D %s\n", quoteC(e.Path))
	}
	for _, e := range writes {
		fmt.Fprintf(w, "M %s inline %s\ndata %d\n", gitModes[e.After.Kind], quoteC(e.Path), e.After.Size)
		if err := copyBlob(w, e.After, blobs); err != nil {
			return fmt.Errorf("read %s: %w", manifest.Quote(e.Path), err)
		}
		fmt.Fprintln(w)
	}
	fmt.Fprint(w, "ls \"\"\n\nget-mark :1\ndone\n")
	return w.Flush()
}

// quoteC quotes a path as git does.
func quoteC(path string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(path) {
		if b < ' ' || b > '~' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}

// gitRefuses reports whether git keeps the After of e out of every index.
func gitRefuses(e manifest.Entry) bool {
	return e.After.Kind == symlink && strings.EqualFold(path.Base(e.Path), ".gitmodules")
}
