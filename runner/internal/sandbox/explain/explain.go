// Package explain finds the likely causes of a failure in what the sandbox refused or hid.
// The kernel does not report what a process failed to find, so this reads what was printed.
// It only ever adds advice to a failure.
package explain

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-run/heddle/internal/base/lazy"
	"github.com/heddle-run/heddle/runner/internal/sandbox/network"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// maxCauses is how many are worth reading.
const maxCauses = 3

// Launch is what one confined command was given and refused. Its zero value explains nothing.
type Launch struct {
	Policy  policy.Policy
	Refused []network.Refusal
	// IsSetup says that the workspace's keys hold for it, and not the task's.
	IsSetup bool
	// OutOfMemory says that the kernel has just ended a process for that, and MaxThreads how many it could have.
	OutOfMemory bool
	MaxThreads  int
	// Landlock is set at the level FILES.
	Landlock *Landlock
}

// Failure is what there is to read of one.
type Failure struct {
	// Output is the end of what was printed, and Script what was run.
	Output, Script string
	// Withheld are the variables of the runner that the task did not get.
	Withheld []string
}

// Causes returns each as a clause that ends with the line to add, the likeliest first.
func (l Launch) Causes(f Failure) []string {
	causes := slices.Concat(l.exhaustion(f.Output), l.landlockCauses(f.Output), l.refusedWrites(f.Output),
		l.hiddenPaths(f.Output), l.withheld(f), l.refusedHosts(), l.symptoms(f.Output), l.hiddenPaths(f.Script))
	var distinct []string
	for _, cause := range causes {
		if len(distinct) < maxCauses && !slices.Contains(distinct, cause) {
			distinct = append(distinct, cause)
		}
	}
	return distinct
}

// Line returns the line of a plan that gives a key of `sandbox` paths.
func (l Launch) Line(key string, paths ...string) string {
	var names []string
	for _, path := range paths {
		name := l.Policy.Abbreviate(path)
		if strings.ContainsAny(name, ",[]{}#:\"' \t\n") {
			name = strconv.Quote(name)
		}
		names = append(names, name)
	}
	return l.line("sandbox: {" + key + ": [" + strings.Join(names, ", ") + "]}")
}

// LineToKeep returns the line that lets a task write all of paths. Those that share
// a folder other than the home or the root are named by that.
func (l Launch) LineToKeep(paths []string) string {
	var named []string
	for _, path := range slices.SortedFunc(slices.Values(paths), policy.ComparePaths) {
		if len(named) > 0 {
			shared := named[len(named)-1]
			for !policy.Within(path, shared) {
				shared = filepath.Dir(shared)
			}
			if !policy.Within(l.Policy.Home, shared) && shared != "/" {
				named[len(named)-1] = shared
				continue
			}
		}
		named = append(named, path)
	}
	return l.Line("write", named...)
}

func (l Launch) line(text string) string {
	if l.IsSetup {
		return "`" + text + "` under `workspace`"
	}
	return "`" + text + "`"
}

var mentionedPath = lazy.Regexp("(?:^|[\\s'\"`‘(=<>:])((?:~|\\$HOME|\\$\\{HOME\\})?/[^\\s'\"`’:,;()<>]+)")

// ownDescriptor matches the links that lead elsewhere for each process.
var ownDescriptor = lazy.Regexp(`^/(dev/(std(in|out|err)$|fd/)|proc/)`)

// paths returns the paths in a text, as the policy has them.
func (l Launch) paths(text string) (paths []string) {
	const maxPaths = 200
	for _, match := range mentionedPath().FindAllStringSubmatch(l.Landlock.hostPaths(text), maxPaths) {
		start, rest, _ := strings.Cut(strings.TrimRight(match[1], "."), "/")
		if start != "" {
			start = l.Policy.Home
		}
		path := filepath.Join("/", start, rest)
		if !ownDescriptor().MatchString(path) {
			paths = append(paths, policy.Resolve(path))
		}
	}
	return paths
}

var refusedWrite = lazy.Regexp(`(?i)read-only file ?system|EROFS|resource busy|EBUSY|permission denied|EACCES|too large for defined data`)

func (l Launch) refusedWrites(output string) (causes []string) {
	for line := range strings.Lines(output) {
		if !refusedWrite().MatchString(line) {
			continue
		}
		for _, path := range append(l.paths(line), l.guardsIn(line)...) {
			switch rule := l.Policy.Rules.At(path); {
			case rule.Access == policy.Guard:
				causes = append(causes, fmt.Sprintf("the sandbox keeps %s read-only; only %s lifts that",
					l.Policy.Abbreviate(rule.Path), l.line("sandbox: off")))
			case rule.Access == policy.Read && isWritable(path):
				causes = append(causes, fmt.Sprintf("the sandbox keeps the host read-only; to write %s, add %s",
					l.Policy.Abbreviate(path), l.Line("write", path)))
			case rule.Access == policy.Write && rule.Path == path && rule.ShowsHost() && l.Landlock == nil:
				causes = append(causes, fmt.Sprintf("in the sandbox %s can be emptied, but not removed or replaced; "+
					"for that, add %s", l.Policy.Abbreviate(path), l.Line("write", filepath.Dir(path))))
			case rule.Access == policy.Own && l.Landlock == nil:
				if foreign := foreignOnTheWay(path, rule.Path); foreign != "" && isWritable(path) {
					causes = append(causes, fmt.Sprintf("the sandbox cannot copy %s, which has another owner or group than "+
						"the runner; `chown` it, or add %s", l.Policy.Abbreviate(foreign), l.Line("write", foreign)))
				}
			}
		}
	}
	return causes
}

// guardsIn returns the guarded paths that a line names by their ends, as in .git/config.
func (l Launch) guardsIn(line string) (paths []string) {
	for _, rule := range l.Policy.Rules {
		end := filepath.Join(filepath.Base(filepath.Dir(rule.Path)), filepath.Base(rule.Path))
		if rule.Access == policy.Guard && strings.Contains(line, end) {
			paths = append(paths, rule.Path)
		}
	}
	return paths
}

func (l Launch) hiddenPaths(text string) (causes []string) {
	for _, path := range l.paths(text) {
		rule := l.Policy.Rules.At(path)
		switch name := l.Policy.Abbreviate(path); {
		case !exists(path):
		case rule.Source != "" && rule.Access == policy.Write && !exists(rule.Source+strings.TrimPrefix(path, rule.Path)):
			relative, _ := filepath.Rel(rule.Path, path)
			causes = append(causes, fmt.Sprintf("the task has its checkout at your project's path, without %s; "+
				"if git ignores that, add `include: [%s]` under `workspace`", relative, relative))
		case rule.Access != policy.Hide || policy.IsShared(path):
		case l.Landlock != nil && rule.Path == l.Landlock.Project:
		case l.Policy.IsState(path):
			causes = append(causes, "the sandbox hides Heddle's own state, "+name+", from every task")
		default:
			causes = append(causes, fmt.Sprintf("the sandbox hides %s; to read it, add %s", name, l.Line("read", path)))
		}
	}
	return causes
}

// HiddenSocket returns a server of the host that a text names and that the sandbox hides, or "".
func (l Launch) HiddenSocket(text string) string {
	for _, path := range l.paths(text) {
		if l.Policy.Rules.At(path).Access == policy.Hide && !l.Policy.IsState(path) && policy.IsSocket(path) {
			return path
		}
	}
	return ""
}

func (l Launch) withheld(f Failure) (causes []string) {
	for _, name := range f.Withheld {
		if strings.Contains(f.Output, name) || strings.Contains(f.Script, name) {
			causes = append(causes, fmt.Sprintf("the task did not get the variable %s; to pass it, add %s",
				name, l.line("secrets: ["+name+"]")))
		}
	}
	return causes
}

// HostServers lists the ports of the host's loopback that were refused, as a plan would.
func (l Launch) HostServers() string {
	var ports []string
	for _, refusal := range l.Refused {
		port := strconv.Itoa(int(refusal.Port))
		if refusal.Kind == network.HostLoopback && !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	return strings.Join(ports, ", ")
}

func (l Launch) refusedHosts() (causes []string) {
	if ports := l.HostServers(); ports != "" {
		causes = append(causes, fmt.Sprintf("the sandbox refused the host's own server on port %s; to reach it, add %s",
			ports, l.line("sandbox: {ports: ["+ports+"]}")))
	}
	for _, refusal := range l.Refused {
		switch refusal.Kind {
		case network.Unlisted:
			causes = append(causes, fmt.Sprintf("the sandbox refused %s; to reach it, add it to %s",
				refusal.Host, l.line("sandbox.network")))
		case network.LinkLocal:
			causes = append(causes, fmt.Sprintf("the sandbox refused %s, where a cloud hands out its machine's credentials; "+
				"pass what the task needs in %s", refusal.Host, l.line("secrets")))
		}
	}
	return causes
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
