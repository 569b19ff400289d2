package shell

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// This file keeps a check from passing because a program is missing. To `test -z "$(goimports -l .)"`
// and to `! lint`, that looks like a clean result.

// requirePrograms has stmt fail if one is missing whose failure it would not show. The caller
// adds what it returns at the end of stmt.
func (e *editor) requirePrograms(stmt *syntax.Stmt, tested bool) (closing string) {
	if !e.isCheck || e.forgiven {
		return ""
	}
	programs := unseenPrograms(stmt, tested)
	if len(programs) == 0 || strings.Contains(e.text(stmt), "$?") || looksBack().MatchString(e.text(stmt)) {
		return ""
	}
	var guards string
	for _, program := range programs {
		// To run it has the shell say what is wrong.
		guards += fmt.Sprintf("{ command -v %[1]s; } >/dev/null 2>&1 || { %[1]s; exit 127; }; ", quote(program))
	}
	e.add(offsetOf(stmt.Pos()), "{ "+guards)
	return "; }"
}

func unseenPrograms(stmt *syntax.Stmt, tested bool) (programs []string) {
	_, isClause := stmt.Cmd.(*syntax.TestClause)
	switch {
	case isClause || isCall(stmt.Cmd, "test", "["):
		syntax.Walk(stmt.Cmd, func(node syntax.Node) bool {
			substitution, found := node.(*syntax.CmdSubst)
			if found && len(substitution.Stmts) > 0 {
				programs = append(programs, programsOf(substitution.Stmts[0])...)
			}
			_, isExpansion := node.(*syntax.ParamExp) // ${name:-$(command)} may not run it.
			return !found && !isExpansion
		})
	case stmt.Negated && !tested, tested && isPipeline(stmt):
		return programsOf(stmt)
	}
	return programs
}

// programsOf names those of a command or a pipeline. One whose errors are thrown away is expected to be missing.
func programsOf(stmt *syntax.Stmt) (programs []string) {
	parts, _ := split(stmt, isPipeline)
	for _, part := range parts {
		call, simple := part.Cmd.(*syntax.CallExpr)
		if !simple || len(call.Args) == 0 || len(call.Assigns) > 0 || discardsErrors(part) {
			continue
		}
		if name := call.Args[0].Lit(); name != "" && !strings.ContainsAny(name, `\~*?[`) {
			programs = append(programs, name)
		}
	}
	return programs
}

func discardsErrors(stmt *syntax.Stmt) bool {
	return slices.ContainsFunc(stmt.Redirs, func(r *syntax.Redirect) bool {
		isErrors := r.N != nil && r.N.Value == "2"
		return (isErrors || r.Op == syntax.RdrAll) && r.Word.Lit() == "/dev/null" || isErrors && discardsOutput(stmt)
	})
}

// isSearch reports whether stmt is a grep whose errors, such as a folder that is gone, nobody has silenced.
func isSearch(stmt *syntax.Stmt) bool {
	if !isCall(stmt.Cmd, "grep", "egrep", "fgrep") || discardsErrors(stmt) {
		return false
	}
	return !slices.ContainsFunc(stmt.Cmd.(*syntax.CallExpr).Args, func(arg *syntax.Word) bool {
		word := arg.Lit()
		return word == "--no-messages" || strings.HasPrefix(word, "-") && !strings.HasPrefix(word, "--") && strings.Contains(word, "s")
	})
}
