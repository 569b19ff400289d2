package project

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/disk"
	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/blob"
	"github.com/heddle-run/heddle/internal/files/tree"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const uncommittedMessage = `Uncommitted edits at submission

These were in the working tree when the Heddle run was submitted, and its tasks
started from them.`

// Commit is one commit of a branch.
type Commit struct {
	Message string
	Changes manifest.Changeset
	// Time is in seconds since 1970. Only Replay goes by it.
	Time int64
}

// Branched is what Branch made.
type Branched struct {
	Tip string
	// Uncommitted are the user's own paths on the branch, from the top of the repository.
	Uncommitted []string
}

// Branch creates the branch name in the repository that holds dir. The
// branch starts at the commit that snap was taken on, then has the
// edits that were uncommitted in base, and then those of commits that change
// anything. The working tree and the index are not touched. A branch that
// exists is refused, unless it already has this result.
func Branch(
	ctx context.Context, dir, name string, snap *heddlev1.Snapshot, base *manifest.Manifest,
	commits []Commit, blobs blob.Source,
) (made Branched, err error) {
	place, err := locate(ctx, dir)
	if err != nil {
		return made, err
	}
	exists, err := checkBranchName(ctx, place, name)
	if err != nil {
		return made, err
	}
	if err := checkBaseCommit(ctx, place.top, snap.GetBaseCommit()); err != nil {
		return made, err
	}
	temp, remove, err := disk.TempDir()
	if err != nil {
		return made, err
	}
	defer remove()
	b := &brancher{user: placement{dir: place.top, top: place.top}, tip: snap.GetBaseCommit(), blobs: blobs}
	b.prefix = prefixOf(snap)
	b.write = b.commitAsUser
	if err := b.start(ctx, temp); err != nil {
		return made, err
	}
	if err := b.build(ctx, snap, base, commits); err != nil {
		return made, fmt.Errorf("no branch was made: %w", disk.Explain(err, place.top))
	}
	made.Uncommitted = b.own
	made.Tip, err = b.publish(ctx, name, exists)
	return made, err
}

// prefixOf returns what leads from the top of the repository to a snapshot's files.
func prefixOf(snap *heddlev1.Snapshot) string {
	if len(snap.GetSubfolder()) == 0 {
		return ""
	}
	return string(snap.GetSubfolder()) + "/"
}

// brancher builds commits in a repository from an index and a work
// tree of its own. The work tree holds only the files of one commit, which git
// reads through the repository's filters.
type brancher struct {
	// user is the whole of the user's working tree, if there is one, and prefix leads from there to the workspace.
	user   placement
	prefix string

	git       tree.Git
	blobs     blob.Source
	tip, tree string
	// base is the snapshot, and changed the sorted paths that the run has changed.
	base    *manifest.Manifest
	changed []string
	// own are the paths that the commit of uncommitted edits changes.
	own []string
	// signs says that the user has git sign every commit.
	signs bool
	// write makes a commit of a tree on the tip.
	write func(ctx context.Context, treeID string, c Commit) (string, error)
}

func (b *brancher) start(ctx context.Context, temp string) error {
	repo := tree.UserGit(b.user.top)
	gitDir, err := repo.Run(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	filters, err := filterSettings(ctx, b.user.top)
	if err != nil {
		return err
	}
	b.git = repo.Setenv("GIT_DIR="+gitDir, topVariable+"="+b.user.top).Config(filters...)
	for _, role := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
		if _, err := repo.Run(ctx, "var", role+"_IDENT"); err != nil {
			b.git = b.git.Setenv(role+"_NAME="+tree.IdentityName, role+"_EMAIL="+tree.IdentityEmail)
		}
	}
	signs, _, err := repo.Ask(ctx, "config", "--bool", "commit.gpgSign")
	if err != nil {
		return err
	}
	b.signs = signs == "true"
	return b.begin(ctx, temp)
}

// begin gives git a work tree and an index in temp, at the tip.
func (b *brancher) begin(ctx context.Context, temp string) (err error) {
	b.git = b.git.InWorkTree(filepath.Join(temp, "tree")).
		Setenv("GIT_INDEX_FILE="+filepath.Join(temp, "index")).
		Config("core.splitIndex=false", "core.sparseCheckout=false", "core.ignoreStat=false", "core.ignoreCase=false",
			"core.safecrlf=false", "core.protectNTFS=false", "i18n.commitEncoding=UTF-8")
	if err := os.Mkdir(b.git.Dir, 0o700); err != nil {
		return err
	}
	if b.tip != "" {
		if _, err := b.git.Run(ctx, "read-tree", b.tip); err != nil {
			return err
		}
	}
	b.tree, err = b.writeTree(ctx)
	return err
}

// topVariable tells a filter's shell where the user's working tree is.
const topVariable = "HEDDLE_FILTER_DIR"

// filterSettings make the clean filters of the repository at top work in a work
// tree that lacks its files. One that is a script of the project runs where that
// is. And each must succeed, or git would commit what the filter is there to
// strip or encrypt.
func filterSettings(ctx context.Context, top string) (settings []string, err error) {
	list, _, err := tree.UserGit(top).Ask(ctx, "config", "-z", "--get-regexp", `^filter\..*\.(clean|process)$`)
	commands := map[string]string{}
	for _, entry := range tree.SplitNUL(list) {
		key, command, _ := strings.Cut(entry, "\n")
		commands[key] = command // The last one counts.
	}
	inProject := func(word string) bool {
		word = strings.Trim(word, `"'`)
		st, _ := tree.Lstat(filepath.Join(top, word))
		return strings.Contains(word, "--show-toplevel") || filepath.IsLocal(word) && st.IsFile()
	}
	for key, command := range commands {
		if command != "" {
			settings = append(settings, key[:strings.LastIndexByte(key, '.')]+".required=true")
		}
		if slices.ContainsFunc(strings.Fields(command), inProject) {
			settings = append(settings,
				key+`=unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; cd "$`+topVariable+`" || exit; `+command)
		}
	}
	return settings, err
}

// writeTree does not look for the files' objects, which a partial clone would fetch.
func (b *brancher) writeTree(ctx context.Context) (string, error) {
	return b.git.Run(ctx, "write-tree", "--missing-ok")
}

func (b *brancher) build(ctx context.Context, snap *heddlev1.Snapshot, base *manifest.Manifest, commits []Commit) error {
	edits, err := b.uncommitted(snap, base)
	if err != nil {
		return err
	}
	pins, err := tree.ReadPins(b.blobs, snap)
	if err != nil {
		return err
	}
	var all manifest.Changeset
	for _, c := range commits {
		all = append(all, b.fromTop(c.Changes)...)
	}
	b.base = base
	b.changed = slices.Sorted(slices.Values(all.Paths()))
	committed := b.tree
	if err := b.commit(ctx, Commit{Message: uncommittedMessage, Changes: edits}, pins); err != nil {
		return err
	}
	if b.tree != committed {
		own, err := b.git.Run(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", committed, b.tree)
		if err != nil {
			return err
		}
		b.own = tree.SplitNUL(own)
	}
	if err := b.checkChanges(ctx, all); err != nil {
		return err
	}
	for _, c := range commits {
		c.Changes = b.fromTop(c.Changes)
		if err := b.commit(ctx, c, nil); err != nil {
			return err
		}
	}
	if b.tip == "" {
		return refuse("there is nothing to put on a branch: the repository has no commit and the run has no files")
	}
	return nil
}

// uncommitted returns the change from the base commit to the snapshot. Each Before
// is only a copy of its After, so that git chooses the mode as it would for the user.
func (b *brancher) uncommitted(snap *heddlev1.Snapshot, base *manifest.Manifest) (manifest.Changeset, error) {
	list, err := tree.ReadText(b.blobs, snap.GetUncommittedSha256(), blob.MaxBytes)
	if err != nil {
		return nil, err
	}
	paths := tree.SplitNUL(list)
	if b.tip == "" { // All files are new, but those of nested repositories are not this one's.
		paths = placement{dir: filepath.Join(b.user.top, b.prefix)}.byRepository(tree.Creation(base).Paths())[""]
	}
	edits := make(manifest.Changeset, len(paths))
	for i, path := range paths {
		edits[i] = manifest.Entry{Path: b.prefix + path, Before: base.Get(path), After: base.Get(path)}
	}
	return edits, nil
}

func (b *brancher) fromTop(changes manifest.Changeset) manifest.Changeset {
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Path = b.prefix + changes[i].Path
	}
	return changes
}

func (b *brancher) commit(ctx context.Context, c Commit, pins []tree.Pin) error {
	if len(c.Changes)+len(pins) == 0 {
		return nil
	}
	if err := b.updateIndex(ctx, c.Changes); err != nil {
		return err
	}
	if err := b.setPins(ctx, pins); err != nil {
		return err
	}
	treeID, err := b.writeTree(ctx)
	if err != nil || treeID == b.tree {
		return err
	}
	c.Message = tree.Printable(strings.TrimSpace(c.Message))
	tip, err := b.write(ctx, treeID, c)
	b.tip = strings.TrimSpace(tip)
	b.tree = treeID
	return err
}

func (b *brancher) commitAsUser(ctx context.Context, treeID string, c Commit) (string, error) {
	args := []string{"commit-tree", treeID}
	if b.signs {
		args = append(args, "-S")
	}
	if b.tip != "" {
		args = append(args, "-p", b.tip)
	}
	// The path of a signing key may start at the user's working tree.
	return b.git.InWorkTree(b.user.top).Feed(ctx, c.Message+"\n", args...)
}

func (b *brancher) updateIndex(ctx context.Context, changes manifest.Changeset) error {
	var raised, lowered manifest.Changeset
	for _, e := range changes {
		switch {
		case tree.GitRefuses(e):
			return refuse("git cannot commit %s as a symlink; %s", manifest.Quote(e.Path), useTheTree)
		case e.After.Kind == tree.Executable && e.Before.Kind != tree.Executable:
			raised = append(raised, e)
		case e.After.Kind == tree.Regular && e.Before.Kind == tree.Executable:
			lowered = append(lowered, e)
		}
	}
	deletions, writes := tree.SplitDeletions(changes)
	if err := errors.Join(os.RemoveAll(b.git.Dir), os.Mkdir(b.git.Dir, 0o700)); err != nil {
		return err
	}
	if err := tree.CreateFiles(ctx, b.git.Dir, writes, b.blobs); err != nil {
		return err
	}
	if err := b.borrowAttributes(writes); err != nil {
		return err
	}
	for _, update := range []struct {
		files manifest.Changeset
		flags []string
	}{
		{deletions, []string{"--force-remove"}},
		{writes, []string{"--add", "--replace"}},
		// With core.fileMode off, git takes no mode from the files.
		{raised, []string{"--chmod=+x"}},
		{lowered, []string{"--chmod=-x"}},
	} {
		if len(update.files) == 0 {
			continue
		}
		args := slices.Concat([]string{"update-index"}, update.flags, []string{"-z", "--stdin"})
		if _, err := b.git.Feed(ctx, tree.JoinNUL(update.files.Paths()), args...); err != nil {
			return err
		}
	}
	return nil
}

// borrowAttributes shows git the user's attribute files that bear on writes. The
// index lacks one that is ignored, has a hidden edit, or is edited above the workspace.
// Without them it would commit what a filter is there to strip or encrypt.
func (b *brancher) borrowAttributes(writes manifest.Changeset) error {
	if b.user.top == "" {
		return nil
	}
	above, folders := map[string]bool{".": true}, tree.NewFolderCheck(b.user.top)
	for _, e := range writes {
		tree.AddParents(above, e.Path)
	}
	for folder := range above {
		path := filepath.Join(folder, ".gitattributes")
		st, err := folders.Lstat(path)
		if err != nil {
			return err
		}
		if _, changed := slices.BinarySearch(b.changed, path); changed || !st.IsFile() {
			continue
		}
		from := filepath.Join(b.user.top, path)
		if inWorkspace, ok := strings.CutPrefix(path, b.prefix); ok && b.base.Get(inWorkspace).Exists() {
			if now, _ := tree.HashFile(from, st.Kind()); now != b.base.Get(inWorkspace) {
				continue // The user has moved on since, perhaps to another branch.
			}
		}
		if err := copyFile(from, filepath.Join(b.git.Dir, path)); err != nil {
			return err
		}
	}
	return nil
}

func (b *brancher) publish(ctx context.Context, name string, exists bool) (string, error) {
	repo, ref := tree.UserGit(b.user.top), branchPrefix+name
	if !exists {
		// The empty old value makes git refuse if the branch has appeared meanwhile.
		// Killed halfway, it would leave a lock that stops the next try.
		_, err := repo.Run(context.WithoutCancel(ctx), "update-ref", "-m", "heddle apply", ref, b.tip, "")
		return b.tip, err
	}
	out, err := repo.Run(ctx, "rev-parse", ref, ref+"^{tree}")
	tip, treeID, _ := strings.Cut(out, "\n")
	if err == nil && treeID != b.tree {
		return "", refuse("the branch %s already exists, with other content; choose another name, or delete it",
			manifest.Quote(name))
	}
	return tip, err
}
