package runner

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/repo"
	"github.com/heddle-run/heddle/internal/forge"
	"github.com/heddle-run/heddle/runner/internal/repos"
)

const maxGrants = 1000

// grants gives a laptop's runner any URL, unless others than its user could ask it for one.
func (c *Config) grants() repos.Grants {
	return repos.Grants{Prefixes: c.Repos, Any: c.Laptop != nil && c.Laptop.IdentityFile == ""}
}

// openForges checks the grants, and returns the credentials that the runner uses for them.
func openForges(ctx context.Context, cfg *Config) (_ *forge.Forges, inUse []mask.Secret, _ error) {
	if len(cfg.Repos) > maxGrants {
		return nil, nil, configErrorf("--repo: a runner has at most %d grants; give a shorter prefix", maxGrants)
	}
	for _, grant := range cfg.Repos {
		if _, err := repo.ParsePrefix(grant); err != nil {
			return nil, nil, configErrorf("--repo: %w", err)
		}
	}
	hosts, err := forge.ParseHosts(cfg.Forges)
	if err != nil {
		return nil, nil, configError{err}
	}
	forges, prefixes := forge.New(hosts, os.Getenv), cfg.Repos
	if cfg.Laptop != nil && cfg.Laptop.Repo != "" {
		prefixes = append(slices.Clone(prefixes), cfg.Laptop.Repo)
	}
	if len(prefixes) == 0 {
		return forges, nil, nil
	}
	for _, prefix := range prefixes {
		if name := forges.TokenVariable(prefix); name != "" {
			inUse = append(inUse, mask.Secret{Name: name, Value: strings.TrimSpace(os.Getenv(name))})
		}
	}
	return forges, append(inUse, repos.GitSecrets(ctx)...), nil
}
