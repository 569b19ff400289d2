package checkout

import (
	"cmp"
	"compress/zlib"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// This file reads the commits that a task has made. Its .git is hostile, so no git runs there.
// Only its own commits are loose objects: all that it was given lies in packs.

const (
	maxOwnCommits = 20
	// maxMerged bounds the search for a branch's commit below HEAD.
	maxMerged = 1000
	maxPlaces = 5
	// maxCommitBytes is the most that is read of one. A longer one is passed over.
	maxCommitBytes = 64 << 10
	// foundMessage is that of the commit which holds what the user has not committed.
	foundMessage = "The workspace as this task found it"
)

var objectName = lazy.Regexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// ownGit is a checkout's .git.
type ownGit struct{ root *os.Root }

const ownGitDir = treeDir + "/.git/"

func (g ownGit) read(path string) string {
	return strings.TrimSpace(readHostile(g.root, ownGitDir+path, false))
}

func (g ownGit) head() string {
	id := g.read("HEAD")
	if ref, isBranch := strings.CutPrefix(id, "ref: "); isBranch {
		return g.read(ref)
	}
	return id
}

// commit reads one that was made in the checkout.
func (g ownGit) commit(id string) (parents []string, message string, found bool) {
	if !objectName().MatchString(id) {
		return nil, "", false
	}
	header, message, _ := strings.Cut(readHostile(g.root, ownGitDir+"objects/"+id[:2]+"/"+id[2:], true), "\n\n")
	for line := range strings.Lines(header) {
		if parent, isParent := strings.CutPrefix(line, "parent "); isParent {
			parents = append(parents, strings.TrimSpace(parent))
		}
	}
	return parents, strings.TrimSpace(message), strings.HasPrefix(header, "commit ")
}

// CommitMessages returns those of the last commits that were made in the checkout, oldest first.
func (c *Checkout) CommitMessages() (messages []string) {
	root, err := os.OpenRoot(c.dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	git := ownGit{root}
	id := git.head()
	for range maxOwnCommits {
		parents, message, found := git.commit(id)
		if !found {
			break
		}
		if message != "" && message != foundMessage {
			messages = append(messages, message)
		}
		id = cmp.Or(parents...)
	}
	slices.Reverse(messages)
	return messages
}

// LeftInGit names where the task has put work that is not in its working tree: the stash, of
// which it was given none, and branches whose commits it has not merged.
func (c *Checkout) LeftInGit() (places []string) {
	root, err := os.OpenRoot(c.dir)
	if err != nil {
		return nil
	}
	defer root.Close()
	git := ownGit{root}
	if git.read("refs/stash") != "" {
		places = append(places, "git's stash")
	}
	merged := []string{git.head()}
	for n := 0; n < min(len(merged), maxMerged); n++ {
		parents, _, _ := git.commit(merged[n])
		merged = append(merged, parents...)
	}
	const branches = ownGitDir + "refs/heads"
	// Only a real folder is opened, since a named pipe would block.
	if info, err := root.Lstat(branches); err != nil || !info.IsDir() {
		return places
	}
	_ = fs.WalkDir(root.FS(), branches, func(file string, _ fs.DirEntry, _ error) error {
		if len(places) == maxPlaces {
			return fs.SkipAll
		}
		tip := git.read(strings.TrimPrefix(file, ownGitDir))
		if _, message, found := git.commit(tip); found && message != foundMessage && !slices.Contains(merged, tip) {
			places = append(places, "the branch "+manifest.Quote(strings.TrimPrefix(file, branches+"/")))
		}
		return nil
	})
	return places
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
