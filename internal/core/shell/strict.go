package shell

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/heddle-run/heddle/internal/base/lazy"
)

// editor walks a script, and collects the text to add to it.
type editor struct {
	source      string
	isCheck     bool
	descriptors descriptors
	// kills says that the script may signal $!, which then has to stay the command's own id.
	kills bool
	// bash says that `time` is a keyword. To an sh it may be a program, and so the start of a pipeline's first part.
	bash bool
	// sharesFunctions says that another shell, which lacks the helpers, may run the script's functions.
	sharesFunctions bool
	// readsParts says that the script looks at the statuses in a pipeline itself.
	readsParts bool
	// countsJobs says that a wait is to fail if a job has. A script that ends its own jobs expects that.
	countsJobs bool
	// forgiven says that the statement at hand may fail, as before `|| true`.
	forgiven bool
	// functions has the body of each that the script defines.
	functions map[string]*syntax.Stmt

	additions []addition
	pipelines int
	// assertions counts the questions that have to say yes.
	assertions int
	lenient    bool
}

type addition struct {
	offset int
	// replaces is how many bytes of the script it stands for.
	replaces int
	text     string
}

func makeStrict(script Script, file *syntax.File, language, progress string) (string, []step, error) {
	source := script.Text
	free := freeDescriptors(source)
	e := &editor{
		source:          source,
		isCheck:         script.IsCheck,
		kills:           killWord().MatchString(source),
		bash:            language == "bash",
		sharesFunctions: functionSharing().MatchString(source),
		readsParts:      strings.Contains(source, "PIPESTATUS"),
		functions:       functionsIn(file),
	}
	e.countsJobs = waitsForAll(file) && !e.kills && !e.sharesFunctions
	if len(free) >= 2 {
		e.descriptors = descriptors{reports: free[0], output: free[1]}
	}
	var steps []step
	for i, stmt := range file.Stmts {
		if len(file.Stmts) > 1 && !looksBack().MatchString(e.text(stmt)) {
			e.add(offsetOf(stmt.Pos()), aside(fmt.Sprint("__heddle_at ", i)))
		}
		pipelines, assertions := e.pipelines, e.assertions
		e.listed(file.Stmts, i, false)
		steps = append(steps, step{
			line: int(stmt.Pos().Line()), text: e.excerpt(stmt), exits: calls(stmt, "exit"),
			pipeline: e.pipelines > pipelines,
			// As the last line, it fails in any shell.
			asserts: e.assertions > assertions && (i < len(file.Stmts)-1 || !isChain(stmt)),
		})
	}
	if e.pipelines > 0 && len(free) < 2 {
		return "", nil, errors.New("uses so many file descriptors that its pipelines cannot be checked: leave two of 3 to 9 unused")
	}
	if e.pipelines > 0 && lastPipe().MatchString(source) {
		return "", nil, errors.New("sets lastpipe, with which its pipelines cannot be checked: " +
			"take that out, and write `b < <(a)` where b sets variables")
	}

	var out strings.Builder
	if e.bash {
		out.WriteString(oneLine(bashHelper))
	} else {
		out.WriteString(bashGuard(source, file))
	}
	if len(steps) > 1 {
		fmt.Fprintf(&out, oneLine(progressHelper), quote(progress))
	}
	if e.countsJobs {
		out.WriteString(oneLine(waitHelper))
	}
	if e.lenient {
		out.WriteString(oneLine(lenientHelper))
	}
	if e.pipelines > 0 {
		out.WriteString(e.descriptors.helpers())
	}
	return out.String() + "set -e; " + e.edited(), steps, nil
}

// edited returns the script with the additions.
func (e *editor) edited() string {
	var out strings.Builder
	slices.SortStableFunc(e.additions, func(a, b addition) int { return cmp.Compare(a.offset, b.offset) })
	from := 0
	for _, a := range e.additions {
		out.WriteString(e.source[from:a.offset] + a.text)
		from = a.offset + a.replaces
	}
	return out.String() + e.source[from:]
}

var (
	descriptorUse = lazy.Regexp(`\b([3-9])[<>]|(?:[<>]& *|/fd/)([3-9])\b`)
	// These are of the command just before, so nothing may come between.
	looksBack = lazy.Regexp(`PIPESTATUS|\$\{?_\b`)
	// By its text, since it often stands in the quotes of a trap.
	killWord        = lazy.Regexp(`\bkill\b`)
	functionSharing = lazy.Regexp(`\b(export|declare|typeset) +-[a-z]*f`)
	lastPipe        = lazy.Regexp(`\bshopt +-s[a-z_ ]* lastpipe\b`)
)

// freeDescriptors puts those last that a sourced file is likeliest to use.
func freeDescriptors(source string) []int {
	free := []int{7, 8, 6, 5, 4, 9, 3}
	for _, match := range descriptorUse().FindAllStringSubmatch(source, -1) {
		used, _ := strconv.Atoi(match[1] + match[2])
		free = slices.DeleteFunc(free, func(descriptor int) bool { return descriptor == used })
	}
	return free
}

func (e *editor) add(offset int, text string) { e.replace(offset, 0, text) }

func (e *editor) replace(offset, length int, text string) {
	e.additions = append(e.additions, addition{offset, length, text})
}

func (e *editor) text(stmt *syntax.Stmt) string { return e.source[offsetOf(stmt.Pos()):endOf(stmt)] }

func (e *editor) excerpt(stmt *syntax.Stmt) string {
	const longest = 80
	first, _, more := strings.Cut(e.text(stmt), "\n")
	if more || len(first) > longest {
		first = strings.ToValidUTF8(first[:min(len(first), longest)], "") + "…"
	}
	return "`" + first + "`"
}

// In what follows, tested says that the script itself looks at a status, so
// that the shell's own rules hold.

func (e *editor) list(stmts []*syntax.Stmt, tested bool) {
	for i := range stmts {
		e.listed(stmts, i, tested)
	}
}

func (e *editor) listed(stmts []*syntax.Stmt, i int, tested bool) {
	partsAreRead := isPipeline(stmts[i]) && i+1 < len(stmts) && strings.Contains(e.text(stmts[i+1]), "PIPESTATUS")
	e.noteJob(stmts[i])
	e.statement(stmts[i], tested || partsAreRead)
}

func (e *editor) statement(stmt *syntax.Stmt, tested bool) {
	for _, redirect := range stmt.Redirs {
		e.substitutions(redirect, nil)
	}
	if closing := e.requirePrograms(stmt, tested); closing != "" {
		defer e.add(endOf(stmt), closing)
	}
	switch {
	case stmt.Negated && !tested && e.isCheck && isSearch(stmt):
		// Only the status 1 says that nothing was found.
		e.replace(offsetOf(stmt.Pos()), len("!"), "{ if ")
		e.command(stmt.Cmd, true)
		e.add(endOf(stmt), "; then { false; } 2>/dev/null; else { [ $? = 1 ]; } 2>/dev/null; fi; }")
	case stmt.Negated && !tested:
		// -e passes over it, but standing alone it can only be an assertion.
		e.add(offsetOf(stmt.Pos()), "{ ")
		e.command(stmt.Cmd, true)
		e.add(endOf(stmt), " || { false; } 2>/dev/null; }")
	case tested && e.onlyFilters(stmt) && stmt.Negated:
		e.add(offsetOf(stmt.Pos())+len("!"), " ")
		e.pipeline(offsetOf(stmt.Pos())+len("!"), stmt)
	case tested && e.onlyFilters(stmt):
		e.pipeline(offsetOf(stmt.Pos()), stmt)
	case tested || stmt.Background && e.kills:
		e.command(stmt.Cmd, tested)
	case isChain(stmt):
		e.chain(stmt)
	case isPipeline(stmt):
		e.pipeline(offsetOf(stmt.Pos()), stmt)
	case !e.bash && timedPipeline(stmt) != nil:
		e.pipeline(offsetOf(stmt.Pos()), timedPipeline(stmt))
	default:
		e.command(stmt.Cmd, tested)
	}
}

// filters pass their input on, and succeed whatever it is.
var filters = strings.Fields(`tee tail head sed sort uniq cut tr`)

// onlyFilters reports whether stmt is a check's pipeline whose last status says nothing. So what
// `go test | tee log || exit 1` tests is the work before it.
func (e *editor) onlyFilters(stmt *syntax.Stmt) bool {
	if !e.isCheck || e.readsParts || !isPipeline(stmt) {
		return false
	}
	return isCall(stmt.Cmd.(*syntax.BinaryCmd).Y.Cmd, filters...)
}

func (e *editor) pipeline(start int, stmt *syntax.Stmt) {
	parts, _ := split(stmt, isPipeline)
	e.pipelines++
	e.add(start, e.descriptors.openPipeline())
	for i, part := range parts {
		if i > 0 {
			start = offsetOf(part.Pos())
		}
		opening, closing := e.descriptors.openPart(i+1), e.descriptors.closePart()
		if i == len(parts)-1 {
			opening, closing = e.descriptors.openLastPart(), e.descriptors.closePipeline(e.onlyFilters(stmt))
		}
		e.add(start, opening)
		e.statement(part, false)
		e.add(endOf(part), closing)
	}
}

func (e *editor) command(command syntax.Command, tested bool) {
	e.awaitJobs(command)
	switch c := command.(type) {
	case nil:
	case *syntax.BinaryCmd:
		wasForgiven := e.forgiven
		e.forgiven = wasForgiven || c.Op == syntax.OrStmt && !e.fails(c.Y)
		e.statement(c.X, tested || c.Op == syntax.AndStmt || c.Op == syntax.OrStmt)
		e.forgiven = wasForgiven
		e.statement(c.Y, tested)
	case *syntax.Block:
		e.list(c.Stmts, tested)
	case *syntax.Subshell:
		e.list(c.Stmts, tested)
	case *syntax.IfClause:
		for branch := c; branch != nil; branch = branch.Else {
			e.list(branch.Cond, true)
			e.list(branch.Then, tested)
		}
	case *syntax.WhileClause:
		e.list(c.Cond, true)
		e.list(c.Do, tested)
	case *syntax.ForClause:
		e.substitutions(c.Loop, nil)
		e.list(c.Do, tested)
	case *syntax.CaseClause:
		e.substitutions(c.Word, nil)
		for _, item := range c.Items {
			e.list(item.Stmts, tested)
		}
	case *syntax.FuncDecl:
		e.function(c.Body)
	case *syntax.TimeClause:
		if c.Stmt != nil {
			e.statement(c.Stmt, tested)
		}
	case *syntax.CallExpr:
		// An assignment that stands alone has the status of its last substitution.
		var counted *syntax.CmdSubst
		if len(c.Args) == 0 && !tested {
			counted = lastSubstitution(c)
		}
		e.substitutions(c, counted)
	default:
		e.substitutions(c, nil)
	}
}

func (e *editor) function(body *syntax.Stmt) {
	if e.sharesFunctions && hasPipeline(body) {
		switch body.Cmd.(type) {
		case *syntax.Block, *syntax.Subshell:
			e.add(offsetOf(body.Cmd.Pos())+len("{"), " "+e.descriptors.helpers())
		}
	}
	e.statement(body, false)
}

// substitutions edits those in node's own words. The shell drops the status of all but counted.
func (e *editor) substitutions(node syntax.Node, counted *syntax.CmdSubst) {
	syntax.Walk(node, func(node syntax.Node) bool {
		switch s := node.(type) {
		case *syntax.CmdSubst:
			switch {
			case s.TempFile || s.ReplyVar: // ${ command; } runs in the script's own shell.
			case s != counted && s.Backquotes:
				e.relax(s.Stmts, offsetOf(s.Pos())+len("`"))
			case s != counted:
				e.relax(s.Stmts, offsetOf(s.Pos())+len("$("))
			case !e.isEscaped(s):
				e.list(s.Stmts, false)
			}
			return false
		case *syntax.ProcSubst:
			e.relax(s.Stmts, offsetOf(s.Pos())+len("<("))
			return false
		}
		return true
	})
}

// isEscaped reports whether s has an escape between backquotes, which puts the parser's offsets out.
func (e *editor) isEscaped(s *syntax.CmdSubst) bool {
	return s.Backquotes && strings.Contains(e.source[offsetOf(s.Pos()):offsetOf(s.End())], `\`)
}

func (e *editor) relax(stmts []*syntax.Stmt, offset int) {
	// $(< file), $(jobs) and $(trap) work only when they stand alone.
	if len(stmts) == 0 || len(stmts) == 1 && (stmts[0].Cmd == nil || isCall(stmts[0].Cmd, "jobs", "trap")) {
		return
	}
	e.lenient = true
	e.add(offset, aside("__heddle_lenient"))
}
