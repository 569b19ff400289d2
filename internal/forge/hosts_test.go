package forge

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestARepositoryFindsItsForgeAndOnlyThatForgesToken(t *testing.T) {
	const gitea, enterprise = "gitea=https://example.com:8443/git/", "github=https://hub.example.com"
	for _, tc := range []struct {
		flag, url, api, login string
		err                   error
	}{
		{url: "https://github.com/team/shop.git", api: "https://api.github.com/", login: "GITHUB_TOKEN"},
		{url: "git@github.com:team/shop.git", api: "https://api.github.com/"},
		{url: "ssh://git@ssh.github.com:443/team/shop", api: "https://api.github.com/"},
		{url: "http://github.com/team/shop", api: "https://api.github.com/"},
		{url: "https://gitlab.com/team/web/shop", api: "https://gitlab.com/api/", login: "GITLAB_TOKEN"},
		{url: "https://github.com.example.org/team/shop", err: ErrNoForge},
		{url: "https://github.com:8443/team/shop", err: ErrNoForge},
		{url: "/srv/git/shop", err: ErrNoForge},

		{
			flag: gitea, url: "https://example.com:8443/git/team/shop",
			api: "https://example.com:8443/git/api/", login: "GITEA_TOKEN",
		},
		{flag: gitea, url: "ssh://git@example.com:2222/team/shop", api: "https://example.com:8443/git/api/"},
		{flag: gitea, url: "https://example.com/git/team/shop", err: ErrNoForge},
		{flag: gitea, url: "https://example.com:8443/gitweb/team/shop", err: ErrNoForge},

		{
			flag: enterprise, url: "https://hub.example.com/team/shop",
			api: "https://hub.example.com/api/", login: "GITHUB_TOKEN",
		},
		{flag: enterprise, url: "https://github.com/team/shop", err: ErrNoToken},
		{
			flag: "github=https://github.com", url: "https://github.com/team/shop",
			api: "https://api.github.com/", login: "GITHUB_TOKEN",
		},
	} {
		hosts, err := ParseHosts(strings.Fields(tc.flag))
		must(t, err)
		r, err := New(hosts, func(name string) string { return name }).Open(tc.url)
		if !errors.Is(err, tc.err) || (err != nil) != Refused(err) {
			t.Errorf("%s: got %v, want %v", tc.url, err, tc.err)
		}
		if err != nil {
			continue
		}
		if _, login := r.GitLogin(); r.site.api != tc.api || login != tc.login {
			t.Errorf("%s: got the API %s and the login %q", tc.url, r.site.api, login)
		}
	}
	_, err := New(Hosts{}, func(string) string { return "" }).Open("https://gitlab.com/team/shop")
	if !errors.Is(err, ErrNoToken) || !strings.Contains(err.Error(), "set GITLAB_TOKEN") {
		t.Errorf("without a token: %v", err)
	}
}

func TestABadForgeFlagIsRefused(t *testing.T) {
	for flags, want := range map[string]string{
		"https://example.com":                       "github, gitlab or gitea",
		"gitea":                                     "with https://",
		"gitea=git@example.com:team":                "with https://",
		"gitea=https://ada:hunter2@example.com":     "holds a login",
		"gitea=https://a.test gitea=https://b.test": "GITEA_TOKEN can be the token of only one",
	} {
		_, err := ParseHosts(strings.Fields(flags))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}

func TestTheCacheIsBounded(t *testing.T) {
	c, body := newCache(), make([]byte, maxCachedBytes/4)
	for i := range 20 {
		c.put(fmt.Sprint(i/2), answer{header: http.Header{}, body: body})
	}
	if _, ok := c.get("9"); !ok || c.answers.Len() != 4 {
		t.Errorf("it holds %v", c.answers.Keys())
	}
}
