package rules

import (
	"regexp"
	"strings"
	"testing"
)

func TestGuaranteesNameTestsThatExist(t *testing.T) {
	exists := map[string]bool{}
	for name, text := range projectFiles(t, ".go", ".txt") {
		exists[strings.TrimPrefix(name, "internal/e2e/testdata/")] = true
		for _, test := range regexp.MustCompile(`(?m)^func (Test\w+)`).FindAllStringSubmatch(text, -1) {
			exists[test[1]] = true
		}
	}
	named := regexp.MustCompile("`(Test\\w+|[\\w-]+\\.txt)`").FindAllStringSubmatch(projectFiles(t, ".md")["docs/guarantees.md"], -1)
	if len(named) == 0 {
		t.Fatal("docs/guarantees.md names no test")
	}
	for _, test := range named {
		if !exists[test[1]] {
			t.Errorf("docs/guarantees.md names %s, which does not exist", test[1])
		}
	}
}
