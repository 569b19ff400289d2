package project

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/files/tree"
)

// origin is what a snapshot needs to know of the repository around it.
type origin struct {
	commit string
	// edited holds every tracked path that differs from commit, and perhaps some
	// that were only touched.
	edited []string
	// pins are the submodules that are new since commit, or stand elsewhere.
	pins        []tree.Pin
	ignoreRules string
}

func (p placement) origin(ctx context.Context) (origin, error) {
	g := tree.UserGit(p.dir)
	global, err := globalIgnoreFile(ctx, g)
	if err != nil {
		return origin{}, err
	}
	if p.top == "" {
		return origin{ignoreRules: outsideRules(p.dir, "", global)}, nil
	}
	var from origin
	local, hasCommit, err := tree.UserGit(p.top).Ask(ctx, "rev-parse", "--git-path", filepath.Join("info", "exclude"),
		"-q", "--verify", "HEAD")
	if err != nil {
		return origin{}, err
	}
	if hasCommit {
		end := strings.LastIndexByte(local, '\n')
		from.commit = local[end+1:]
		local = local[:max(end, 0)]
	}
	from.ignoreRules = outsideRules(p.top, p.subfolder, global, local)
	from.edited, from.pins, err = p.editsSince(ctx, from.commit)
	return from, err
}

// editsSince compares the workspace with a commit, or if that is empty with nothing.
func (p placement) editsSince(ctx context.Context, commit string) (edited []string, pins []tree.Pin, err error) {
	g, base := tree.UserGit(p.dir), commit
	if base == "" {
		if base, err = g.Run(ctx, "hash-object", "-t", "tree", "--stdin"); err != nil {
			return nil, nil, err
		}
	}
	out, err := g.Run(ctx, "diff-index", "-z", "--raw", "--relative", "--no-renames", "--ignore-submodules=dirty", base,
		"--", ".")
	if err != nil {
		return nil, nil, err
	}
	for entry := range slices.Chunk(tree.SplitNUL(out), 2) {
		about, path := strings.Fields(entry[0]), entry[1] // :OLD_MODE MODE OLD_OBJECT OBJECT STATUS
		if about[1] != submoduleMode {
			edited = append(edited, path)
		} else if at, ok, err := p.submoduleCommit(ctx, path, about[3]); err != nil {
			return nil, nil, err
		} else if ok {
			pins = append(pins, tree.Pin{Path: path, Commit: at})
		}
	}
	return edited, pins, nil
}
