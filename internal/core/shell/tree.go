package shell

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// This file answers questions about a parsed script.

func offsetOf(pos syntax.Pos) int { return int(pos.Offset()) }

// endOf is where a statement's last word ends. Its own End would take in the
// separator after it, and the text of its here-documents.
func endOf(stmt *syntax.Stmt) (end int) {
	switch c := stmt.Cmd.(type) {
	case nil:
	case *syntax.BinaryCmd:
		end = endOf(c.Y)
	case *syntax.FuncDecl:
		end = endOf(c.Body)
	case *syntax.TimeClause:
		end = offsetOf(c.End())
		if c.Stmt != nil {
			end = endOf(c.Stmt)
		}
	default:
		end = offsetOf(c.End())
	}
	for _, redirect := range stmt.Redirs {
		end = max(end, offsetOf(redirect.Word.End()))
	}
	return max(end, offsetOf(stmt.Pos()))
}

func isPipeline(stmt *syntax.Stmt) bool {
	c, binary := stmt.Cmd.(*syntax.BinaryCmd)
	return binary && (c.Op == syntax.Pipe || c.Op == syntax.PipeAll)
}

func hasPipeline(root syntax.Node) bool {
	return contains(root, func(node syntax.Node) bool {
		stmt, isStmt := node.(*syntax.Stmt)
		return isStmt && isPipeline(stmt)
	})
}

// timedPipeline returns the `a | b` of `time a | b`, or nil.
func timedPipeline(stmt *syntax.Stmt) *syntax.Stmt {
	if c, timed := stmt.Cmd.(*syntax.TimeClause); timed && c.Stmt != nil && isPipeline(c.Stmt) {
		return c.Stmt
	}
	return nil
}

// split lists the commands of a pipeline or a chain, which the parser nests to the left, and where each operator stands.
func split(stmt *syntax.Stmt, isJoined func(*syntax.Stmt) bool) (parts []*syntax.Stmt, operators []syntax.Pos) {
	for isJoined(stmt) {
		pair := stmt.Cmd.(*syntax.BinaryCmd)
		parts = append(parts, pair.Y)
		operators = append(operators, pair.OpPos)
		stmt = pair.X
	}
	parts = append(parts, stmt)
	slices.Reverse(parts)
	slices.Reverse(operators)
	return parts, operators
}

func contains(root syntax.Node, match func(syntax.Node) bool) (found bool) {
	syntax.Walk(root, func(node syntax.Node) bool {
		found = found || node != nil && match(node)
		return !found
	})
	return found
}

func isCall(node syntax.Node, names ...string) bool {
	call, simple := node.(*syntax.CallExpr)
	return simple && len(call.Args) > 0 && slices.Contains(names, call.Args[0].Lit())
}

// calls reports whether one of these commands stands anywhere in root.
func calls(root syntax.Node, names ...string) bool {
	return contains(root, func(node syntax.Node) bool { return isCall(node, names...) })
}

func lastSubstitution(root syntax.Node) (last *syntax.CmdSubst) {
	syntax.Walk(root, func(node syntax.Node) bool {
		substitution, found := node.(*syntax.CmdSubst)
		if found {
			last = substitution
		}
		return !found
	})
	return last
}

func functionsIn(root syntax.Node) map[string]*syntax.Stmt {
	bodies := map[string]*syntax.Stmt{}
	syntax.Walk(root, func(node syntax.Node) bool {
		if function, is := node.(*syntax.FuncDecl); is && function.Name != nil {
			bodies[function.Name.Value] = function.Body
		}
		return true
	})
	return bodies
}
