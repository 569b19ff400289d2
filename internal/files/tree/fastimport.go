package tree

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
)

const (
	IdentityName   = "Heddle"
	IdentityEmail  = "heddle@localhost"
	FixedSignature = IdentityName + " <" + IdentityEmail + "> 946684800 +0000"
)

// GitModes has the mode that git gives each kind of file.
var GitModes = [...]uint32{Regular: 0o100644, Executable: 0o100755, Symlink: 0o120000}

// importTree returns the tree that holds the After of each of changes. Content
// goes in byte for byte, whatever the tree's attributes say.
func importTree(ctx context.Context, g Git, changes manifest.Changeset, blobs blob.Source) (string, error) {
	script, pipe := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := writeImport(pipe, changes, blobs)
		_ = pipe.Close()
		written <- err
	}()
	var out strings.Builder
	// The objects are short-lived, so they are worth neither compression nor deltas.
	err := g.Config("core.compression=0", "fastimport.unpackLimit=0").
		Stream(ctx, script, &out, "fast-import", "--quiet", "--force", "--done", "--depth=0")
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
	fmt.Fprintf(w, "commit %s\ncommitter %s\ndata 0\n", MainBranch, FixedSignature)
	_, writes := SplitDeletions(changes)
	for _, e := range writes {
		fmt.Fprintf(w, "M %o inline %s\ndata %d\n", GitModes[e.After.Kind], QuoteC(e.Path), e.After.Size)
		if err := CopyBlob(w, e.After, blobs); err != nil {
			return fmt.Errorf("read %s: %w", manifest.Quote(e.Path), err)
		}
		fmt.Fprintln(w)
	}
	fmt.Fprint(w, "ls \"\"\n\ndone\n")
	return w.Flush()
}

// GitRefuses reports whether git keeps the After of e out of every index.
func GitRefuses(e manifest.Entry) bool {
	return e.After.Kind == Symlink && strings.EqualFold(path.Base(e.Path), ".gitmodules")
}
