package words

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known word that is closest to a mistyped one, or "" if
// none is known.
func Nearest(word string, known []string) string {
	const longestCompared = 128
	word = strings.ToLower(word[:min(len(word), longestCompared)])
	var nearest string
	var least int
	for i, candidate := range known {
		lower := strings.ToLower(candidate[:min(len(candidate), longestCompared)])
		if d := levenshtein.ComputeDistance(word, lower); i == 0 || d < least {
			nearest, least = candidate, d
		}
	}
	return nearest
}
