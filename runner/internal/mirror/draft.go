package mirror

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// Draft is a repository for commits that are to be pushed. It borrows the mirror's objects, and
// keeps its own apart, so that nobody fetches what the server never had.
type Draft struct {
	clone *clone
	// Scratch is an empty folder.
	Scratch string
}

// NewDraft returns an empty one, which lasts until the mirror is closed.
func (m *Mirror) NewDraft() (*Draft, error) {
	if err := m.remove(draftDir); err != nil {
		return nil, err
	}
	c, err := m.openClone(m.main.url, filepath.Join(m.path(draftDir), gitDir))
	if err != nil {
		return nil, err
	}
	c.sha256 = m.main.sha256
	c.login = m.main.login
	d := &Draft{clone: c, Scratch: filepath.Join(m.path(draftDir), "scratch")}
	return d, errors.Join(
		c.write("config", c.config()),
		c.write("objects/info/alternates", filepath.Join(m.main.dir, "objects")+"\n"),
		os.Mkdir(d.Scratch, 0o700))
}

// Git returns one that works in the draft, and commits as the runner.
func (d *Draft) Git() tree.Git { return d.clone.local().Setenv(d.clone.settings.identity()...) }

// Has reports whether the draft can read a commit.
func (d *Draft) Has(ctx context.Context, commit string) (bool, error) {
	if !fullID().MatchString(commit) {
		return false, nil
	}
	found, err := d.clone.commitOf(ctx, commit)
	return found == commit, err
}

// AddPack takes in the objects of a git pack.
func (d *Draft) AddPack(ctx context.Context, pack io.Reader) error {
	return d.Git().Stream(ctx, pack, io.Discard, "index-pack", "--stdin")
}

// NeedLFS fails unless the runner has git-lfs.
func (d *Draft) NeedLFS() error { return d.clone.needLFS() }

// Beyond lists the commits that tip leads to and none of others does, newest first.
func (d *Draft) Beyond(ctx context.Context, tip string, others []string) ([]string, error) {
	revisions := tip + "\n"
	if others = slices.DeleteFunc(slices.Clone(others), func(id string) bool { return id == "" }); len(others) > 0 {
		revisions += "^" + strings.Join(others, "\n^") + "\n"
	}
	list, err := d.Git().Feed(ctx, revisions, "rev-list", "--stdin")
	return strings.Fields(list), err
}

// Unpublished lists the commits that tip leads to, and that the server has on no tag and no branch but one.
func (d *Draft) Unpublished(ctx context.Context, tip, but string) ([]string, error) {
	branches := maps.Clone(d.clone.Refs.Branches)
	delete(branches, but)
	return d.Beyond(ctx, tip, slices.AppendSeq(slices.Collect(maps.Values(branches)), maps.Values(d.clone.Refs.Tags)))
}

// ErrMoved says that a push has failed because the branch was not as Refs had it. Refs are now up to date.
var ErrMoved = errors.New("the branch keeps moving on the server")

// Push sets a branch of the server to a commit, if that branch is still as Refs have it.
func (d *Draft) Push(ctx context.Context, commit, branch string) error {
	c, ref, seen := d.clone, branchPrefix+branch, d.clone.Refs.Branches[branch]
	push := func(flags ...string) (said, error) {
		return c.talk(ctx, c.online(), slices.Concat(
			[]string{"push", "--porcelain", "--no-follow-tags", "--recurse-submodules=no"}, flags,
			[]string{"--force-with-lease=" + ref + ":" + seen, "origin", commit + ":" + ref})...)
	}
	var report said
	failure := c.pushLargeFiles(ctx, commit)
	if failure == nil {
		report, failure = push()
	}
	if !talkFailed(failure) {
		return failure
	}
	if err := c.Refresh(ctx); err != nil {
		return err
	}
	if c.Refs.Branches[branch] != seen {
		return ErrMoved
	}
	if reason, rejected := rejection(report.stdout); rejected {
		return refuse("%s rejected the branch %s: %s\n%s", repo.Key(c.url), branch, reason, failure)
	}
	// A dry run gets as far as the login, and the server has just answered.
	if _, err := push("--dry-run"); talkFailed(err) && c.serverAnswers(ctx) {
		return refuse("this runner's login may not push to %s; give it write access there\n%s", repo.Key(c.url), err)
	}
	return c.away("push to", failure)
}

// rejection finds a ref that failed in the report of push --porcelain.
func rejection(report string) (reason string, found bool) {
	for line := range strings.Lines(report) {
		// FLAG, FROM:TO and SUMMARY, of which "remote failure" means that the server did not say.
		if fields := strings.Split(strings.TrimSpace(line), "\t"); len(fields) == 3 && fields[0] == "!" {
			return tree.Printable(fields[2]), !strings.HasPrefix(fields[2], "[remote failure]")
		}
	}
	return "", false
}
