package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/manifest"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/fault"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/sandbox/explain"
	"github.com/heddle-run/heddle/runner/internal/sandbox/network"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// maxHosts bounds each list of hosts in a record.
const maxHosts = 100

// findings are what the sandbox has noticed of an attempt's launches.
type findings struct {
	// latest is the launch that ran last, which is the one that a failure is likely to come from.
	latest explain.Launch
	use    network.Use
	// broken is the first thing that keeps the attempt from being a success.
	broken       error
	reservations []*heddlev1.Reservation
}

func (f *findings) fail(err error) {
	if f.broken == nil {
		f.broken = err
	}
}

func (f *findings) reserve(concern, suggestion string) {
	if !slices.ContainsFunc(f.reservations, func(r *heddlev1.Reservation) bool { return r.GetConcern() == concern }) {
		f.reservations = append(f.reservations, &heddlev1.Reservation{Concern: concern, Suggestion: suggestion})
	}
}

// noteLaunch takes in what a launch was given, and what it did on the network.
func (f *findings) noteLaunch(role launch.Role, p policy.Policy, use network.Use, passed bool) {
	f.latest = explain.Launch{Policy: p, Refused: use.Refused, IsSetup: role == launch.AsSetup}
	f.use.Omitted += use.Omitted
	f.use.Reached = addSorted(f.use.Reached, use.Reached, strings.Compare, &f.use.Omitted)
	f.use.Refused = addSorted(f.use.Refused, use.Refused,
		func(a, b network.Refusal) int { return strings.Compare(a.String(), b.String()) }, &f.use.Omitted)
	if ports := f.latest.HostServers(); passed && role == launch.AsCommand && ports != "" {
		f.reserve("it passed after the sandbox refused it a server on the host's loopback, so it may have skipped "+
			"tests: port "+ports, "if it needs that server, add `sandbox: {ports: ["+ports+"]}`, or start one in `services`")
	}
}

func addSorted[T any](list, more []T, compare func(a, b T) int, omitted *int) []T {
	for _, item := range more {
		switch i, found := slices.BinarySearchFunc(list, item, compare); {
		case found:
		case len(list) == maxHosts:
			*omitted++
		default:
			list = slices.Insert(list, i, item)
		}
	}
	return list
}

// noteStrays takes in the files that a launch has written where they do not last.
func (f *findings) noteStrays(role launch.Role, p policy.Policy, paths []string) {
	if len(paths) == 0 {
		return
	}
	line := explain.Launch{Policy: p}.LineToKeep(paths)
	for i, path := range paths {
		paths[i] = p.Abbreviate(path)
	}
	if role == launch.AsAgent {
		f.reserve("the agent changed files outside its workspace, and the sandbox has dropped that: "+manifest.List(paths),
			"to keep such a change, add "+line)
		return
	}
	f.fail(fault.New(fault.Scope, "changed files outside its workspace, and the sandbox has dropped that: %s; "+
		"to keep it, name the path in `sandbox.write`, as in %s", manifest.List(paths), line))
}

// undoSteering sets aside those of paths that a launch has made in the user's repository.
func (f *findings) undoSteering(paths []string) {
	for _, path := range paths {
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		aside, err := os.MkdirTemp(filepath.Dir(path), "refused-")
		if err == nil {
			err = os.Rename(path, aside+"/made-by-a-task")
		}
		if err != nil {
			f.fail(fmt.Errorf("the task made %s, which decides what your git runs; remove it: %w", path, err))
		}
		f.fail(fault.New(fault.Scope, "made %s, which decides what your git runs, so that was moved to %s; "+
			"only a task with `sandbox: off` may change git's hooks and settings", path, aside))
	}
}

// Judge says whether work that ended well is a success, as far as the sandbox can tell.
// checked is the end of what the task's commands printed.
func (a *Attempt) Judge(checked string) ([]*heddlev1.Reservation, error) {
	if socket := a.latest.HiddenSocket(checked); socket != "" {
		a.reserve("it passed without a server of the host that it looked for, so it may have skipped tests: "+socket,
			"if it needs that server, add "+a.latest.Line("read", socket))
	}
	if a.level == None && !a.isOff() {
		a.reserve("it ran without a sandbox, since this machine has none",
			"`heddle doctor` there gives the step to one; `--sandbox off` says that you want none")
	}
	if why := a.box.machine.openSockets; why != nil && a.level != None {
		a.reserve("it could have left its sandbox by a socket of the host, such as Docker's, since "+why.Error(),
			"`heddle doctor` there gives the step to the full sandbox, which closes those")
	}
	return a.reservations, a.broken
}

// IsSound reports whether nothing has gone wrong so far, and every process is known to be gone.
func (a *Attempt) IsSound() bool { return a.broken == nil && !a.doubt }

// Explain returns the likely causes of a failure that lie in the sandbox, the likeliest first.
func (a *Attempt) Explain(f explain.Failure) []string { return a.latest.Causes(f) }

// Network returns where the attempt's processes connected, or nil.
func (a *Attempt) Network() *heddlev1.NetworkUse { return a.use.Proto() }
