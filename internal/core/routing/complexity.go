package routing

import (
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// Stated is what a task says of its complexity: a tier, or any of three numbers.
type Stated struct {
	Tier                    heddlev1.Tier
	Points, Criteria, Depth *uint32
}

// complete derives the numbers that were left out.
func (s Stated) complete(task *heddlev1.TaskSpec, depth uint32) *heddlev1.Complexity {
	c := &heddlev1.Complexity{Tier: s.Tier}
	if s.Tier != heddlev1.Tier_TIER_UNSPECIFIED {
		return c
	}
	number := func(name string, stated *uint32, derived uint32) uint32 {
		if stated != nil {
			return *stated
		}
		c.Derived = append(c.Derived, name)
		return derived
	}
	c.Points = number("points", s.Points, points(task))
	c.Criteria = number("criteria", s.Criteria, criteria(task))
	c.Depth = number("depth", s.Depth, depth)
	return c
}

// points grow with the length of the prompt and the width of the scope.
func points(task *heddlev1.TaskSpec) uint32 {
	const wordsPerPoint, pathsPerPoint, wholeWorkspace = 100, 3, 2
	words := 0
	for range strings.FieldsSeq(task.GetPrompt()) {
		words++
	}
	scope := len(task.GetWrites()) / pathsPerPoint
	if slices.Contains(task.GetWrites(), ".") {
		scope = wholeWorkspace
	}
	return uint32(1 + words/wordsPerPoint + scope)
}

var listItem = lazy.Regexp(`^\s*([-*+•]|\d+[.)])\s+\S`)

// criteria are the items of the prompt's lists, and `verify`.
func criteria(task *heddlev1.TaskSpec) (n uint32) {
	for line := range strings.Lines(task.GetPrompt()) {
		if listItem().MatchString(line) {
			n++
		}
	}
	if task.GetVerify() != "" {
		n++
	}
	return max(n, 1)
}

func tierOf(c *heddlev1.Complexity) heddlev1.Tier {
	switch {
	case c.GetTier() != heddlev1.Tier_TIER_UNSPECIFIED:
		return c.GetTier()
	case c.GetPoints() <= 2 && c.GetCriteria() <= 4 && c.GetDepth() <= 1:
		return heddlev1.Tier_TIER_FAST
	case c.GetPoints() >= 6 || c.GetCriteria() >= 8 || c.GetDepth() >= 3:
		return heddlev1.Tier_TIER_DEEP
	}
	return heddlev1.Tier_TIER_BALANCED
}
