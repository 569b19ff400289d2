package forge

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/heddle-run/heddle/internal/core/repo"
)

// TokenVariables hold the forges' tokens. No task may have one that is in use.
var TokenVariables = []string{"GITHUB_TOKEN", "GITLAB_TOKEN", "GITEA_TOKEN"}

// kind is what differs between forges, apart from their calls.
type kind struct {
	name, title, variable string
	// public is the host that needs no flag, and sshAlias its other name for ssh.
	public, sshAlias string
	gitUser          string
	hasSubgroups     bool
	// draftPrefix starts a draft's title, if that is how the forge knows one.
	draftPrefix string
	// rest is how long reviews and finished checks are taken to be as they were, unless their
	// pull request changes. It keeps a Look within the forge's quota.
	rest time.Duration
	open func(s *site, path []string) (driver, error)
}

func kinds() []*kind {
	return []*kind{{
		name: "github", title: "GitHub", variable: TokenVariables[0], public: "github.com", sshAlias: "ssh.github.com",
		gitUser: "x-access-token", rest: 5 * time.Minute, open: openGitHub,
	}, {
		name: "gitlab", title: "GitLab", variable: TokenVariables[1], public: "gitlab.com", sshAlias: "altssh.gitlab.com",
		gitUser: "oauth2", hasSubgroups: true, draftPrefix: "Draft: ", rest: time.Minute, open: openGitLab,
	}, {
		name: "gitea", title: "Gitea", variable: TokenVariables[2],
		gitUser: "oauth2", draftPrefix: "WIP: ", open: openGitea,
	}}
}

// Hosts are the forges that a runner was told of. The zero value knows github.com and gitlab.com.
type Hosts struct{ given []host }

type host struct {
	kind    *kind
	address repo.URL
	// displaced marks a public host whose kind's token belongs to another.
	displaced bool
}

// ParseHosts reads the values of --forge, each KIND=URL.
func ParseHosts(flags []string) (Hosts, error) {
	var hosts Hosts
	for _, flag := range flags {
		h, err := parseHost(flag)
		if err != nil {
			return Hosts{}, fmt.Errorf("--forge: %w", err)
		}
		if other, ok := hosts.of(h.kind); ok && other.web() != h.web() {
			return Hosts{}, fmt.Errorf("--forge names both %s and %s, and %s can be the token of only one; "+
				"start a runner for each", other.web(), h.web(), h.kind.variable)
		}
		hosts.given = append(hosts.given, h)
	}
	return hosts, nil
}

func parseHost(flag string) (host, error) {
	const example = "write KIND=URL, as in gitea=https://git.example.com"
	name, text, _ := strings.Cut(flag, "=")
	if name == "forgejo" {
		name = "gitea"
	}
	all := kinds()
	i := slices.IndexFunc(all, func(k *kind) bool { return k.name == name })
	// The flag is not shown, since a URL may hold a password.
	if i < 0 {
		return host{}, errors.New("the kind must be github, gitlab or gitea; " + example)
	}
	if !strings.HasPrefix(text, "https://") && !strings.HasPrefix(text, "http://") {
		return host{}, errors.New("the URL is that of the forge's pages, with https:// or http://; " + example)
	}
	address, err := repo.ParsePrefix(text)
	return host{kind: all[i], address: address}, err
}

func (h Hosts) of(k *kind) (host, bool) {
	i := slices.IndexFunc(h.given, func(given host) bool { return given.kind.name == k.name })
	if i < 0 {
		return host{}, false
	}
	return h.given[i], true
}

// all lists the public hosts last.
func (h Hosts) all() []host {
	all := slices.Clone(h.given)
	for _, k := range kinds() {
		if k.public != "" {
			_, displaced := h.of(k)
			all = append(all, host{kind: k, address: repo.URL{Scheme: "https", Host: k.public}, displaced: displaced})
		}
	}
	return all
}

// web is the URL of the forge's pages, without a slash at its end.
func (h host) web() string { return strings.TrimSuffix(h.address.String(), "/") }

// pathOf returns a repository's path on this forge, if it is there.
func (h host) pathOf(address repo.URL) ([]string, bool) {
	if address.Scheme == "ssh" || address.Scheme == "git" {
		// These have a port of their own, and no subpath.
		name := hostName(address.Host)
		isAlias := h.address.Host == h.kind.public && name == h.kind.sshAlias
		return address.Segments, name == hostName(h.address.Host) || isAlias
	}
	address.Scheme = h.address.Scheme
	if !h.address.Covers(address) {
		return nil, false
	}
	return address.Segments[len(h.address.Segments):], true
}

func hostName(host string) string {
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		return host[:i]
	}
	return host
}
