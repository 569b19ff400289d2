package repo

import (
	"strings"
	"testing"
)

func TestAGrantMatchesWholeSegments(t *testing.T) {
	for _, tc := range []struct {
		grant, repo string
		want        bool
	}{
		{"https://git.example.com/team", "https://git.example.com/team/shop.git", true},
		{"https://git.example.com/team/", "https://GIT.example.com:443//team/shop/", true},
		{"https://git.example.com", "https://git.example.com/team/shop", true},
		{"https://git.example.com/team/shop.git", "https://git.example.com/team/shop", true},
		{"git@git.example.com:team", "ssh://git@git.example.com:22/team/shop.git", true},
		{"/srv/git", "file:///srv/git/shop.git", true},

		{"https://git.example.com/team", "https://git.example.com/team-b/shop", false},
		{"https://git.example.com/team/shop", "https://git.example.com/team/shop2", false},
		{"https://git.example.com/team/shop", "https://git.example.com/team", false},
		{"https://git.example.com", "https://git.example.com.example.org/team/shop", false},
		{"https://git.example.com", "https://git.example.com:8443/team/shop", false},
		{"https://git.example.com", "http://git.example.com/team/shop", false},
		{"https://git.example.com", "https://git.example.com@example.org/team/shop", false},
		{"https://git.example.com/team", "https://git.example.com/team/../other/shop", false},
		{"https://git.example.com/team", "https://git.example.com/team/%2e%2e/other/shop", false},
		{"https://git.example.com/team", "https://git.example.com/team/%252e%252e/other/shop", false},
		{"/srv/git/shop", "/srv/git/shop.git", false},
		{"", "https://git.example.com/team/shop", false},
	} {
		if got := Granted([]string{tc.grant}, tc.repo); got != tc.want {
			t.Errorf("grant %q, repository %q: got %v", tc.grant, tc.repo, got)
		}
	}
}

func TestABadURLIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "is empty",
		"shop":                                  "not a repository's URL",
		"github.com/team/shop":                  "not a repository's URL",
		"ext::sh -c id":                         "not a repository's URL",
		"ftp://example.com/shop":                "not a repository's URL",
		"-oProxyCommand=x:shop":                 "not a repository's URL",
		"https://example.com":                   "no repository on it",
		"https://example.com/shop?x=1":          "more than a server",
		"https://example.com/a\nb":              "control character",
		"https://ada:hunter2@example.com/shop":  "holds a login",
		"https://hunter2@example.com/shop":      "holds a login",
		"https://ada:hunter2%@example.com/shop": "cannot be read",
	} {
		_, err := Parse(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestBranchNames(t *testing.T) {
	for name, good := range map[string]bool{
		"heddle/nightly": true, "fix-é": true, "v1.2": true,
		"": false, "-f": false, "a b": false, "a..b": false, "a/": false, "a.lock": false, "a/.b": false,
		"HEAD": false, "refs/heads/main": false, "a:main": false,
	} {
		if err := CheckBranch(name); (err == nil) != good {
			t.Errorf("%q: got %v", name, err)
		}
	}
}
