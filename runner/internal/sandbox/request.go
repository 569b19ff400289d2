package sandbox

import (
	"slices"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/agent/supervise"
	"github.com/heddle-run/heddle/runner/internal/launch"
	"github.com/heddle-run/heddle/runner/internal/sandbox/network"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// This file says what one launch is given. Two that are given the same have equal requests.

func (a *Attempt) request(s start) policy.Request {
	paths := s.Paths
	r := policy.Request{
		Variables: slices.DeleteFunc(slices.Clone(s.process.Env), func(variable string) bool {
			return strings.HasPrefix(variable, "HEDDLE_")
		}),
		Dir:      paths.Dir,
		Shown:    paths.Shown,
		Lent:     paths.Lent,
		Direct:   a.isDirect(),
		ReadOnly: s.ReadOnly,
		Frozen:   s.Frozen,
		Private:  paths.Private,
		Read:     present(paths.GitObjects, paths.GitHistory, paths.Skills, paths.SkillBridge, paths.SkillSocket),
		Write:    present(paths.Temp),
		State:    a.box.machine.config.State,
		Homes:    a.box.machine.homes,
	}
	if a.coversProject && r.Shown == "" { // It works at the checkout's real path, and finds it at both.
		r.Shown = a.project()
		r.KeepsDir = true
	}
	for _, program := range present(paths.Program, paths.Agent) {
		if !policy.Within(program, paths.Dir) {
			r.Read = append(r.Read, program)
		}
	}
	if len(a.lease.GetTask().GetServices()) > 0 { // Each runs under a copy of this program.
		own, _ := supervise.OwnProgram()
		r.Read = append(r.Read, own)
	}
	if s.Role != launch.AsAgent {
		r.Write = append(r.Write, a.box.folders.scripts())
	}
	if s.Role != launch.AsSetup {
		r.Write = append(r.Write, present(paths.PlanDir())...)
	}
	r.Read = append(r.Read, s.asked.GetRead()...)
	r.Write = append(r.Write, s.asked.GetWrite()...)
	if s.Role == launch.AsSetup || s.ReadOnly {
		return r
	}
	for _, entry := range paths.Claimed {
		// In a direct workspace, the task's own files are claimed too.
		if path := policy.Literal(entry); !r.Direct || !policy.Within(path, r.Dir) {
			r.Claimed = append(r.Claimed, path)
		}
	}
	return r
}

var proxyVariables = []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"}

func networkRules(s start) network.Rules {
	rules := network.Rules{
		Ports:     s.asked.GetPorts(),
		Network:   s.asked.GetNetwork(),
		Endpoints: append(present(s.Paths.ModelURL), s.Paths.Endpoints...),
	}
	for _, name := range proxyVariables {
		rules.Proxies = append(rules.Proxies, present(environ.Lookup(s.process.Env, name))...)
	}
	return rules
}

// present returns those of values that are not empty.
func present(values ...string) []string {
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}
