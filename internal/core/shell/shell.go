// Package shell owns how a plan's script is run: by which interpreter, and so
// that it fails when one of its commands does. It does no I/O.
//
// `set -e` does most of that. For pipelines, many an sh lacks pipefail, and
// pipefail is wrong anyway: it fails `yes | head`, and it passes
// `! cmd | grep -q BAD` when cmd fails. So text is added to the script, on the
// lines that it has, and none of its commands is changed or moved.
package shell

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Source is a script, split at its #! line.
type Source struct {
	// Interpreter has the words of that line, or nothing for sh.
	Interpreter []string
	// Head is the text up to the end of that line, and Body the rest.
	Head, Body string
}

// Split finds a script's #! line, which may follow blank space.
func Split(text string) Source {
	rest, found := strings.CutPrefix(strings.TrimLeft(text, " \t\n"), "#!")
	if !found {
		return Source{Body: text}
	}
	line, body, _ := strings.Cut(rest, "\n")
	return Source{Interpreter: strings.Fields(line), Head: text[:len(text)-len(body)], Body: body}
}

// Language names the program that reads the script, past `env` or `busybox` and any options.
func (s Source) Language() string {
	for _, word := range s.Interpreter {
		name := path.Base(word)
		if name != "env" && name != "busybox" && !strings.HasPrefix(word, "-") && !strings.Contains(word, "=") {
			return name
		}
	}
	return "sh"
}

// IsShell reports whether the script is for a shell whose rules Heddle knows.
func (s Source) IsShell() bool {
	return slices.Contains([]string{"sh", "ash", "dash", "bash"}, s.Language())
}

// maxOpenings bounds the parser's recursion.
const maxOpenings = 50_000

// Parse reads shell code in one of the parser's dialects.
func Parse(text string, dialect syntax.LangVariant) (*syntax.File, error) {
	if strings.Count(text, "(")+strings.Count(text, "{") > maxOpenings {
		return nil, fmt.Errorf("more than the limit of %d brackets", maxOpenings)
	}
	return syntax.NewParser(syntax.Variant(dialect)).Parse(strings.NewReader(text), "")
}

// Script is one of a plan's scripts.
type Script struct {
	Text string
	// IsCheck says that it is a verify or a gate, whose success vouches for a change.
	IsCheck bool
}

// Program is a script that is ready to run.
type Program struct {
	// Interpreter is empty for sh.
	Interpreter []string
	Text        string
	// NeedsFile says that it cannot be given to the interpreter with -c.
	NeedsFile bool
	// UsesProgress says that it writes to the progress file.
	UsesProgress bool

	steps []step
}

// step is a statement at the top of a script.
type step struct {
	line int
	text string
	// exits says that it may end the script on purpose.
	exits    bool
	pipeline bool
	// asserts says that it has a question that must say yes, since the script is a check.
	asserts bool
}

// Check refuses a script that Prepare would.
func Check(text string) error {
	if !strings.Contains(text, "|") {
		return nil
	}
	_, err := Prepare(Script{Text: text}, "")
	return err
}

// Prepare makes a script strict. It will note how far it has got in the file
// progress, for Explain.
func Prepare(script Script, progress string) (Program, error) {
	source := Split(script.Text)
	if !source.IsShell() {
		return Program{Interpreter: source.Interpreter, Text: strings.TrimLeft(script.Text, " \t\n"), NeedsFile: true}, nil
	}
	// The interpreter is named on its command line, so only the lines have to stay.
	body := strings.Repeat("\n", strings.Count(source.Head, "\n")) + source.Body
	program := Program{
		Interpreter: slices.DeleteFunc(slices.Clone(source.Interpreter), endsOptions),
		// Such a script may do nothing unless BASH_SOURCE is $0.
		NeedsFile: len(source.Interpreter) > 0 && strings.Contains(body, "BASH_SOURCE"),
	}

	// Where sh is bash, a script for sh may use all of its syntax.
	file, err := Parse(body, syntax.LangBash)
	if err == nil && source.Language() != "bash" {
		if plain := inPlainWords(body, file); plain != body {
			body = plain
			file, err = Parse(body, syntax.LangBash)
		}
	}
	if err != nil {
		file, err = Parse(body, syntax.LangPOSIX)
	}
	switch {
	case err != nil && strings.Contains(body, "|"):
		return program, fmt.Errorf("cannot be read as shell code, so a failure in a pipeline would go unseen (%w): correct it", err)
	case err != nil: // The shell will say what is wrong, or knows better.
		program.Text = "set -e; " + body
	case isOneCommand(file):
		program.Text = body
	default:
		program.UsesProgress = len(file.Stmts) > 1
		script.Text = body
		program.Text, program.steps, err = makeStrict(script, file, source.Language(), progress)
		return program, err
	}
	return program, nil
}

// endsOptions is true of the last word of `#!/bin/sh -`, after which -c would be a file's name.
func endsOptions(word string) bool { return word == "-" || word == "--" }

func isOneCommand(file *syntax.File) bool {
	if len(file.Stmts) != 1 {
		return false
	}
	// Whatever eval and . run is to be strict too.
	call, simple := file.Stmts[0].Cmd.(*syntax.CallExpr)
	if !simple || len(call.Args) == 0 || calls(call, "eval", ".", "source") {
		return false
	}
	return !contains(file, func(node syntax.Node) bool {
		_, substitutes := node.(*syntax.CmdSubst)
		return substitutes
	})
}

// Explain says where a script failed, given what its progress file holds, and
// how to let it go on. It is empty where the exit status says it all.
func (p Program) Explain(progress string) string {
	i, err := strconv.Atoi(cmp.Or(strings.TrimSpace(progress), "0"))
	if err != nil || i < 0 || i >= len(p.steps) {
		return ""
	}
	at, last := p.steps[i], i == len(p.steps)-1
	if at.exits {
		return ""
	}
	var text string
	if len(p.steps) > 1 && (!last || at.line > 1) {
		text = fmt.Sprintf(" at line %d, %s", at.line, at.text)
	}
	switch {
	case at.asserts:
		text += " (in a check, a test on the left of && has to pass; where it may not, write `if`)"
	case at.pipeline:
		text += " (a pipeline fails when any part does; where one may, write `{ part || true; }`)"
	case !last:
		text += " (a script stops when a command fails; where one may, add `|| true`)"
	}
	return text
}
