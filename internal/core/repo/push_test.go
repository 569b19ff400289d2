package repo

import (
	"strings"
	"testing"
)

func TestACIFileMustBeNamed(t *testing.T) {
	const workflow = ".github/workflows/test.yml"
	for _, tc := range []struct {
		folder, path, writes string
		pushed               bool
	}{
		{"", workflow, ".", false},
		{"", workflow, "**", false},
		{"", workflow, "**/*.yml", false},
		{"", workflow, ".github", false},
		{"", workflow, ".github/*/test.yml", false},
		{"", workflow, ". .github/workflows/other.yml", false},
		{"", workflow, ".github/workflows", true},
		{"", workflow, "src .github/workflows/*.yml", true},
		{"", workflow, workflow, true},
		{"", ".GitHub/Workflows/test.yml", ".", false},
		{"", ".github", ".", false},
		{"", ".gitlab-ci.yml", "*.yml", false},
		{"", ".gitlab-ci.yml", ".gitlab-ci.yml", true},
		{"", ".gitea/workflows/a.yaml", ".", false},
		{"", "Jenkinsfile", ".", false},
		{"", ".github/CODEOWNERS", ".", true},
		{"", ".github/workflows.md", ".", true},
		{"docs", workflow, ".", true},
		{".github", "workflows/test.yml", ".", false},
		{".github", "workflows/test.yml", "workflows", true},
	} {
		unnamed := UnnamedCIFiles(tc.folder, []string{tc.path}, strings.Fields(tc.writes))
		if (len(unnamed) == 0) != tc.pushed {
			t.Errorf("%+v: got %q", tc, unnamed)
		}
	}
}

func TestASealHoldsOnlyForItsCommit(t *testing.T) {
	for _, message := range []string{"Fix it", "Fix it\n\nBecause.\n", "Fix it\n\nCo-authored-by: Ada <ada@example.com>"} {
		commit := "tree 11\nparent 22\nauthor A <a> 1 +0000\ncommitter A <a> 1 +0000\n\n" + Seal("11", "22", message)
		if !IsSealed(commit) || strings.Contains(commit, ">\n\n"+sealKey) {
			t.Errorf("this is not sealed, in one block of trailers:\n%s", commit)
		}
		for _, edit := range [][2]string{
			{"tree 11", "tree 12"}, {"parent 22", "parent 23"}, {"parent 22", "parent 22\nparent 33"},
			{"Fix", "Mend"}, {sealKey, "Other: "},
		} {
			if IsSealed(strings.Replace(commit, edit[0], edit[1], 1)) {
				t.Errorf("%q is sealed after %q", message, edit)
			}
		}
	}
}

func TestARelativeURL(t *testing.T) {
	for _, tc := range [][3]string{
		{"https://example.com/team/shop.git", "../lib.git", "https://example.com/team/lib.git"},
		{"https://example.com/team/shop/", "./../../other/lib", "https://example.com/other/lib"},
		{"git@example.com:team/shop", "../../other/lib", "git@example.com:other/lib"},
		{"/srv/git/shop", "./lib", "/srv/git/shop/lib"},
		{"/srv/git/shop", "https://example.com/lib", "https://example.com/lib"},
	} {
		if got := Relative(tc[0], tc[1]); got != tc[2] {
			t.Errorf("%q: got %q", tc, got)
		}
	}
}
