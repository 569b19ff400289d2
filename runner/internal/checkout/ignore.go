package checkout

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/core/scope"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// judge returns a git for questions about the tree, with rules as its exclude file.
func (c *Checkout) judge(ctx context.Context, rules string) (tree.Git, error) {
	return c.gitApart(ctx, map[string]string{"config": c.state.Packs.Hash.Config(), "info/exclude": rules})
}

// gitApart returns a git for the tree, in a repository that it first resets to files,
// so that nothing that an attempt has configured can run.
func (c *Checkout) gitApart(ctx context.Context, files map[string]string) (tree.Git, error) {
	files["HEAD"] = tree.OnMainBranch
	// git wants the folders objects and refs, with or without anything in them.
	files["objects/none"] = ""
	files["refs/none"] = ""
	return tree.SealedGit(c.path(judgeDir)).InWorkTree(c.Dir()), resetFolder(ctx, c.path(judgeDir), files)
}

// judgeIgnored returns those of paths that the tree's ignore files, or else rules, ignore.
func (c *Checkout) judgeIgnored(ctx context.Context, rules string, paths []string) (map[string]bool, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	git, err := c.judge(ctx, rules)
	if err != nil {
		return nil, err
	}
	return tree.CheckIgnore(ctx, git, paths, "--no-index")
}

// addedPaths returns what the index of the attempt's repository has and the head lacks.
func (c *Checkout) addedPaths(ctx context.Context) ([]string, error) {
	st, _ := tree.NewFolderCheck(c.Dir()).Lstat(indexFile)
	if st == c.index || st.Kind() != tree.Regular {
		return nil, nil
	}
	git, err := c.judge(ctx, "")
	if err != nil {
		return nil, err
	}
	// The rest of a split index is looked for in the repository that git runs in.
	gitDir := c.Dir() + "/.git"
	files, _ := tree.ReadFolder(gitDir, "")
	for _, f := range files {
		if strings.HasPrefix(f.Path, "sharedindex.") && f.Stamp.Kind() == tree.Regular {
			if err := os.Symlink(gitDir+"/"+f.Path, c.path(judgeDir+"/"+f.Path)); err != nil {
				return nil, err
			}
		}
	}
	git = git.Setenv("GIT_INDEX_FILE="+c.Dir()+"/"+indexFile, "GIT_OBJECT_DIRECTORY="+c.ObjectsDir())
	list, err := git.Run(ctx, "ls-files", "-z")
	if _, damaged := errors.AsType[*exec.ExitError](err); damaged {
		return nil, nil // Then the task's own git knows of no added file either.
	}
	return slices.DeleteFunc(tree.SplitNUL(list), func(path string) bool {
		return c.inHead(path) || manifest.CheckPath(path) != nil
	}), err
}

// splitIgnored takes the new files that are ignored out of found, except under an
// entry of writes that itself names an ignored path.
func (c *Checkout) splitIgnored(
	ctx context.Context, found []difference, writes scope.Scope,
) (kept, dropped []difference, err error) {
	isNew := func(d difference) bool { return !c.inHead(d.path) && !c.state.Overlaid[d.path] }
	var questions []string
	for _, d := range found {
		if isNew(d) {
			questions = append(questions, d.path)
		}
	}
	if len(questions) == 0 {
		return found, nil, nil
	}
	probes := c.probes(writes)
	questions = slices.AppendSeq(questions, maps.Keys(probes))
	ignored, err := c.judgeIgnored(ctx, c.state.IgnoreRules, questions)
	if err != nil {
		return nil, nil, err
	}
	var named scope.Scope
	for probe, entry := range probes {
		if ignored[probe] {
			named = append(named, entry)
		}
	}
	for _, d := range found {
		if isNew(d) && ignored[d.path] && !named.Contains(d.path) {
			dropped = append(dropped, d)
		} else {
			kept = append(kept, d)
		}
	}
	return kept, dropped, nil
}

// probes maps a path to the entry of writes that counts as ignored if the path
// is. A pattern is put to git as if it were a name, so "*.log" is ignored by
// that rule and "src/**" is not. The second probe catches the rule "out/*".
func (c *Checkout) probes(writes scope.Scope) map[string]string {
	probes := map[string]string{}
	folders := tree.NewFolderCheck(c.Dir())
	for _, entry := range writes {
		for _, probe := range []string{unescape(entry), unescape(entry) + "/*"} {
			if manifest.CheckPath(probe) != nil || strings.Trim(probe, "*/") == "" {
				continue
			}
			// git refuses a path below a symlink.
			if _, st, err := folders.Obstacle(probe); err == nil && !st.Exists() {
				probes[probe] = entry
			}
		}
	}
	return probes
}

// unescape drops the backslashes that make pattern characters literal.
func unescape(entry string) string { return strings.NewReplacer(`\\`, `\`, `\`, "").Replace(entry) }
