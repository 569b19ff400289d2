// Package repo owns the rules for a repository's URL: how it is compared, and which
// grants cover it.
package repo

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const maxURLBytes = 2048

// URL is a repository's address, or the start of many, taken apart.
type URL struct {
	// Scheme is https, http, ssh, git or file.
	Scheme string
	// Host is in lower case, and has a port unless that is the scheme's own.
	Host string
	// Segments are the parts of the path. The last is without ".git".
	Segments []string
}

var defaultPorts = map[string]string{"https": "443", "http": "80", "ssh": "22", "git": "9418", "file": ""}

// Parse reads a URL as git takes it: with a scheme, as user@host:path, or as an absolute path.
// It refuses what git or a server could take to mean another place than it seems to.
func Parse(text string) (URL, error) {
	u, err := ParsePrefix(text)
	if err == nil && len(u.Segments) == 0 {
		return URL{}, fmt.Errorf("%s names a server, and no repository on it", u)
	}
	return u, err
}

// ParsePrefix is Parse for a grant, which may be a whole server.
func ParsePrefix(text string) (URL, error) {
	parsed, err := split(text)
	if err != nil {
		return URL{}, err
	}
	u := URL{Scheme: parsed.Scheme, Host: strings.ToLower(parsed.Host)}
	u.Host = strings.TrimSuffix(u.Host, ":"+defaultPorts[u.Scheme])
	for segment := range strings.SplitSeq(parsed.Path, "/") {
		if segment == "." || segment == ".." || strings.ContainsAny(segment, `\%`) {
			return URL{}, fmt.Errorf("the URL %q has the part %q, which could lead elsewhere; write the plain path", text, segment)
		}
		if segment != "" {
			u.Segments = append(u.Segments, segment)
		}
	}
	// On a disk, shop and shop.git may be two folders.
	if last := len(u.Segments) - 1; last >= 0 && u.Scheme != "file" {
		u.Segments[last] = strings.TrimSuffix(u.Segments[last], ".git")
	}
	return u, nil
}

func split(text string) (*url.URL, error) {
	const example = "write it as https://HOST/OWNER/NAME.git or git@HOST:OWNER/NAME.git"
	switch {
	case text == "":
		return nil, errors.New("the repository's URL is empty; " + example)
	case len(text) > maxURLBytes:
		return nil, fmt.Errorf("a repository's URL may have at most %d bytes", maxURLBytes)
	case strings.ContainsFunc(text, unicode.IsControl):
		return nil, errors.New("a repository's URL may hold no control character")
	case strings.HasPrefix(text, "/"):
		return &url.URL{Scheme: "file", Path: text}, nil
	}
	whole := text
	if server, path, found := strings.Cut(text, ":"); found && !strings.Contains(server, "/") &&
		!strings.HasPrefix(path, "//") && !strings.HasPrefix(path, ":") {
		whole = "ssh://" + server + "/" + path
	}
	parsed, err := url.Parse(whole)
	if err != nil {
		// Neither the text nor the error is shown, since either may hold a password.
		return nil, errors.New("the repository's URL cannot be read; " + example)
	}
	_, hasPassword := parsed.User.Password()
	_, known := defaultPorts[parsed.Scheme]
	switch {
	case hasPassword || parsed.User != nil && parsed.Scheme != "ssh":
		return nil, fmt.Errorf("the URL of %s%s holds a login, which everyone who reads a run would see; "+
			"leave it out, and give it to git on the runner", parsed.Host, parsed.Path)
	case !known || (parsed.Host == "") != (parsed.Scheme == "file") ||
		strings.HasPrefix(parsed.Host, "-") || strings.HasPrefix(parsed.User.Username(), "-"):
		return nil, fmt.Errorf("%q is not a repository's URL; %s", text, example)
	case strings.ContainsAny(text, "?#") || parsed.RawPath != "":
		return nil, fmt.Errorf("the URL %q has more than a server and a plain path; %s", text, example)
	}
	return parsed, nil
}

// String is the same for all ways to write one URL.
func (u URL) String() string {
	return u.Scheme + "://" + u.Host + "/" + strings.Join(u.Segments, "/")
}

// Covers reports whether u, as a grant, takes in a repository. Only whole segments match.
func (u URL) Covers(repo URL) bool {
	return u.Scheme == repo.Scheme && u.Host == repo.Host && len(u.Segments) <= len(repo.Segments) &&
		slices.Equal(u.Segments, repo.Segments[:len(u.Segments)])
}

// Granted reports whether one of a runner's grants covers a repository.
func Granted(grants []string, repo string) bool {
	u, err := Parse(repo)
	return err == nil && slices.ContainsFunc(grants, func(grant string) bool {
		prefix, err := ParsePrefix(grant)
		return err == nil && prefix.Covers(u)
	})
}

// Key returns a URL in its normal form, or as it is if it cannot be read.
func Key(repo string) string {
	if u, err := Parse(repo); err == nil {
		return u.String()
	}
	return repo
}
