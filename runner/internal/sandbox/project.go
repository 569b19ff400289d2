package sandbox

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/core/repo"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// This file has the reasons not to work at the path of the user's project.

// reposDir is where the tasks of a fetched repository find their checkout, on every runner.
const reposDir = "/heddle-work"

// ProjectKey is the same for the leases whose checkouts and caches may serve each other.
func ProjectKey(lease *heddlev1.Lease) string {
	if url := lease.GetWorkspace().GetRepo(); url != "" {
		return repo.Key(url) + "#" + string(lease.GetSnapshot().GetSubfolder())
	}
	return lease.GetWorkspace().GetPath()
}

// project returns the path of the user's project. A fetched repository is given one, since
// build caches go by the paths of their sources.
func (a *Attempt) project() string {
	if u, err := repo.Parse(a.lease.GetWorkspace().GetRepo()); err == nil {
		return filepath.Join(reposDir, u.Segments[len(u.Segments)-1])
	}
	return a.lease.GetWorkspace().GetPath()
}

// locate returns the real paths for those of a plan.
func locate(home string, lists ...[]string) (paths []string) {
	for _, path := range slices.Concat(lists...) {
		paths = append(paths, policy.Policy{Home: home}.Locate(path))
	}
	return paths
}

// writablePaths are those of the host that the plan opens to any launch of the attempt.
func (a *Attempt) writablePaths(home string) []string {
	paths := locate(home, a.lease.GetTask().GetSandbox().GetWrite(), a.lease.GetWorkspace().GetSandbox().GetWrite())
	for _, claimed := range a.lease.GetRealPaths() {
		paths = append(paths, policy.Literal(claimed.GetResolved()))
	}
	return paths
}

// writesIntoProject reports whether the attempt is to change the user's own files, which a checkout would cover.
func (a *Attempt) writesIntoProject(home string) bool {
	return slices.ContainsFunc(a.writablePaths(home), func(path string) bool {
		return policy.Within(path, policy.Resolve(a.project()))
	})
}

// needsRealPath reports whether something outside the sandbox must find the checkout by the name that the task uses.
// An unconfined setup puts that name into what it makes. Docker would take `-v $PWD:/src` for the user's own files.
func (a *Attempt) needsRealPath(home string) bool {
	setups := a.lease.GetWorkspace().GetSandbox()
	readable := locate(home, a.lease.GetTask().GetSandbox().GetRead(), setups.GetRead())
	return setups.GetOff() || slices.ContainsFunc(append(readable, a.writablePaths(home)...), opensContainers)
}

// engineSockets are where container engines take calls, below a folder that a plan may name.
var engineSockets = []string{"docker.sock", "run/docker.sock", "default/docker.sock", "podman.sock", "podman/podman.sock"}

// opensContainers reports whether path is the socket of such an engine, or a folder that has one.
func opensContainers(path string) bool {
	if name := filepath.Base(path); strings.Contains(name, "docker") || strings.Contains(name, "podman") {
		if policy.IsSocket(path) {
			return true
		}
	}
	return slices.ContainsFunc(engineSockets, func(name string) bool { return policy.IsSocket(filepath.Join(path, name)) })
}
