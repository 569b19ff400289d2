package checkout

import (
	"compress/zlib"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file reads the commits that a task has made. Its .git is hostile, so no git runs there.
// Only its own commits are loose objects: all that it was given lies in packs.

const (
	maxOwnCommits = 20
	// maxCommitBytes is the most that is read of one. A longer one is passed over.
	maxCommitBytes = 64 << 10
	// foundMessage is that of the commit which holds what the user has not committed.
	foundMessage = "The workspace as this task found it"
)

var objectName = lazy.Regexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// CommitMessages returns those of the last commits that were made in the checkout, oldest first.
func (c *Checkout) CommitMessages() (messages []string) {
	own, err := os.OpenRoot(c.dir)
	if err != nil {
		return nil
	}
	defer own.Close()
	read := func(path string, compressed bool) string { return readHostile(own, treeDir+"/.git/"+path, compressed) }
	id := strings.TrimSpace(read("HEAD", false))
	if ref, isBranch := strings.CutPrefix(id, "ref: "); isBranch {
		id = strings.TrimSpace(read(ref, false))
	}
	for count := 0; count < maxOwnCommits && objectName().MatchString(id); count++ {
		object := read("objects/"+id[:2]+"/"+id[2:], true)
		header, message, _ := strings.Cut(object, "\n\n")
		if !strings.HasPrefix(header, "commit ") {
			break
		}
		if message = strings.TrimSpace(message); message != "" && message != foundMessage {
			messages = append(messages, message)
		}
		_, parents, _ := strings.Cut(header, "\nparent ")
		id, _, _ = strings.Cut(parents, "\n")
	}
	slices.Reverse(messages)
	return messages
}

// HasStash reports whether the task has left edits in git's stash. It was given none.
func (c *Checkout) HasStash() bool {
	own, err := os.OpenRoot(c.dir)
	if err != nil {
		return false
	}
	defer own.Close()
	return readHostile(own, treeDir+"/.git/refs/stash", false) != ""
}

// readHostile returns "" for all but a small regular file below root.
func readHostile(root *os.Root, path string, compressed bool) string {
	file, err := tree.FileContent(root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0))
	if err != nil {
		return ""
	}
	defer file.Close()
	content := io.LimitReader(file, maxCommitBytes+1)
	if compressed {
		if content, err = zlib.NewReader(content); err != nil {
			return ""
		}
	}
	data, err := io.ReadAll(io.LimitReader(content, maxCommitBytes+1))
	if err != nil || len(data) > maxCommitBytes {
		return ""
	}
	return string(data)
}
