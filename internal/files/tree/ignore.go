package tree

import (
	"context"
	"strings"
)

// MaxIgnoreBytes bounds the ignore rules that a snapshot takes from outside
// its tree.
const MaxIgnoreBytes = 16 << 20

// CheckIgnore returns those of paths that g ignores.
func CheckIgnore(ctx context.Context, g Git, paths []string, flags ...string) (map[string]bool, error) {
	var input strings.Builder
	for _, path := range paths {
		input.WriteString("./" + path + "\x00") // A leading colon would be pathspec magic.
	}
	out, err := g.Feed(ctx, input.String(), append([]string{"check-ignore", "-z", "--stdin"}, flags...)...)
	if err != nil && !saidNo(err) {
		return nil, err
	}
	ignored := map[string]bool{}
	for _, path := range SplitNUL(out) {
		ignored[strings.TrimPrefix(path, "./")] = true
	}
	return ignored, nil
}
