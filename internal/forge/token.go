package forge

import "github.com/heddle-run/heddle/internal/core/repo"

// TokenVariable names the variable whose token is used for the repositories that start with
// a prefix. It is empty if they are on no forge, or there is no token.
func (f *Forges) TokenVariable(prefix string) string {
	address, err := repo.ParsePrefix(prefix)
	for _, s := range f.sites {
		// A grant may be wider than a forge that lies below a path.
		if _, isOn := s.pathOf(address); err == nil && s.token != "" && (isOn || address.Covers(s.address)) {
			return s.kind.variable
		}
	}
	return ""
}
