package shell

import "mvdan.cc/sh/v3/syntax"

// This file has `a & b & wait` fail when a or b does. By itself, a `wait` that names no job succeeds.

const waitHelper = `
	__heddle_wait() {
		# IFS may not hold a space.
		eval "set -- ${__heddle_jobs-}"
		__heddle_jobs= __heddle_status=0
		for __heddle_job in "$@"; do
			wait "$__heddle_job" || __heddle_status=$?
		done
		wait
		return "$__heddle_status"
	}`

// waitsForAll reports whether a script waits for its jobs, and for none by its id.
func waitsForAll(file *syntax.File) bool {
	byID := contains(file, func(node syntax.Node) bool {
		return isCall(node, "wait") && len(node.(*syntax.CallExpr).Args) > 1
	})
	return calls(file, "wait") && !byID && !calls(file, "pkill", "killall", "disown")
}

// noteJob has a job noted as it starts.
func (e *editor) noteJob(stmt *syntax.Stmt) {
	if e.countsJobs && stmt.Background {
		e.add(offsetOf(stmt.Semicolon)+len("&"), ` { __heddle_jobs="${__heddle_jobs-} $!"; } 2>/dev/null;`)
	}
}

// awaitJobs has a wait look at each. A subshell can wait only for its own.
func (e *editor) awaitJobs(command syntax.Command) {
	switch _, isSubshell := command.(*syntax.Subshell); {
	case !e.countsJobs:
	case isCall(command, "wait"):
		e.replace(offsetOf(command.Pos()), int(command.End().Offset()-command.Pos().Offset()), "{ __heddle_wait; } 2>/dev/null")
	case isSubshell && calls(command, "wait"):
		e.add(offsetOf(command.Pos())+len("("), " { __heddle_jobs=; } 2>/dev/null; ")
	}
}
