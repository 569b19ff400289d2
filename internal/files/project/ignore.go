package project

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	"github.com/heddle-run/heddle/internal/files/tree"
)

// globalIgnoreFile returns the path of the user's own ignore file.
func globalIgnoreFile(ctx context.Context, g tree.Git) (string, error) {
	file, set, err := g.Ask(ctx, "config", "--path", "--get", "core.excludesFile")
	if set || err != nil {
		return file, err
	}
	return usualGitFile("ignore"), nil
}

// usualGitFile returns where git looks for a file of the user's that no setting names.
func usualGitFile(name string) string {
	if dir := os.Getenv("XDG_CONFIG_HOME"); dir != "" {
		return filepath.Join(dir, "git", name)
	}
	return filepath.Join(os.Getenv("HOME"), ".config", "git", name)
}

// outsideRules gathers the rules that apply to subfolder of the repository at
// top from outside it, weakest first, as one ignore file for that subfolder.
// Each of files applies at top, and may be relative to it.
func outsideRules(top, subfolder string, files ...string) string {
	var rules strings.Builder
	add := func(file, below string) {
		text, _ := os.ReadFile(pathFrom(top, file)) // git, too, passes over an ignore file that it cannot read.
		for line := range strings.Lines(strings.TrimPrefix(string(text), "\uFEFF")) {
			for _, rule := range rebaseRule(strings.TrimRight(line, "\r\n"), below) {
				rules.WriteString(rule + "\n")
			}
		}
	}
	for _, file := range files {
		add(file, subfolder)
	}
	// Like git, it follows no symlink of the repository's, which could lead to any file of the host.
	addOwn := func(file, below string) {
		if st, _ := tree.Lstat(filepath.Join(top, file)); st.Kind() != tree.Symlink {
			add(file, below)
		}
	}
	if subfolder != "" {
		addOwn(".gitignore", subfolder)
	}
	for parent := range manifest.Parents(subfolder) {
		addOwn(parent+"/.gitignore", subfolder[len(parent)+1:])
	}
	return rules.String()
}

// rebaseRule returns the rules that mean in subfolder what rule means above it.
func rebaseRule(rule, subfolder string) []string {
	if strings.TrimSpace(rule) == "" || strings.HasPrefix(rule, "#") {
		return nil
	}
	pattern, negated := strings.CutPrefix(rule, "!")
	if !strings.HasSuffix(pattern, `\ `) {
		pattern = strings.TrimRight(pattern, " ")
	}
	pattern, foldersOnly := strings.CutSuffix(pattern, "/")
	if subfolder == "" || !strings.Contains(pattern, "/") { // It applies at every depth.
		return []string{rule}
	}
	var rules []string
	for _, rest := range remainders(strings.Split(strings.TrimPrefix(pattern, "/"), "/"), strings.Split(subfolder, "/")) {
		rest = "/" + rest
		if negated {
			rest = "!" + rest
		}
		if foldersOnly {
			rest += "/"
		}
		rules = append(rules, rest)
	}
	return rules
}

// remainders returns what can be left of a pattern once it has matched folders.
func remainders(pattern, folders []string) []string {
	positions := []int{0}
	for _, folder := range folders {
		var next []int
		for _, i := range positions {
			for ; i < len(pattern) && pattern[i] == "**"; i++ {
				next = append(next, i)
			}
			if i < len(pattern) {
				if ok, _ := path.Match(strings.ReplaceAll(pattern[i], "[!", "[^"), folder); ok {
					next = append(next, i+1)
				}
			}
		}
		slices.Sort(next)
		positions = slices.Compact(next)
	}
	var rests []string
	for _, i := range positions {
		if i < len(pattern) {
			rests = append(rests, strings.Join(pattern[i:], "/"))
		}
	}
	return rests
}
