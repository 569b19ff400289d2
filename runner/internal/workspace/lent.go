package workspace

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
)

// lentFolders returns the ignored folders of the user's project that have programs on the
// task's PATH, such as an active .venv. The checkout would cover them.
func (s *snapshot) lentFolders() (lent []string) {
	project, err := os.Stat(s.project)
	if err != nil {
		return nil
	}
	for _, dir := range filepath.SplitList(s.path) {
		relative := pathBelow(project, dir)
		if info, err := os.Stat(dir); err != nil || !info.IsDir() || relative == "" {
			continue
		}
		if top := s.firstAbsent(relative); top != "" && !s.isCheckoutsOwn(top) {
			lent = append(lent, filepath.Join(s.project, top))
		}
	}
	return lent
}

// pathBelow returns the way from a folder to dir, or "". dir may name that folder through a symlink.
func pathBelow(folder os.FileInfo, dir string) (relative string) {
	for dir = filepath.Clean(dir); filepath.IsAbs(dir) && dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, folder) {
			return relative
		}
		relative = filepath.Join(filepath.Base(dir), relative)
	}
	return ""
}

// firstAbsent returns the outermost folder on the way to a path that the checkout lacks, or "".
func (s *snapshot) firstAbsent(relative string) (top string) {
	for name := range strings.SplitSeq(relative, "/") {
		top = path.Join(top, name)
		info, err := os.Lstat(filepath.Join(s.checkout.Dir(), top))
		if err != nil {
			return top
		}
		if !info.IsDir() {
			break
		}
	}
	return ""
}

// isCheckoutsOwn reports whether the run makes a folder itself, or has removed it.
func (s *snapshot) isCheckoutsOwn(dir string) bool {
	folder := scope.Scope{scope.Escape(dir)}
	declared := slices.Concat(s.scopes.Cache, s.scopes.Artifacts, s.scopes.Writes)
	isNamed := slices.ContainsFunc(declared, func(entry string) bool {
		literal, _ := scope.Prefix(entry)
		return folder.Contains(literal)
	})
	wasChanged := slices.ContainsFunc(s.lineage.landings, func(changes manifest.Changeset) bool {
		return slices.ContainsFunc(changes, func(e manifest.Entry) bool { return folder.Contains(e.Path) })
	})
	return isNamed || wasChanged || s.scopes.Cache.Contains(dir) || strings.Contains(s.spec().GetSetup(), path.Base(dir))
}
