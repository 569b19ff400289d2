package mirror

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/text/words"
)

const (
	branchPrefix   = "refs/heads/"
	tagPrefix      = "refs/tags/"
	trackingPrefix = "refs/remotes/origin/"
)

// Refs are a server's branches and tags, by their plain names.
type Refs struct {
	// Default is the default branch, or empty if the server names none that exists.
	Default        string
	Branches, Tags map[string]string
}

// parseRefs reads lines of an object, a tab and a ref. Branches start with prefix.
func parseRefs(list, prefix string) Refs {
	refs := Refs{Branches: map[string]string{}, Tags: map[string]string{}}
	for line := range strings.Lines(list) {
		id, ref, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		branch, isBranch := strings.CutPrefix(ref, prefix)
		tag, isTag := strings.CutPrefix(ref, tagPrefix)
		switch {
		case ref == "HEAD" && strings.HasPrefix(id, "ref: "+branchPrefix):
			refs.Default = strings.TrimPrefix(id, "ref: "+branchPrefix)
		case !fullID().MatchString(id):
		case isBranch && branch != "HEAD":
			refs.Branches[branch] = id
		case isTag && !strings.HasSuffix(tag, "^{}"):
			refs.Tags[tag] = id
		}
	}
	return refs
}

var (
	fullID  = lazy.Regexp(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
	shortID = lazy.Regexp(`^[0-9a-fA-F]{7,64}$`)
)

// Refresh brings the mirror up to date, and sets Refs.
func (m *Mirror) Refresh(ctx context.Context) (err error) {
	m.Refs, err = m.main.refresh(ctx)
	return err
}

func (c *clone) refresh(ctx context.Context) (Refs, error) {
	list, err := c.listRemote(ctx)
	if err != nil {
		return Refs{}, err
	}
	listed := parseRefs(list, branchPrefix)
	have, err := c.readRefs(ctx)
	if err != nil || !maps.Equal(have.Branches, listed.Branches) || !maps.Equal(have.Tags, listed.Tags) {
		if err := c.change(func() error { return c.fetch(ctx, listed) }); err != nil {
			return Refs{}, err
		}
		// The server may have moved on since it was listed.
		if have, err = c.readRefs(ctx); err != nil {
			return Refs{}, err
		}
	}
	if have.Branches[listed.Default] != "" {
		have.Default = listed.Default
	}
	return have, nil
}

func (c *clone) readRefs(ctx context.Context) (Refs, error) {
	list, err := c.local().Run(ctx, "for-each-ref", "--format=%(objectname)\t%(refname)", trackingPrefix, tagPrefix)
	return parseRefs(list, trackingPrefix), err
}

var fetchFlags = []string{"fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"}

func (c *clone) fetch(ctx context.Context, listed Refs) error {
	for _, id := range listed.Branches {
		c.sha256 = len(id) == hex.EncodedLen(sha256.Size)
	}
	if err := c.write("config", c.config()); err != nil {
		return err
	}
	c.log.Note("fetching %s", repo.Key(c.url))
	_, err := c.talk(ctx, c.online(), slices.Concat(fetchFlags, []string{
		"--prune", "origin", "+" + branchPrefix + "*:" + trackingPrefix + "*", "+" + tagPrefix + "*:" + tagPrefix + "*",
	})...)
	return c.away("fetch", err)
}

// Target is a commit, and the branch that it was asked for as, if any.
type Target struct{ Commit, Branch string }

// Resolve finds a branch, a tag or a commit, in that order. Empty is the default branch.
func (m *Mirror) Resolve(ctx context.Context, ref string) (target Target, err error) {
	name := repo.Key(m.main.url)
	if ref == "" || ref == "HEAD" {
		if m.Refs.Default == "" {
			return target, refuse("%s has no default branch with a commit; push one, or choose one on the server", name)
		}
		return Target{m.Refs.Branches[m.Refs.Default], m.Refs.Default}, nil
	}
	if branch := strings.TrimPrefix(ref, branchPrefix); m.Refs.Branches[branch] != "" {
		return Target{m.Refs.Branches[branch], branch}, nil
	}
	if tag := m.Refs.Tags[strings.TrimPrefix(ref, tagPrefix)]; tag != "" {
		target.Commit, err = m.main.commitOf(ctx, tag)
	} else if shortID().MatchString(ref) {
		target.Commit, err = m.main.fetchCommit(ctx, strings.ToLower(ref))
	}
	if err != nil || target.Commit != "" {
		return target, err
	}
	advice := "push it first, or name another"
	if near := words.Nearest(ref, slices.Sorted(maps.Keys(m.Refs.Branches))); near != "" {
		advice = "did you mean " + near + "?"
	}
	return target, refuse("%s has no branch, tag or commit %q; %s", name, ref, advice)
}

// fetchCommit returns the whole id of a commit, or "" if the server does not give it. It
// asks for one that no branch or tag leads to.
func (c *clone) fetchCommit(ctx context.Context, id string) (string, error) {
	commit, err := c.commitOf(ctx, id)
	if err != nil || commit != "" || !fullID().MatchString(id) {
		return commit, err
	}
	err = c.change(func() error {
		_, err := c.talk(ctx, c.online(), slices.Concat(fetchFlags, []string{"origin", id})...)
		if talkFailed(err) { // If the server is there, it does not have it.
			_, err = c.listRemote(ctx)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return c.commitOf(ctx, id)
}
