// Package lazy owns patterns that are compiled on first use. Every command and
// every supervisor starts this program, and most need none of them.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp returns a function that compiles pattern once, or panics if it is invalid.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
