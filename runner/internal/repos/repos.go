// Package repos owns what a runner does with the repositories that it was granted: the tasks
// that fetch and deliver, and the controller's errands. All of it is safe to repeat.
package repos

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/forge"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/mirror"
	"github.com/heddle-run/heddle/runner/internal/pool"
)

// Access is what a runner may do with repositories. It is safe for concurrent use.
type Access struct {
	forges *forge.Forges
	store  mirror.Store
	// conflicts remembers whether two commits merge, since each look asks again.
	conflicts *lru.Cache[[2]string, bool]
}

// Grants say which repositories a runner may use.
type Grants struct {
	Prefixes []string
	// Any is for a runner that works only for the user who started it.
	Any bool
}

func (g Grants) cover(url string) bool {
	return g.Any || repo.Granted(g.Prefixes, url)
}

const maxKnownMerges = 4096

// New returns the access of a runner that keeps its mirrors in a folder.
func New(grants Grants, forges *forge.Forges, mirrors pool.Caches) *Access {
	a := &Access{forges: forges}
	a.store = mirror.Store{Caches: mirrors, Granted: grants.cover, Login: a.gitLogin}
	a.conflicts, _ = lru.New[[2]string, bool](maxKnownMerges) // It refuses only a size below one.
	return a
}

func (a *Access) gitLogin(url string) (login mirror.Login) {
	if hosted, err := a.forges.Open(url); err == nil {
		login.User, login.Password = hosted.GitLogin()
	}
	return login
}

// GitSecrets returns the credentials that are written in the runner's git configuration.
func GitSecrets(ctx context.Context) []mask.Secret {
	settings, _ := mirror.ReadSettings(ctx) // The first fetch reports a git that does not work.
	return settings.Secrets
}

// inMirror calls use with the mirror of a URL, which is up to date.
func (a *Access) inMirror(ctx context.Context, url string, log mirror.Log, use func(*mirror.Mirror) error) error {
	m, err := a.store.Open(ctx, url, log)
	if err == nil {
		defer m.Close()
		if err = m.Refresh(ctx); err == nil {
			err = use(m)
		}
		err = m.Hide(err)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx) // Not whichever step it happened to interrupt.
	}
	return err
}

// refuse returns a failure that another try would not mend.
func refuse(format string, args ...any) error { return fault.New(fault.Refused, format, args...) }
