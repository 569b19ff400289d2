package project

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/files/tree"
)

// maxCommits bounds the commits that are read, and so those that travel.
const maxCommits = 200_000

// commitGraph maps the newest commits that some tips reach to their parents.
type commitGraph map[string][]string

func readCommits(ctx context.Context, g tree.Git, tips []string) (commitGraph, error) {
	list, err := g.Feed(ctx, lines(tips), "rev-list", "--parents", "--max-count="+strconv.Itoa(maxCommits), "--stdin")
	graph := commitGraph{}
	for line := range strings.Lines(list) {
		if ids := strings.Fields(line); len(ids) > 0 {
			graph[ids[0]] = ids[1:]
		}
	}
	return graph, err
}

func (g commitGraph) has(commit string) bool {
	_, ok := g[commit]
	return ok
}

// ancestor follows first parents, and returns "" if the history is shorter.
func (g commitGraph) ancestor(commit string, generations int) string {
	for range generations {
		if len(g[commit]) == 0 {
			return ""
		}
		commit = g[commit][0]
	}
	return commit
}

// stretch is the part of a history that travels.
type stretch struct {
	has map[string]bool
	// ends are those of its commits whose parents are left behind, sorted.
	ends []string
	// cut says that the user has commits which it lacks.
	cut bool
}

// stretch returns the commits within depth of tips, as `git clone --depth` counts,
// or with zero all. shallow are those at which the user's own history ends.
func (g commitGraph) stretch(tips, shallow []string, depth int) stretch {
	part := stretch{has: map[string]bool{}}
	var level []string
	reach := func(commits []string) {
		for _, commit := range commits {
			if !part.has[commit] {
				part.has[commit] = true
				level = append(level, commit)
			}
		}
	}
	unread := func(commit string) bool { return !g.has(commit) }
	unreached := func(commit string) bool { return !part.has[commit] }
	reach(tips)
	for generation := 1; len(level) > 0; generation++ {
		current := level
		level = nil
		for _, commit := range current {
			parents := g[commit]
			if unread(commit) || slices.ContainsFunc(parents, unread) ||
				generation == depth && slices.ContainsFunc(parents, unreached) {
				part.ends = append(part.ends, commit)
				part.cut = true
			} else {
				reach(parents)
			}
		}
	}
	part.ends = append(part.ends, slices.DeleteFunc(slices.Clone(shallow), unreached)...)
	slices.Sort(part.ends)
	return part
}

// goesPast reports whether the stretch has a commit and its parents too.
func (s stretch) goesPast(commit string) bool {
	_, isEnd := slices.BinarySearch(s.ends, commit)
	return s.has[commit] && !isEnd
}
