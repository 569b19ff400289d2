package shell

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// This file tells, by their look, the commands that only ask from those that work.

// questions are the commands whose failure only means no.
var questions = []string{"test", "[", "true", "false", "grep", "egrep", "fgrep", "rg", "which", "type", "hash", "pgrep"}

func (e *editor) isQuestion(stmt *syntax.Stmt) bool {
	if call, simple := stmt.Cmd.(*syntax.CallExpr); simple && len(call.Args) > 0 {
		// As in `has() { command -v "$1"; }`. A longer function may do work before it asks.
		if body := e.functions[call.Args[0].Lit()]; body != nil {
			if block, is := body.Cmd.(*syntax.Block); is && len(block.Stmts) == 1 && asks(body) {
				return true
			}
		}
	}
	return asks(stmt)
}

func asks(stmt *syntax.Stmt) bool {
	if stmt.Negated {
		return true
	}
	switch c := stmt.Cmd.(type) {
	case *syntax.TestClause, *syntax.ArithmCmd:
		return true
	case *syntax.BinaryCmd:
		return asks(c.Y)
	case *syntax.Block:
		return len(c.Stmts) > 0 && asks(c.Stmts[len(c.Stmts)-1])
	case *syntax.Subshell:
		return len(c.Stmts) > 0 && asks(c.Stmts[len(c.Stmts)-1])
	case *syntax.CallExpr:
		// A comparison that shows the difference is a test of its own.
		if isCall(c, "cmp", "diff") || isCall(c, "git") && hasWord(c, "diff") {
			return hasWord(c, "-q", "-s", "-rq", "-qr", "--quiet", "--brief", "--silent") || discardsOutput(stmt)
		}
		return isCall(c, questions...) ||
			isCall(c, "command") && hasWord(c, "-v") ||
			isCall(c, "kill") && hasWord(c, "-0") ||
			isCall(c, "git") && hasWord(c, "grep", "rev-parse", "show-ref")
	}
	return false
}

func hasWord(call *syntax.CallExpr, words ...string) bool {
	return slices.ContainsFunc(call.Args, func(arg *syntax.Word) bool { return slices.Contains(words, arg.Lit()) })
}

func discardsOutput(stmt *syntax.Stmt) bool {
	return slices.ContainsFunc(stmt.Redirs, func(r *syntax.Redirect) bool {
		return r.Word.Lit() == "/dev/null" && r.Op != syntax.RdrIn && (r.N == nil || r.N.Value == "1")
	})
}

// isAnswer reports whether stmt only acts on the success of what came before it, as in
// `curl … && break` or `lint && clean=yes`.
func (e *editor) isAnswer(stmt *syntax.Stmt) bool {
	call, simple := lastOf(stmt).Cmd.(*syntax.CallExpr)
	switch {
	case !simple:
		return false
	case len(call.Args) == 0:
		return lastSubstitution(call) == nil
	}
	// As in `die() { echo "$1"; exit 1; }`.
	return isCall(call, "exit", "return", "break", "continue") || e.functions[call.Args[0].Lit()] != nil && e.fails(stmt)
}

// fails reports whether stmt ends as `{ echo bad; exit 1; }` does.
func (e *editor) fails(stmt *syntax.Stmt) bool {
	ending := endingOf(stmt)
	if call, simple := ending.Cmd.(*syntax.CallExpr); simple && len(call.Args) > 0 && e.functions[call.Args[0].Lit()] != nil {
		ending = endingOf(e.functions[call.Args[0].Lit()])
	}
	return isCall(ending.Cmd, "exit", "false")
}

// lastOf returns the last statement of a block, or else stmt itself.
func lastOf(stmt *syntax.Stmt) *syntax.Stmt {
	if block, is := stmt.Cmd.(*syntax.Block); is && len(block.Stmts) > 0 {
		return block.Stmts[len(block.Stmts)-1]
	}
	return stmt
}
