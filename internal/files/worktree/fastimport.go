package worktree

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/worktree/internal/gitformat"
)

const (
	identityName, identityEmail = "Heddle", "heddle@localhost"
	fixedSignature              = identityName + " <" + identityEmail + "> 946684800 +0000"
)

var gitModes = [...]uint32{regular: gitformat.Regular, executable: gitformat.Executable, symlink: gitformat.Symlink}

// importTree returns the tree that holds the After of each of changes. Content
// goes in byte for byte, whatever the tree's attributes say.
func importTree(ctx context.Context, g git, changes manifest.Changeset, blobs blob.Source) (string, error) {
	script, pipe := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := writeImport(pipe, changes, blobs)
		_ = pipe.Close()
		written <- err
	}()
	var out strings.Builder
	// The objects are short-lived, so they are worth neither compression nor deltas.
	err := g.config("core.compression=0", "fastimport.unpackLimit=0").
		stream(ctx, script, &out, "fast-import", "--quiet", "--force", "--done", "--depth=0")
	_ = script.Close()
	if cause := <-written; cause != nil && !errors.Is(cause, io.ErrClosedPipe) {
		return "", cause
	}
	if err != nil {
		return "", err
	}
	answer := strings.Fields(out.String()) // MODE tree TREE
	if len(answer) < 3 {
		return "", fmt.Errorf("git fast-import answered %q", out.String())
	}
	return answer[2], nil
}

func writeImport(pipe io.Writer, changes manifest.Changeset, blobs blob.Source) error {
	w := bufio.NewWriterSize(pipe, 64<<10)
	fmt.Fprintf(w, "commit %s\ncommitter %s\ndata 0\n", mainBranch, fixedSignature)
	_, writes := splitDeletions(changes)
	for _, e := range writes {
		fmt.Fprintf(w, "M %o inline %s\ndata %d\n", gitModes[e.After.Kind], quoteC(e.Path), e.After.Size)
		if err := copyBlob(w, e.After, blobs); err != nil {
			return fmt.Errorf("read %s: %w", manifest.Quote(e.Path), err)
		}
		fmt.Fprintln(w)
	}
	fmt.Fprint(w, "ls \"\"\n\ndone\n")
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
