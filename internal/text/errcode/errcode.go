// Package errcode owns the codes of errors that a program may act on, or that
// have a next step. An error's own text says only what happened. Each front end
// adds the next step in its own words, which it chooses by the code.
package errcode

import (
	"errors"
	"maps"
	"slices"
	"strings"
)

// Code names one way in which things go wrong.
type Code struct {
	// Reason is its name on the wire, which never changes.
	Reason string
	// Facts name what an error with this code is about.
	Facts []string
	// Command is the next step for someone at a command line.
	Command Step
}

// Step is a next step, in which {heddle} stands for the program and {NAME} for a fact.
type Step string

var codes = map[string]*Code{}

func define(reason string, command Step, facts ...string) *Code {
	codes[reason] = &Code{Reason: reason, Facts: facts, Command: command}
	return codes[reason]
}

// Lookup returns nil for a reason that this release does not know.
func Lookup(reason string) *Code { return codes[reason] }

// Reasons lists the codes' names, sorted.
func Reasons() []string { return slices.Sorted(maps.Keys(codes)) }

// Error is an error with a code. It reads as its cause, and matches whatever that does.
type Error struct {
	Code  *Code
	Facts map[string]string
	Cause error
}

func (e *Error) Error() string { return e.Cause.Error() }
func (e *Error) Unwrap() error { return e.Cause }

// Wrap gives cause this code. The values are those of its Facts, in order.
func (c *Code) Wrap(cause error, values ...string) error {
	facts := map[string]string{}
	for i, name := range c.Facts {
		facts[name] = values[i]
	}
	return &Error{Code: c, Facts: facts, Cause: cause}
}

// Of returns the outermost code of err, or nil.
func Of(err error) *Code {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return nil
}

// Wording is how one front end words next steps.
type Wording struct {
	// Program is how the user calls heddle, if not by that name.
	Program string
	// Steps take the place of the codes' commands.
	Steps map[*Code]Step
}

// Explain returns the text of err, and then its next step if it has one.
func (w Wording) Explain(err error) string { return err.Error() + w.Next(err) }

// Next returns what Explain adds to the text of err.
func (w Wording) Next(err error) string {
	coded, ok := errors.AsType[*Error](err)
	if !ok {
		return ""
	}
	step, own := w.Steps[coded.Code]
	if !own {
		step = coded.Code.Command
	}
	fills := []string{"{heddle}", "heddle"}
	if w.Program != "" {
		fills[1] = w.Program
	}
	for name, value := range coded.Facts {
		fills = append(fills, "{"+name+"}", value)
	}
	return "; " + strings.NewReplacer(fills...).Replace(string(step))
}

// Explain words the next step of err as a command.
func Explain(err error) string { return Wording{}.Explain(err) }
