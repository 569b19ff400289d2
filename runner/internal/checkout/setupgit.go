package checkout

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/heddle-run/heddle/internal/files/tree"
)

// Every move resets .git. This file has an attempt whose setup is skipped find there
// what setup would have left, such as the hooks that `npm ci` turns on.

// maxGitSetting bounds a file whose text is kept.
const maxGitSetting = 256 << 10

// GitChanges is what setup did under .git.
type GitChanges struct {
	// Settings has the files of configuration that it wrote, by their paths in .git.
	Settings map[string]GitSetting
	// Lost says that it did more, such as to add a tag, which only running it again brings back.
	Lost bool
}

// GitSetting is a file's text before setup and after it.
type GitSetting struct {
	Before, After string
	Perm          uint32
}

func (g GitChanges) any() bool { return g.Lost || len(g.Settings) > 0 }

// gitDir has the files of .git but the index, which git rewrites when it only looks.
type gitDir map[string]gitDirFile

type gitDirFile struct {
	stamp     tree.Stamp
	isSetting bool
	text      string
}

// readGitDir leaves out what it cannot read, which then counts as changed.
func (c *Checkout) readGitDir(ctx context.Context) gitDir {
	root, files := c.Dir()+"/.git", gitDir{}
	if st, _ := tree.Lstat(root); st.Kind() != tree.Directory {
		return files
	}
	_ = tree.Walk(ctx, root, func(path string, st tree.Stamp) (bool, error) {
		if st.Kind() == tree.Directory || path == "index" {
			return st.Kind() == tree.Directory, nil
		}
		file := gitDirFile{stamp: st}
		isSetting := path == "config" || strings.HasPrefix(path, "hooks/") || strings.HasPrefix(path, "info/")
		if isSetting && st.IsFile() && st.Kind() != tree.Symlink && st.Size <= maxGitSetting {
			text, err := os.ReadFile(root + "/" + path)
			file.text = string(text)
			file.isSetting = err == nil
		}
		files[path] = file
		return false, nil
	})
	return files
}

func (before gitDir) changesTo(after gitDir) GitChanges {
	changes := GitChanges{Settings: map[string]GitSetting{}}
	for path, file := range after {
		switch was := before[path]; {
		case file == was:
		case file.isSetting:
			changes.Settings[path] = GitSetting{Before: was.text, After: file.text, Perm: file.stamp.Perm()}
		default:
			changes.Lost = true
		}
	}
	for path := range before {
		if _, found := after[path]; !found {
			changes.Lost = true
		}
	}
	return changes
}

// RedoGitChanges does to a fresh .git what setup did to it. If it cannot, it does
// nothing, and setup has to run.
func (c *Checkout) RedoGitChanges(ctx context.Context) (done bool, _ error) {
	return c.redo(ctx, c.made.Git)
}

func (c *Checkout) redo(ctx context.Context, changes GitChanges) (done bool, _ error) {
	if changes.Lost || len(changes.Settings) == 0 {
		return !changes.Lost, nil
	}
	now := c.readGitDir(ctx)
	for path, setting := range changes.Settings {
		if now[path].text != setting.Before {
			return false, nil
		}
	}
	for path, setting := range changes.Settings {
		full := c.Dir() + "/.git/" + path
		err := os.MkdirAll(filepath.Dir(full), 0o755)
		if err == nil {
			err = os.WriteFile(full, []byte(setting.After), os.FileMode(setting.Perm).Perm())
		}
		if err != nil {
			return false, fmt.Errorf("restore what setup did to .git: %w", err)
		}
	}
	return true, nil
}
