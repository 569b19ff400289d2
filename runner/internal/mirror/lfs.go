package mirror

import (
	"cmp"
	"context"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/internal/text/words"
	"github.com/heddle-run/heddle/runner/internal/fault"
)

// objectsPerPush keeps a command line short.
const objectsPerPush = 500

// needLFS fails unless the runner has git-lfs. Another runner may, so this is no refusal.
func (c *clone) needLFS() error {
	if hasLFS() {
		return nil
	}
	return fault.New(fault.Host, "%s uses Git LFS, and this runner lacks git-lfs; install it there", repo.Key(c.url))
}

// onlineLFS returns a git that talks to the LFS server of a commit. Of the repository's
// .lfsconfig only that server's URL counts, and it must be granted.
func (c *clone) onlineLFS(ctx context.Context, commit string) (tree.Git, error) {
	g := c.online().Config("lfs.fetchInclude=", "lfs.fetchExclude=", "lfs.fetchRecentAlways=false")
	settings, err := c.settingsIn(ctx, commit, ".lfsconfig")
	url := cmp.Or(settings["lfs.url"], settings["remote.origin.lfsurl"])
	if err != nil || url == "" {
		return g, err
	}
	own, _ := repo.Parse(c.url)
	if named, err := repo.Parse(url); err == nil && own.Covers(named) {
		return g.Config("lfs.url=" + url), nil
	}
	return g.Config("lfs.url=" + url), within("the LFS server that .lfsconfig names", c.admit(url))
}

// bringLargeFiles replaces the pointers in the work tree that g runs in.
func (c *clone) bringLargeFiles(ctx context.Context, g tree.Git, commit string) error {
	_, uses, err := g.Ask(ctx, "grep", "-q", "--cached", "-E", "^[^#]*filter=lfs", "--", ":(glob)**/.gitattributes")
	if err != nil || !uses {
		return err
	}
	if err := c.needLFS(); err != nil {
		return err
	}
	online, err := c.onlineLFS(ctx, commit)
	if err != nil {
		return err
	}
	c.log.Note("fetching the LFS files of %s", repo.Key(c.url))
	if _, err := c.talk(ctx, online, "lfs", "fetch", "origin", commit); err != nil {
		return c.away("fetch the LFS files of", err)
	}
	_, err = g.Config("lfs.fetchInclude=", "lfs.fetchExclude=").Run(ctx, "lfs", "checkout")
	return err
}

// pushLargeFiles sends every object that the clone's own LFS storage holds.
func (c *clone) pushLargeFiles(ctx context.Context, commit string) error {
	var objects []string
	_ = filepath.WalkDir(filepath.Join(c.dir, "lfs", "objects"), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			objects = append(objects, entry.Name())
		}
		return nil // Without the folder there are none.
	})
	if len(objects) == 0 {
		return nil
	}
	online, err := c.onlineLFS(ctx, commit)
	if err != nil {
		return err
	}
	c.log.Note("pushing %s", words.Count(len(objects), "LFS file"))
	for part := range slices.Chunk(objects, objectsPerPush) {
		if _, err := c.talk(ctx, online, append([]string{"lfs", "push", "--object-id", "origin"}, part...)...); err != nil {
			return err
		}
	}
	return nil
}
