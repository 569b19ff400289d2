package worktree

import (
	"context"
	"path/filepath"
	"strings"
)

// origin is what a snapshot needs to know of the repository around it.
type origin struct {
	commit string
	// edited holds every tracked path that differs from commit, and perhaps some
	// that were only touched.
	edited      []string
	ignoreRules string
}

func (p placement) origin(ctx context.Context) (origin, error) {
	g := userGit(p.dir)
	global, err := globalIgnoreFile(ctx, g)
	if err != nil {
		return origin{}, err
	}
	if p.top == "" {
		return origin{ignoreRules: outsideRules(p.dir, "", global)}, nil
	}
	var from origin
	local, hasCommit, err := userGit(p.top).ask(ctx, "rev-parse", "--git-path", filepath.Join("info", "exclude"), "-q", "--verify", "HEAD")
	if hasCommit {
		end := strings.LastIndexByte(local, '\n')
		local, from.commit = local[:max(end, 0)], local[end+1:]
		var edited string
		edited, err = g.run(ctx, "diff-index", "-z", "--name-only", "--relative", "--no-renames", "--ignore-submodules=all", from.commit, "--", ".")
		from.edited = splitNUL(edited)
	}
	from.ignoreRules = outsideRules(p.top, p.subfolder, global, local)
	return from, err
}
