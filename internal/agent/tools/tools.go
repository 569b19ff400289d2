// Package tools owns what Heddle knows about agent command-line tools: how each
// is launched, and how its output is judged and shown. It starts no process.
//
// Every tool gets its prompt on stdin, which is then closed.
package tools

import (
	"io"
	"maps"
	"slices"
	"strings"

	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// MaxAnswer is the size of the longest answer. A longer one fails its attempt.
const MaxAnswer = 4 << 20

// adapter is one kind of tool.
type adapter interface {
	start(Request) (*Session, error)
	render(io.Writer) io.WriteCloser
}

var known = map[string]adapter{"opencode": opencode, "kilo": kilo}

// Known returns the names of the tools that have an adapter of their own, sorted.
func Known() []string { return slices.Sorted(maps.Keys(known)) }

func adapterFor(tool string) adapter {
	if a, ok := known[tool]; ok {
		return a
	}
	return generic{name: tool}
}

// Request is one use of a tool.
type Request struct {
	// Dir is the absolute path of the folder to work in.
	Dir string
	// TempDir is a folder that is deleted afterwards.
	TempDir string
	Title   string
	// Model is empty for the tool's own default.
	Model    string
	ReadOnly bool
	// Env is what the tool would get without its adapter, as NAME=VALUE. The last
	// entry for a name counts.
	Env []string
	// Abort is called, from a writer of the Session, when the tool should be
	// killed. Conclude then says why.
	Abort func()
}

func (r Request) getenv(name string) (string, bool) {
	for _, variable := range slices.Backward(r.Env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// Session says how to launch a tool, and follows it.
type Session struct {
	// Args follow the program's name.
	Args []string
	// Env overrides the Request's.
	Env []string
	// Stdout and Stderr must be given the tool's output. They never fail.
	Stdout, Stderr io.Writer
	// Conclude removes the tool's litter from the folder and judges its work.
	// Call it once, when the tool's processes are gone, however they ended.
	Conclude func(Exit) Outcome
}

// Exit is how a tool's process ended.
type Exit struct {
	// Code is negative if it did not exit by itself.
	Code int
	// Stderr is the end of what it wrote there.
	Stderr string
}

// Outcome is what a tool achieved.
type Outcome struct {
	// Answer may be partial when there is a Problem.
	Answer string
	// Usage is nil if the tool reported none.
	Usage *heddlev1.Usage
	// Problem is why the work failed, or empty. It is not masked or shortened.
	Problem string
}

// Start prepares one launch of the named tool, just before it happens.
func Start(tool string, r Request) (*Session, error) { return adapterFor(tool).start(r) }

// Render returns a writer that turns the tool's stdout into readable steps on
// w. Whatever it does not understand passes through unchanged, and making text
// safe for a terminal is left to w. Close flushes, and does not close w.
func Render(tool string, w io.Writer) io.WriteCloser { return adapterFor(tool).render(w) }
