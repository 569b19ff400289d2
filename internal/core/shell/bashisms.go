package shell

import (
	"fmt"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// This file has the bash that people write for sh, and that dash misreads without failing. To dash,
// `npm test &>log` is a job in the background, and `if [[ … ]]` a missing command, which means no.

// inPlainWords respells `&>` and `[ a == b ]`, so that every sh takes them as bash does.
func inPlainWords(source string, file *syntax.File) string {
	e := &editor{source: source}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.CmdSubst:
			return !e.isEscaped(n)
		case *syntax.Redirect:
			if n.Op == syntax.RdrAll || n.Op == syntax.AppAll {
				e.replace(offsetOf(n.OpPos), len("&"), " ")
				e.add(offsetOf(n.Word.End()), " 2>&1")
			}
		case *syntax.CallExpr:
			for i := 2; isCall(n, "[", "test") && i < len(n.Args)-1; i++ {
				// After another operator it is a value.
				if n.Args[i].Lit() == "==" && !strings.HasSuffix(n.Args[i-1].Lit(), "=") {
					e.replace(offsetOf(n.Args[i].Pos()), len("="), "")
				}
			}
		}
		return true
	})
	return e.edited()
}

// bashGuard returns code that fails where sh lacks a test that the script has, or else nothing.
func bashGuard(source string, file *syntax.File) string {
	var keyword, probe string
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node.(type) {
		case *syntax.TestClause:
			keyword, probe = "[[", "[[ a ]]"
		case *syntax.ArithmCmd:
			keyword, probe = "((", "((1))"
		}
		return true
	})
	// A script that asks which shell it has may never come to that line.
	if keyword == "" || strings.Contains(source, "BASH_VERSION") {
		return ""
	}
	message := "heddle: this machine's sh has no " + keyword + ": start the script with #!/bin/bash"
	return fmt.Sprintf("{ %s; } 2>/dev/null || { echo %s >&2; exit 2; }; ", probe, quote(message))
}
