package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// This file has `a && b` as a statement of its own, where -e passes over a failure of a. That is
// right for `[ -f x ] && cat x`, and turns `make && make test` green.

// chain makes each link fail the script that is not a question. `a && b` becomes
//
//	{ if a; then b; else (exit $?); fi; }
//
// which has the same status, and is spared by -e only where any command would be. A link with
// commands inside it stands before the `if`, since -e would pass over those too.
func (e *editor) chain(stmt *syntax.Stmt) {
	links, operators := split(stmt, isChain)
	last := links[len(links)-1]
	opened := 0
	for i, link := range links[:len(links)-1] {
		question := e.isQuestion(link)
		if question && e.maySkip(link, links[i+1:]) || e.isAnswer(links[i+1]) || e.isAnswer(last) {
			e.statement(link, true)
			continue
		}
		if question {
			e.assertions++
		}
		opening, operator := "{ ", "; if { (exit $?); } 2>/dev/null; then "
		tested := question || e.isPlain(link) || isTestedPipeline(link) || strings.Contains(e.text(links[i+1]), "PIPESTATUS")
		if e.isCheck && hidesLines(link) {
			tested = false
		}
		if tested {
			opening, operator = "{ if ", "; then "
		}
		e.add(offsetOf(link.Pos()), e.unlessFalse(link)+opening)
		e.statement(link, tested)
		e.replace(offsetOf(operators[i]), len("&&"), operator)
		opened++
	}
	e.statement(last, false)
	e.add(endOf(last), strings.Repeat("; else (exit $?); fi; }", opened))
}

// preparations are commands that judge nothing, so that a check loses nothing without them.
var preparations = strings.Fields(`. source export unset set cd mkdir rm cp mv ln touch chmod kill`)

// maySkip reports whether a question that says no may skip the rest of its line. In a check it
// is likelier to be an assertion, as in `test -z "$(gofmt -l .)" && go test`, and a wrong guess turns that green.
func (e *editor) maySkip(question *syntax.Stmt, rest []*syntax.Stmt) bool {
	last := rest[len(rest)-1]
	if !e.isCheck || isCall(question.Cmd, "true", "false") || e.fails(last) {
		return true
	}
	return prepares(endingOf(last).Cmd) && !slices.ContainsFunc(rest, doesWork)
}

func prepares(node syntax.Node) bool {
	_, declares := node.(*syntax.DeclClause) // To the parser, that is what export is.
	return declares || isCall(node, preparations...)
}

// doesWork reports whether stmt has a command that may be a test, as `go test && rm cover.out` has.
func doesWork(stmt *syntax.Stmt) (found bool) {
	syntax.Walk(stmt, func(node syntax.Node) bool {
		inner, isStmt := node.(*syntax.Stmt)
		if !isStmt {
			_, isWord := node.(*syntax.Word)
			return !isWord
		}
		if call, simple := inner.Cmd.(*syntax.CallExpr); simple && len(call.Args) > 0 {
			found = found || !prepares(call) && !asks(inner) && !isCall(call, "echo", "printf")
		}
		return true
	})
	return found
}

// endingOf returns the command that ends stmt, inside any brackets and after any &&.
func endingOf(stmt *syntax.Stmt) *syntax.Stmt {
	if subshell, is := stmt.Cmd.(*syntax.Subshell); is && len(subshell.Stmts) > 0 {
		return endingOf(subshell.Stmts[len(subshell.Stmts)-1])
	}
	if isChain(stmt) {
		return endingOf(stmt.Cmd.(*syntax.BinaryCmd).Y)
	}
	if last := lastOf(stmt); last != stmt {
		return endingOf(last)
	}
	return stmt
}

// isPlain reports whether stmt calls something from outside the script. That may not be written for -e, as nvm is not.
func (e *editor) isPlain(stmt *syntax.Stmt) bool {
	call, simple := stmt.Cmd.(*syntax.CallExpr)
	return simple && len(call.Args) > 0 && e.functions[call.Args[0].Lit()] == nil
}

// isTestedPipeline reports whether the script asks the last part of a pipeline. Nobody asks tee or tail.
func isTestedPipeline(stmt *syntax.Stmt) bool {
	return isPipeline(stmt) && !isCall(stmt.Cmd.(*syntax.BinaryCmd).Y.Cmd, "tee", "tail")
}

// hidesLines reports whether stmt is like `go test | grep -v "no test files"`, whose grep passes when tests fail.
func hidesLines(stmt *syntax.Stmt) bool {
	if stmt.Negated || !isPipeline(stmt) {
		return false
	}
	call, simple := stmt.Cmd.(*syntax.BinaryCmd).Y.Cmd.(*syntax.CallExpr)
	return simple && isCall(call, "grep", "egrep") && hasWord(call, "-v", "-vE", "-Ev") && !hasWord(call, "-q")
}

// unlessFalse goes before a variable alone. Only its value tells `$verbose && echo` from `"$test" && echo`.
func (e *editor) unlessFalse(stmt *syntax.Stmt) string {
	call, simple := stmt.Cmd.(*syntax.CallExpr)
	if !simple || len(call.Args) != 1 || call.Args[0].Lit() != "" || lastSubstitution(call) != nil {
		return ""
	}
	word := e.source[offsetOf(call.Args[0].Pos()):offsetOf(call.Args[0].End())]
	if strings.Contains(word, "\n") {
		return ""
	}
	return "{ case " + word + " in (false) false;; esac; } 2>/dev/null && "
}

func isChain(stmt *syntax.Stmt) bool {
	c, binary := stmt.Cmd.(*syntax.BinaryCmd)
	return binary && c.Op == syntax.AndStmt
}
