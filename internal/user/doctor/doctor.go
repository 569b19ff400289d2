// Package doctor owns the search for what is wrong with a set-up: the home, the
// controller and its fleet, the sandbox, agent tools, keys, the gateway and git.
// It mends nothing, and leaves no state in a home that had none.
package doctor

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/heddle-run/heddle/internal/base/mask"
	"github.com/heddle-run/heddle/internal/core/shell"
	"github.com/heddle-run/heddle/internal/user/home"
)

const (
	// patience bounds each step. A tool can take many seconds to say its version.
	patience = 30 * time.Second
	// minFree leaves room for a few checkouts.
	minFree = 256 << 20
)

// Level says how bad a finding is.
type Level string

// A Note is worth knowing, and only a Problem keeps work from being done.
const (
	OK      Level = "ok"
	Note    Level = "note"
	Problem Level = "problem"
)

// Area is the part of a set-up that a finding is about.
type Area string

// The areas, in the order of a report.
const (
	Home       Area = "home"
	Controller Area = "controller"
	Runners    Area = "runners"
	Producers  Area = "producers"
	Sandbox    Area = "sandbox"
	Tools      Area = "tools"
	Gateway    Area = "gateway"
	Git        Area = "git"
)

// Finding is the result of one check.
type Finding struct {
	Area  Area   `json:"area"`
	Level Level  `json:"level"`
	Text  string `json:"text"`
	// Mend says what to do, unless Level is OK.
	Mend string `json:"mend"`
}

func (a Area) ok(format string, args ...any) Finding {
	return Finding{Area: a, Level: OK, Text: fmt.Sprintf(format, args...)}
}

func (a Area) note(text, mend string) Finding    { return Finding{a, Note, text, mend} }
func (a Area) problem(text, mend string) Finding { return Finding{a, Problem, text, mend} }

// exam is one look at the set-up that the environment describes.
type exam struct {
	executable, version string
	now                 time.Time
	patience            time.Duration
	minFree             uint64
	home                home.Dir
}

// Examine runs every check. executable is the heddle program, which may be started
// as a laptop's controller if the home has state, and version is its release.
func Examine(ctx context.Context, executable, version string) []Finding {
	return exam{executable: executable, version: version, now: time.Now(), patience: patience, minFree: minFree}.run(ctx)
}

func (e exam) run(ctx context.Context) []Finding {
	var err error
	if e.home, err = home.Find(""); err != nil {
		return []Finding{Home.problem(err.Error(), "set HEDDLE_HOME or HOME")}
	}
	// The home comes first, since a controller that starts may change it.
	findings := e.checkHome()
	checks := []func(context.Context) []Finding{e.checkController, e.checkSandbox, e.checkTools, checkGateway, checkGit}
	findings = append(findings, inParallel(checks, func(check func(context.Context) []Finding) []Finding {
		ctx, cancel := context.WithTimeoutCause(ctx, e.patience, fmt.Errorf("no answer within %v", e.patience))
		defer cancel()
		return check(ctx)
	})...)
	// Tools and servers may repeat what they were given.
	secrets := mask.New(append(mask.Suspects(os.Environ()), token())...)
	for i := range findings {
		findings[i].Text = secrets.Hide(findings[i].Text)
	}
	return findings
}

// inParallel checks all subjects in parallel, and keeps their order.
func inParallel[T any](subjects []T, check func(T) []Finding) []Finding {
	results := make([][]Finding, len(subjects))
	var checking sync.WaitGroup
	for i, subject := range subjects {
		checking.Go(func() { results[i] = check(subject) })
	}
	checking.Wait()
	return slices.Concat(results...)
}

func token() string { return strings.TrimSpace(os.Getenv("HEDDLE_TOKEN")) }

// command returns a command line that can be pasted, in backquotes.
func command(args ...string) string {
	for i, arg := range args {
		args[i] = shell.Word(arg)
	}
	return "`" + strings.Join(args, " ") + "`"
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
