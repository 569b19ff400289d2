package repo

import (
	"slices"
	"strings"
	"testing"
)

func FuzzURL(f *testing.F) {
	for _, seed := range []string{
		"https://Git.example.com:443/team/shop.git/", "git@example.com:team/shop", "ssh://git@[::1]:2222/a/b", "/srv/git/shop",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		u, err := Parse(text)
		if err != nil {
			return
		}
		if slices.Contains(u.Segments, "..") || strings.HasPrefix(u.Host, "-") {
			t.Fatalf("%q could lead out of a grant, as %+v", text, u)
		}
		if !Granted([]string{text}, text) {
			t.Fatalf("%q does not grant itself", text)
		}
	})
}
