package script

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Value is what fills a hole.
type Value struct {
	Text string
	// Outside marks text that the command's author has not seen. It is refused wherever some
	// values would be, and where the command would plainly run it.
	Outside bool
	// Later says that the value is not known yet. Text then stands in the hole as it is, for a second Parse to find.
	Later bool
}

var (
	evaluators = []string{"eval", ".", "source", "trap", "alias"}
	shells     = []string{"sh", "bash", "dash", "zsh", "ksh"}
	// launchers run their first argument.
	launchers = []string{"exec", "command", "nohup", "sudo"}
)

// findCode marks the holes that a statement would take for a command, although they are quoted.
func (s *Script) findCode(statement *syntax.Stmt) {
	if pipe, ok := statement.Cmd.(*syntax.BinaryCmd); ok && pipe.Op == syntax.Pipe && readsCommands(pipe.Y) {
		s.markCode(pipe.X)
	}
	if readsCommands(statement) {
		for _, redirect := range statement.Redirs {
			s.markCode(redirect)
		}
	}
	words := commandOf(statement)
	if len(words) == 0 {
		return
	}
	s.markCode(words[0])
	for i, word := range words[1:] {
		// Only the word after -c is code to a shell. The rest are its arguments.
		option := words[i].Lit()
		isScript := isOneOf(words[0], shells) && (i == 0 || strings.HasPrefix(option, "-") && strings.HasSuffix(option, "c"))
		if isScript || isOneOf(words[0], evaluators) {
			s.markCode(word)
		}
	}
}

func isOneOf(word *syntax.Word, programs []string) bool {
	return word.Lit() != "" && slices.Contains(programs, path.Base(word.Lit()))
}

// commandOf returns the words of a simple command, from its program on.
func commandOf(statement *syntax.Stmt) []*syntax.Word {
	call, ok := statement.Cmd.(*syntax.CallExpr)
	if !ok {
		return nil
	}
	words := call.Args
	for len(words) > 1 && isOneOf(words[0], launchers) {
		words = words[1:]
	}
	return words
}

// readsCommands reports whether a statement is a shell that is given only options, and so runs its input.
func readsCommands(statement *syntax.Stmt) bool {
	words := commandOf(statement)
	return len(words) > 0 && isOneOf(words[0], shells) &&
		!slices.ContainsFunc(words[1:], func(word *syntax.Word) bool { return !strings.HasPrefix(word.Lit(), "-") })
}

func (s *Script) markCode(node syntax.Node) {
	for inner := range syntax.Preorder(node) {
		var text string
		switch inner := inner.(type) {
		case *syntax.Lit:
			text = inner.Value
		case *syntax.SglQuoted:
			text = inner.Value
		}
		for _, i := range s.holesIn(text) {
			s.isCode[i] = true
		}
	}
}
