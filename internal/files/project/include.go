package project

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// includer finds the ignored files that travel all the same.
type includer struct {
	lister
	patterns scope.Scope
	// others are the snapshot's own files, sorted.
	others []listed

	found []listed
	// matched holds each pattern that has covered a file, ignored or not.
	matched map[string]bool
}

// walk visits the folder dir, whose path in the workspace is prefix, with its slash.
func (in *includer) walk(ctx context.Context, dir, prefix string) error {
	return tree.Walk(ctx, dir, func(name string, st tree.Stamp) (bool, error) {
		f := listed{path: prefix + name, stamp: st}
		if in.leavesOut(f.path) || !in.patterns.MayContainBelow(f.path) && !in.patterns.Contains(f.path) {
			return false, nil
		}
		if prefix != "" {
			f.source = dir + "/" + name
		}
		_, travels := slices.BinarySearchFunc(in.others, f.path, func(other listed, path string) int {
			return strings.Compare(other.path, path)
		})
		if !travels {
			f = in.follow(f)
		}
		if f.stamp.Kind() == tree.Directory && st.Kind() == tree.Symlink && prefix == "" {
			return false, in.walk(ctx, f.source, f.path+"/")
		}
		if f.stamp.IsFile() && in.match(f.path) && !travels {
			in.found = append(in.found, f)
		}
		return true, nil
	})
}

// follow returns what a link leads to, since that of a file such as .env often leads
// out of the workspace. One that merely lies in an included folder stays a link.
func (in *includer) follow(f listed) listed {
	if f.stamp.Kind() != tree.Symlink || strings.Contains(f.path, "/") && in.patterns.Contains(path.Dir(f.path)) {
		return f
	}
	// Only a pattern that spells out the way leads through a link.
	leadsThrough := func(pattern string) bool {
		literal, _ := scope.Prefix(pattern)
		return strings.HasPrefix(literal+"/", f.path+"/")
	}
	target, err := tree.RealPath(f.location(in.root))
	if err != nil {
		return f
	}
	st, _ := tree.Lstat(target)
	if st.IsFile() || st.Kind() == tree.Directory && slices.ContainsFunc(in.patterns, leadsThrough) {
		f.source = target
		f.stamp = st
	}
	return f
}

func (in *includer) match(path string) (covered bool) {
	for _, pattern := range in.patterns {
		if (scope.Scope{pattern}).Contains(path) {
			in.matched[pattern] = true
			covered = true
		}
	}
	return covered
}

// include returns the files that opts add to others, and the entries of opts.Include that cover none.
func (l lister) include(ctx context.Context, others []listed, opts PackOptions) (_ []listed, unmatched []string, _ error) {
	in := includer{lister: l, patterns: slices.Concat(opts.Include, opts.Optional), others: others, matched: map[string]bool{}}
	if len(in.patterns) == 0 {
		return nil, nil, nil
	}
	err := in.walk(ctx, l.root, "")
	return in.found, slices.DeleteFunc(slices.Clone(opts.Include), func(entry string) bool { return in.matched[entry] }), err
}
