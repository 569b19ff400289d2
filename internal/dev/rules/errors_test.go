package rules

import (
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-run/heddle/internal/text/errcode"
)

func TestTheManualListsEveryErrorCodeWithItsFacts(t *testing.T) {
	var listed []string
	row := regexp.MustCompile("(?m)^\\| `([A-Z_]+)` \\|[^|]+\\|(.*)\\|$")
	for _, found := range row.FindAllStringSubmatch(projectFiles(t, ".md")["docs/reference/errors.md"], -1) {
		listed = append(listed, found[1])
		facts := strings.Fields(strings.NewReplacer("`", "", ",", "").Replace(found[2]))
		if code := errcode.Lookup(found[1]); code != nil && !slices.Equal(facts, code.Facts) {
			t.Errorf("docs/reference/errors.md gives %s the facts %v, not %v", code.Reason, facts, code.Facts)
		}
	}
	if slices.Sort(listed); !slices.Equal(listed, errcode.Reasons()) {
		t.Errorf("docs/reference/errors.md lists\n%v\nand the codes are\n%v", listed, errcode.Reasons())
	}
}

// Wrap takes its facts by position, which the compiler cannot check.
func TestEveryErrorCodeIsUsedWithItsFacts(t *testing.T) {
	byName := map[string]*errcode.Code{}
	for _, reason := range errcode.Reasons() {
		byName[strings.ReplaceAll(reason, "_", "")] = errcode.Lookup(reason)
	}
	used := map[*errcode.Code]bool{}
	for name, text := range projectFiles(t, ".go") {
		if !strings.Contains(text, "errcode.") || strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			call, _ := node.(*ast.CallExpr)
			if code := byName[strings.ToUpper(wrappedWith(call))]; code != nil {
				used[code] = true
				if len(call.Args) != 1+len(code.Facts) {
					t.Errorf("%s gives %s %d facts, and it has %v", name, code.Reason, len(call.Args)-1, code.Facts)
				}
			}
		}
	}
	for _, code := range byName {
		if !used[code] {
			t.Errorf("no error has the code %s", code.Reason)
		}
	}
}

// wrappedWith returns NAME for a call of errcode.NAME.Wrap.
func wrappedWith(call *ast.CallExpr) string {
	if call == nil {
		return ""
	}
	if method, ok := call.Fun.(*ast.SelectorExpr); ok && method.Sel.Name == "Wrap" {
		if code, ok := method.X.(*ast.SelectorExpr); ok {
			return code.Sel.Name
		}
	}
	return ""
}
