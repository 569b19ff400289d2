// Package forge owns what Heddle asks of GitHub, GitLab, and Gitea or Forgejo: pull requests,
// comments, and the news that starts or steers a run. The rules are written once, over a
// driver for each forge. It keeps nothing but caches, and no token leaves it except by GitLogin.
package forge

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/heddle-run/heddle/internal/core/repo"
)

const maxRepos = 1000

var (
	// ErrNoForge is for any other git server, which can take a branch and nothing more.
	ErrNoForge = errors.New("it is on no forge that this runner knows")
	// ErrNoToken is for a forge that this runner cannot sign in to.
	ErrNoToken = errors.New("this runner has no token for its forge")
)

// Forges are those of one runner. They are safe for concurrent use.
type Forges struct {
	sites []*site
	now   func() time.Time

	mu    sync.Mutex
	repos *lru.Cache[string, *Repo]
}

// New reads the tokens, and makes no request.
func New(hosts Hosts, getenv func(string) string) *Forges {
	f := &Forges{now: time.Now}
	f.repos, _ = lru.New[string, *Repo](maxRepos)
	now := func() time.Time { return f.now() }
	for _, h := range hosts.all() {
		token := ""
		if !h.displaced {
			token = strings.TrimSpace(getenv(h.kind.variable))
		}
		f.sites = append(f.sites, newSite(h, token, now))
	}
	return f
}

// Open finds a repository's forge, and makes no request.
func (f *Forges) Open(repoURL string) (*Repo, error) {
	address, err := repo.Parse(repoURL)
	if err != nil {
		return nil, refusal{err}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if r, ok := f.repos.Get(address.String()); ok {
		return r, nil
	}
	for _, s := range f.sites {
		if path, ok := s.pathOf(address); ok {
			r, err := s.open(address, path)
			if err != nil {
				return nil, refusal{fmt.Errorf("%s: %w", address, err)}
			}
			f.repos.Add(address.String(), r)
			return r, nil
		}
	}
	return nil, refusal{fmt.Errorf("%s: %w; if it is GitHub, GitLab, Gitea or Forgejo, "+
		"start the runner with --forge KIND=URL", address, ErrNoForge)}
}

func (s *site) open(address repo.URL, path []string) (*Repo, error) {
	switch {
	case s.displaced:
		return nil, fmt.Errorf("%w, since %s is for the host that --forge names; use another runner for %s",
			ErrNoToken, s.kind.variable, s.address.Host)
	case s.token == "":
		return nil, fmt.Errorf("%w; set %s where the runner starts", ErrNoToken, s.kind.variable)
	case strings.ContainsFunc(s.token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, fmt.Errorf("%s holds a character that no token has; set it to the token alone", s.kind.variable)
	case len(path) < 2 || len(path) > 2 && !s.kind.hasSubgroups:
		return nil, fmt.Errorf("a repository on %s is %s/OWNER/NAME; check the URL, and that of --forge", s.kind.title, s.web())
	}
	d, err := s.kind.open(s, path)
	if err != nil {
		return nil, err
	}
	return &Repo{site: s, address: address, driver: d, watcher: newWatcher(d, s)}, nil
}

// Repo is a repository on a forge. It is safe for concurrent use.
type Repo struct {
	site    *site
	address repo.URL
	driver  driver
	watcher *watcher
	// writing makes "look, then write" one step, at least within this runner.
	writing sync.Mutex
}

// GitLogin returns what git may send to the repository's own origin. Both are empty unless
// the repository's URL has the forge's scheme, host and port.
func (r *Repo) GitLogin() (user, password string) {
	if r.address.Scheme != r.site.address.Scheme {
		return "", ""
	}
	return r.site.kind.gitUser, r.site.token
}

// failed says what was being done, and to which repository. A nil error stays nil.
func (r *Repo) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s in %s: %w", doing, r.address, cause(err))
}

// Check reports whether the token can do all that a trigger needs. The label may be empty.
func (r *Repo) Check(ctx context.Context, label string) (warnings []string, err error) {
	warnings, err = r.check(ctx, label)
	return warnings, r.failed("check the token", err)
}

func (r *Repo) check(ctx context.Context, label string) ([]string, error) {
	if strings.Contains(label, ",") {
		return nil, refusef("the label %q has a comma, which a forge reads as two labels; choose another", label)
	}
	self, err := r.driver.self(ctx)
	if err != nil {
		return nil, err
	}
	about, err := r.driver.about(ctx)
	if err != nil {
		return nil, err
	}
	if about.archived {
		return nil, refusef("it is archived, and so takes no pull request")
	}
	if !about.mayPush {
		return nil, refusef("%s is that of %s, who may not push; give that account write access",
			r.site.kind.variable, self.name)
	}
	if err := r.driver.checkToken(ctx, self, about); err != nil {
		return nil, err
	}
	if _, err := r.driver.openPull(ctx, about.defaultBranch); err != nil {
		return nil, fmt.Errorf("read pull requests: %w", cause(err))
	}
	var warnings []string
	if _, err := checksOfBranch(ctx, r.driver, about.defaultBranch); Refused(err) {
		warnings = append(warnings, fmt.Sprintf("a red check will start nothing, since checks cannot be read: %v", cause(err)))
	}
	if label == "" {
		return warnings, nil
	}
	if _, err := r.driver.labelled(ctx, label); err != nil {
		return nil, fmt.Errorf("read issues: %w", cause(err))
	}
	exists, err := r.driver.hasLabel(ctx, label)
	if err == nil && !exists {
		warnings = append(warnings, fmt.Sprintf("%s has no label %q yet; nothing fires until an issue has it",
			r.address, label))
	}
	return warnings, err
}

func checksOfBranch(ctx context.Context, d driver, branch string) ([]check, error) {
	tip, err := d.tip(ctx, branch)
	if err != nil {
		return nil, err
	}
	return d.checks(ctx, tip, 0)
}
