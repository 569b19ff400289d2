package skills

import (
	"maps"
	"math"
	"slices"
	"sort"
	"strings"
	"sync"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// MaxQueryBytes is how much of a query is read.
const MaxQueryBytes = 32 << 10

// BM25's usual constants, and how much a term counts in each field.
const (
	saturation, lengthBias                   = 1.2, 0.75
	nameWeight, tagWeight, descriptionWeight = 3, 2, 1
)

// A query of a few terms also finds the words that they begin, at a discount.
const (
	maxPrefixQuery, minPrefixBytes, maxCompletions = 12, 3, 32
	prefixWeight                                   = 0.4
)

// Index finds skills. It never changes, and is safe for concurrent use. The
// skills that go in and come out are shared, and must not be changed.
type Index struct {
	// skills are sorted by Key.
	skills []*heddlev1.Skill
	byKey  map[string]int
	// terms are built at the first search, so that a series of writes costs little.
	terms func() termTable
}

type termTable struct {
	sorted   []string
	postings map[string][]posting
}

type posting struct {
	skill int32
	score float32
}

// NewIndex indexes skills. Of two with one name, the later counts.
func NewIndex(all []*heddlev1.Skill) *Index {
	named := make(map[string]*heddlev1.Skill, len(all))
	for _, skill := range all {
		named[Key(skill.GetName())] = skill
	}
	x := &Index{byKey: make(map[string]int, len(named))}
	for i, key := range slices.Sorted(maps.Keys(named)) {
		x.skills = append(x.skills, named[key])
		x.byKey[key] = i
	}
	x.terms = sync.OnceValue(func() termTable { return tabulate(x.skills) })
	return x
}

func tabulate(all []*heddlev1.Skill) termTable {
	postings := map[string][]posting{}
	lengths, total := make([]float64, len(all)), 0.0
	for i, skill := range all {
		count := func(text string, weight float32) {
			eachTerm(text, func(term string) {
				lengths[i]++
				if list := postings[term]; len(list) > 0 && list[len(list)-1].skill == int32(i) {
					list[len(list)-1].score += weight
				} else {
					postings[term] = append(list, posting{int32(i), weight})
				}
			})
		}
		count(skill.GetName(), nameWeight)
		count(strings.Join(skill.GetTags(), " "), tagWeight)
		count(skill.GetDescription(), descriptionWeight)
		total += lengths[i]
	}
	n := float64(len(all))
	for _, list := range postings {
		rarity := math.Log(1 + (n-float64(len(list))+0.5)/(float64(len(list))+0.5))
		for i, p := range list {
			count, length := float64(p.score), lengths[p.skill]*n/total
			damping := saturation * (1 - lengthBias + lengthBias*length)
			list[i].score = float32(rarity * count * (saturation + 1) / (count + damping))
		}
	}
	return termTable{sorted: slices.Sorted(maps.Keys(postings)), postings: postings}
}

// Len returns the number of skills.
func (x *Index) Len() int { return len(x.skills) }

// All returns the skills, sorted by Key. The slice is shared too.
func (x *Index) All() []*heddlev1.Skill { return x.skills }

// Find returns the skill with this name, in any letter case, or nil.
func (x *Index) Find(name string) *heddlev1.Skill {
	if i, ok := x.byKey[Key(name)]; ok {
		return x.skills[i]
	}
	return nil
}

// Search returns up to limit matches, best first and then by name. With fill,
// skills that do not match make up the number.
func (x *Index) Search(query string, limit int, fill bool) []*heddlev1.Skill {
	limit = min(limit, x.Len())
	if limit <= 0 {
		return nil
	}
	scores := x.score(query[:min(len(query), MaxQueryBytes)])
	best := make([]int, 0, limit+1)
	for i, score := range scores {
		if score == 0 && !fill || len(best) == limit && score <= scores[best[limit-1]] {
			continue
		}
		best = slices.Insert(best, sort.Search(len(best), func(j int) bool { return scores[best[j]] < score }), i)
		best = best[:min(len(best), limit)]
	}
	found := make([]*heddlev1.Skill, len(best))
	for rank, i := range best {
		found[rank] = x.skills[i]
	}
	return found
}

func (x *Index) score(query string) []float32 {
	var terms []string
	seen := map[string]bool{}
	eachTerm(query, func(term string) {
		if !seen[term] {
			seen[term], terms = true, append(terms, term)
		}
	})
	table, scores := x.terms(), make([]float32, x.Len())
	add := func(term string, weight float32) {
		for _, p := range table.postings[term] {
			scores[p.skill] += weight * p.score
		}
	}
	for _, term := range terms {
		add(term, 1)
		if len(terms) <= maxPrefixQuery && len(term) >= minPrefixBytes {
			for _, longer := range table.completions(term) {
				// A rare completion must not outweigh the common word itself.
				own := len(table.postings[term])
				add(longer, prefixWeight*min(1, float32(len(table.postings[longer]))/float32(max(own, 1))))
			}
		}
	}
	if i, ok := x.byKey[Key(strings.TrimSpace(query))]; ok {
		scores[i] = math.MaxFloat32
	}
	return scores
}

func (t termTable) completions(prefix string) []string {
	start, exact := slices.BinarySearch(t.sorted, prefix)
	if exact {
		start++
	}
	end := start
	for end < min(len(t.sorted), start+maxCompletions) && strings.HasPrefix(t.sorted[end], prefix) {
		end++
	}
	return t.sorted[start:end]
}
