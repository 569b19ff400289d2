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
//	if a; then b; else (exit $?); fi
//
// which has the same status, and is spared by -e only where any command would be.
func (e *editor) chain(stmt *syntax.Stmt) {
	links, operators := linksOf(stmt)
	last := links[len(links)-1]
	opened := 0
	for i, link := range links[:len(links)-1] {
		if isQuestion(link) || isAnswer(links[i+1]) {
			e.statement(link, true)
			continue
		}
		e.add(offsetOf(link.Pos()), "if ")
		e.statement(link, true)
		e.replace(offsetOf(operators[i]), len("&&"), "; then ")
		opened++
	}
	e.statement(last, false)
	e.add(endOf(last), strings.Repeat("; else (exit $?); fi", opened))
}

func isChain(stmt *syntax.Stmt) bool {
	c, binary := stmt.Cmd.(*syntax.BinaryCmd)
	return binary && c.Op == syntax.AndStmt
}

// linksOf lists a chain's commands, which the parser nests to the left, and where each && stands.
func linksOf(stmt *syntax.Stmt) (links []*syntax.Stmt, operators []syntax.Pos) {
	for isChain(stmt) {
		pair := stmt.Cmd.(*syntax.BinaryCmd)
		links = append(links, pair.Y)
		operators = append(operators, pair.OpPos)
		stmt = pair.X
	}
	links = append(links, stmt)
	slices.Reverse(links)
	slices.Reverse(operators)
	return links, operators
}

// questions are the commands whose failure only means no.
var questions = []string{
	"test", "[", "true", "false", "grep", "egrep", "fgrep", "rg", "cmp", "diff", "which", "type", "hash", "pgrep",
}

func isQuestion(stmt *syntax.Stmt) bool {
	if stmt.Negated {
		return true
	}
	switch c := stmt.Cmd.(type) {
	case *syntax.TestClause, *syntax.ArithmCmd:
		return true
	case *syntax.BinaryCmd:
		return isQuestion(c.Y)
	case *syntax.Block:
		return len(c.Stmts) > 0 && isQuestion(c.Stmts[len(c.Stmts)-1])
	case *syntax.Subshell:
		return len(c.Stmts) > 0 && isQuestion(c.Stmts[len(c.Stmts)-1])
	case *syntax.CallExpr:
		isFlag := len(c.Args) == 1 && c.Args[0].Lit() == "" // As in `$verbose && echo`.
		return isFlag || isCall(c, questions...) ||
			isCall(c, "command") && hasWord(c, "-v") ||
			isCall(c, "kill") && hasWord(c, "-0") ||
			isCall(c, "git") && (hasWord(c, "grep") || hasWord(c, "diff"))
	}
	return false
}

func hasWord(call *syntax.CallExpr, word string) bool {
	return slices.ContainsFunc(call.Args, func(arg *syntax.Word) bool { return arg.Lit() == word })
}

// isAnswer reports whether stmt only acts on the success of what came before it, as in
// `curl … && break` or `lint && clean=yes`.
func isAnswer(stmt *syntax.Stmt) bool {
	if block, is := stmt.Cmd.(*syntax.Block); is && len(block.Stmts) > 0 {
		stmt = block.Stmts[len(block.Stmts)-1]
	}
	call, simple := stmt.Cmd.(*syntax.CallExpr)
	assigns := simple && len(call.Args) == 0 && lastSubstitution(call) == nil
	return assigns || isCall(stmt.Cmd, "exit", "return", "break", "continue")
}
