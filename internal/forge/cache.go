package forge

import (
	"net/http"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	maxCachedAnswers = 10000
	maxCachedBytes   = 64 << 20
)

// answer is one that had an ETag. Nothing changes it.
type answer struct {
	header http.Header
	body   []byte
}

// cache holds a forge's latest answers, by URL. Each is confirmed before it is used.
type cache struct {
	mu      sync.Mutex
	answers *simplelru.LRU[string, answer]
	bytes   int
}

func newCache() *cache {
	c := &cache{}
	c.answers, _ = simplelru.NewLRU(maxCachedAnswers, func(_ string, a answer) { c.bytes -= len(a.body) })
	return c
}

func (c *cache) get(url string) (answer, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answers.Get(url)
}

func (c *cache) put(url string, a answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers.Remove(url)
	c.answers.Add(url, a)
	c.bytes += len(a.body)
	for c.bytes > maxCachedBytes {
		c.answers.RemoveOldest()
	}
}
