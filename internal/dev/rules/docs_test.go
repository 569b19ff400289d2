package rules

import (
	"cmp"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestGuaranteesNameTestsThatExist(t *testing.T) {
	exists := map[string]bool{}
	for name, text := range projectFiles(t, ".go", ".txt") {
		exists[strings.TrimPrefix(name, "internal/dev/e2e/testdata/")] = true
		for _, test := range regexp.MustCompile(`(?m)^func (Test\w+)`).FindAllStringSubmatch(text, -1) {
			exists[test[1]] = true
		}
	}
	for _, page := range []string{"docs/guarantees.md", "docs/reference/limits.md", "docs/reference/repositories.md"} {
		named := regexp.MustCompile("`(Test\\w+|[\\w-]+\\.txt)`").FindAllStringSubmatch(projectFiles(t, ".md")[page], -1)
		if len(named) == 0 {
			t.Fatalf("%s names no test", page)
		}
		for _, test := range named {
			if !exists[test[1]] {
				t.Errorf("%s names %s, which does not exist", page, test[1])
			}
		}
	}
}

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	pages := projectFiles(t, ".md")
	link, heading, mark := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile(`(?m)^#+ (.+)`), regexp.MustCompile(`[^\w -]`)
	linked := map[string]bool{"docs/README.md": true}
	for name, text := range pages {
		if strings.HasPrefix(name, "internal/") {
			continue
		}
		for _, found := range link.FindAllStringSubmatch(text, -1) {
			target, anchor := path.Join(path.Dir(name), cmp.Or(found[1], path.Base(name))), found[2]
			linked[target] = linked[target] || name == "docs/README.md"
			_, err := os.Stat("../../../" + target)
			if err != nil || anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool {
				return strings.ReplaceAll(mark.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
			}) {
				t.Errorf("%s links to %s#%s, which does not exist", name, target, anchor)
			}
		}
	}
	for name := range pages {
		if strings.HasPrefix(name, "docs/") && !linked[name] {
			t.Errorf("docs/README.md does not list %s", name)
		}
	}
}
