package model

// lookBack is how many blocks before a mark Anthropic looks for what it has cached.
const lookBack = 20

// caching is a provider's rules. The zero value caches nothing. Entries do not expire.
type caching struct {
	// least is the tokens of the shortest prefix that is kept.
	least int64
	// marked keeps only what ends in cache_control. Otherwise each whole request is kept,
	// which is the least that the other providers promise.
	marked      bool
	billsWrites bool
}

// use counts a prompt's input, and adds to the prefixes that are kept.
func (c caching) use(p *prompt, kept map[string]bool) Usage {
	u := Usage{Input: p.whole().tokens}
	if c.least == 0 {
		return u
	}
	// OpenAI routes a request by this, so with another it cannot count on its cache.
	key := textAt(p.body, "prompt_cache_key")
	var points []int
	for i, b := range p.blocks {
		if c.marked && b.marked || !c.marked && i == len(p.blocks)-1 {
			points = append(points, i)
		}
	}
	for _, point := range points {
		for i := point; i >= 0 && (!c.marked || point-i < lookBack); i-- {
			if kept[key+p.ends[i].digest] {
				u.CacheRead = max(u.CacheRead, p.ends[i].tokens)
			}
		}
	}
	for _, point := range points {
		if end := p.ends[point]; end.tokens >= c.least {
			kept[key+end.digest] = true
			if c.billsWrites {
				u.CacheWrite = max(end.tokens-u.CacheRead, 0)
			}
		}
	}
	return u
}
