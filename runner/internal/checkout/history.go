package checkout

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/base/digest"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/checkout/internal/gitformat"
)

// The user's history lies in the blob store, once for all checkouts. Each distinct
// history has a folder of links to its packs there, and a checkout borrows from that
// folder alone, so it sees no other repository's objects.

// history is the user's repository as checkouts borrow it.
type history struct {
	repo *heddlev1.Repository
	hash gitformat.Hash
	// objects is the folder to borrow from, and packs what it held when it was checked.
	objects string
	packs   []tree.Found

	// commit is the user's, or empty if there was none. root is its tree, and date its time.
	commit, date string
	root         gitformat.ID
	// files are the commit's, with each submodule at the commit that it stood at.
	files map[string]gitformat.File
	names objectNames
}

// objectNames has git's name for each content that a checkout has asked about, so that the next need not read it.
type objectNames struct {
	mu    sync.Mutex
	known map[digest.Digest]gitformat.ID
}

func (n *objectNames) of(hash gitformat.Hash, f manifest.File, blobs blob.Source) (gitformat.ID, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if id, ok := n.known[f.Digest]; ok {
		return id, nil
	}
	sum := hash.Begin(gitformat.BlobKind, f.Size)
	if err := tree.CopyBlob(sum, f, blobs); err != nil {
		return gitformat.ID{}, err
	}
	if n.known == nil {
		n.known = map[digest.Digest]gitformat.ID{}
	}
	n.known[f.Digest] = gitformat.Sum(sum)
	return n.known[f.Digest], nil
}

func loadHistory(ctx context.Context, snap *heddlev1.Snapshot, store *blob.Store) (*history, error) {
	data, err := tree.ReadText(store, snap.GetHistory().GetRepositorySha256(), manifest.MaxTreeBytes)
	if err != nil {
		return nil, err
	}
	h := &history{repo: new(heddlev1.Repository), commit: snap.GetBaseCommit(), files: map[string]gitformat.File{}}
	if err := proto.Unmarshal([]byte(data), h.repo); err != nil {
		return nil, err
	}
	if h.repo.GetSha256() {
		h.hash = gitformat.SHA256
	}
	packs, err := manifest.ParseDigests(snap.GetHistory().GetPacksSha256()...)
	if err != nil {
		return nil, err
	}
	gitDir, remove, err := tree.TempGitDir(h.repo.GetSha256())
	if err != nil {
		return nil, err
	}
	defer remove()
	git := tree.SealedGit(gitDir)
	if err := h.unpack(ctx, git, store, packs); err != nil || h.commit == "" {
		return h, err
	}
	if err := h.readCommit(ctx, git.Setenv("GIT_OBJECT_DIRECTORY="+h.objects)); err != nil {
		return nil, err
	}
	pins, err := tree.ReadPins(store, snap)
	if err != nil {
		return nil, err
	}
	return h, h.pin(pins)
}

// unpack fills h.objects. Other runs, and other runners, may be at the same work,
// so each file appears whole and none is ever missing.
func (h *history) unpack(ctx context.Context, git tree.Git, store *blob.Store, packs []digest.Digest) (err error) {
	h.objects = store.DerivedDir("history-" + digest.Of(fmt.Append(nil, packs)).String()[:32])
	indexed, own := store.DerivedDir("git-packs"), h.objects+"/pack"
	for _, dir := range []string{indexed, own} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	var names []string
	for _, d := range packs {
		name := "pack-" + d.String()
		if err := store.Link(d, filepath.Join(indexed, name+".pack")); err != nil {
			return err
		}
		if err := h.index(ctx, git, filepath.Join(indexed, name)); err != nil {
			return err
		}
		for _, file := range []string{name + ".pack", name + ".idx"} {
			if err := linkOver(filepath.Join(indexed, file), filepath.Join(own, file)); err != nil {
				return err
			}
			names = append(names, file)
		}
	}
	found, err := tree.ReadFolder(own, "")
	for _, f := range found {
		if slices.Contains(names, f.Path) {
			h.packs = append(h.packs, f)
		} else if err := os.RemoveAll(filepath.Join(own, f.Path)); err != nil {
			return err
		}
	}
	return err
}

// index makes the index of name.pack, unless an earlier run has.
func (h *history) index(ctx context.Context, git tree.Git, name string) error {
	if data, err := os.ReadFile(name + ".idx"); err == nil && h.hash.Whole(data) {
		return nil
	}
	temp := name + "-" + rand.Text() + ".idx"
	defer os.Remove(temp)
	if _, err := git.Config("pack.writeReverseIndex=false").Run(ctx, "index-pack", "-o", temp, name+".pack"); err != nil {
		return err
	}
	return os.Rename(temp, name+".idx")
}

// linkOver makes to another name of from, in one step.
func linkOver(from, to string) error {
	temp := from + "-" + rand.Text()
	defer os.Remove(temp)
	if os.Link(from, temp) != nil { // Not every file system has hard links.
		if err := os.Symlink(from, temp); err != nil {
			return err
		}
	}
	return os.Rename(temp, to)
}

// intact notices a pack that was removed, replaced or made writable. It cannot go
// by times, since git touches a pack whenever a task adds an object that is in it.
func (h *history) intact() bool {
	now, err := tree.ReadFolder(h.objects+"/pack", "")
	return err == nil && slices.EqualFunc(now, h.packs, func(a, b tree.Found) bool {
		return a.Path == b.Path && a.Stamp.Size == b.Stamp.Size && a.Stamp.Mode == b.Stamp.Mode
	})
}

func (h *history) readCommit(ctx context.Context, git tree.Git) error {
	if _, err := h.hash.Parse(h.commit); err != nil {
		return err
	}
	commit, err := git.Run(ctx, "cat-file", "commit", h.commit)
	if err != nil {
		return err
	}
	h.date = commitTime(commit)
	list, err := git.Run(ctx, "ls-tree", "-r", "-z", h.commit)
	if err != nil {
		return err
	}
	lines := tree.SplitNUL(list)
	files := make([]gitformat.File, len(lines))
	h.files = make(map[string]gitformat.File, len(lines))
	for i, line := range lines {
		about, path, _ := strings.Cut(line, "\t") // MODE KIND OBJECT
		mode, _ := strconv.ParseUint(about[:strings.IndexByte(about, ' ')], 8, 32)
		id, err := h.hash.Parse(about[strings.LastIndexByte(about, ' ')+1:])
		if err != nil {
			return err
		}
		files[i] = gitformat.File{Path: path, Mode: uint32(mode), ID: id}
		h.files[path] = files[i]
	}
	// Not the commit's own tree, which may have an odd mode or an empty folder that no index can.
	h.root = h.hash.Trees(files)[0].ID
	return nil
}

// commitTime returns the committer's, in seconds.
func commitTime(commit string) string {
	_, line, _ := strings.Cut(commit, "\ncommitter ")
	line, _, _ = strings.Cut(line, "\n")
	if fields := strings.Fields(line[strings.LastIndexByte(line, '>')+1:]); len(fields) > 0 {
		return fields[0]
	}
	return "0"
}

// pin moves submodules to the commits that a snapshot has them at.
func (h *history) pin(pins []tree.Pin) error {
	for _, pin := range pins {
		id, err := h.hash.Parse(pin.Commit)
		if err != nil {
			return err
		}
		h.files[pin.Path] = gitformat.File{Path: pin.Path, Mode: gitformat.Submodule, ID: id}
	}
	return nil
}

// commitOf returns the commit that holds the tree root, with its content if it is not the user's own.
// It is the same on every runner.
func (h *history) commitOf(root gitformat.ID) (id string, content []byte) {
	if h.commit != "" && root == h.root {
		return h.commit, nil
	}
	parent, signature := "", tree.FixedSignature
	if h.commit != "" {
		parent = "parent " + h.commit + "\n"
		signature = fmt.Sprintf("%s <%s> %s +0000", tree.IdentityName, tree.IdentityEmail, h.date)
	}
	content = fmt.Appendf(nil, "tree %s\n%sauthor %s\ncommitter %[3]s\n\n%s\n",
		h.hash.Hex(root), parent, signature, foundMessage)
	return h.hash.Hex(h.hash.ID(gitformat.CommitKind, content)), content
}

// refFiles returns the files of a repository that has commit checked out. The user's
// branch moves on to it, but never the default branch: `git diff main` must show
// what was uncommitted and what has landed.
func (h *history) refFiles(commit string) map[string]string {
	branch, refs := string(h.repo.GetBranch()), string(h.repo.GetRefs())
	files := map[string]string{"HEAD": commit + "\n"}
	if branch != "" && (commit == h.commit || branch != string(h.repo.GetDefaultBranch())) {
		files["HEAD"] = "ref: " + branch + "\n"
		refs = strings.Replace(refs, h.commit+" "+branch+"\n", commit+" "+branch+"\n", 1)
	}
	if refs != "" {
		files["packed-refs"] = refs
	}
	if shallow := h.repo.GetShallow(); len(shallow) > 0 {
		files["shallow"] = string(shallow)
	}
	if upstream := h.repo.GetOriginHead(); len(upstream) > 0 {
		files["refs/remotes/origin/HEAD"] = "ref: " + string(upstream) + "\n"
	}
	return files
}

// userConfig has the user's settings that bear on git's answers, other than by conversion.
func (h *history) userConfig() string {
	config := fmt.Sprintf("[core]\n\tfilemode = %t\n\tsymlinks = %t\n",
		!h.repo.GetIgnoresModes(), !h.repo.GetPlainSymlinks())
	if digits := h.repo.GetAbbrev(); digits > 0 {
		config += fmt.Sprintf("\tabbrev = %d\n", digits)
	}
	return config
}
