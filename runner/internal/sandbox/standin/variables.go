package standin

import (
	"cmp"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/heddle-run/heddle/internal/agent/environ"
	"github.com/heddle-run/heddle/internal/files/tree"
	"github.com/heddle-run/heddle/runner/internal/sandbox/policy"
)

// hostSettings maps the host's own files of settings to the variables that name others.
var hostSettings = map[string]string{
	"/etc/gitconfig": "GIT_CONFIG_SYSTEM", "/etc/pip.conf": "PIP_CONFIG_FILE", "/etc/uv/uv.toml": "UV_CONFIG_FILE",
	"/etc/npmrc": "NPM_CONFIG_GLOBALCONFIG", "/usr/etc/npmrc": "NPM_CONFIG_GLOBALCONFIG",
	"/usr/local/etc/npmrc": "NPM_CONFIG_GLOBALCONFIG",
}

// Variables returns those of given that must differ for a process to find the Home, and those that it needs besides.
func (h *Home) Variables(given []string) (changed []string) {
	for _, variable := range given {
		name, value, _ := strings.Cut(variable, "=")
		if !filepath.IsAbs(value) && name != "PATH" {
			continue
		}
		var paths []string
		for _, path := range filepath.SplitList(value) {
			own := h.Translate(path)
			paths = append(paths, own)
			if name == "PATH" && own != path { // A cache starts without the host's programs.
				paths = append(paths, path)
			}
		}
		if now := strings.Join(paths, ":"); now != value {
			changed = append(changed, name+"="+now)
		}
	}
	for _, path := range h.Policy.Scrubbed {
		if name := hostSettings[path]; name != "" && environ.Lookup(given, name) == "" {
			changed = append(changed, name+"="+h.At(path))
		}
	}
	return append(changed, h.goVariables(func(name string) string { return environ.Lookup(given, name) })...)
}

// goModules returns where the store has Go's modules.
func (s Store) goModules() string { return filepath.Join(string(s), "go-modules") }

// goVariables give commands one path to their modules in every slot, since that is part of what
// Go's build cache knows a package by. They also have Go take modules from those at hand.
func (h *Home) goVariables(getenv func(string) string) (variables []string) {
	settings := h.read(cmp.Or(getenv("GOENV"),
		filepath.Join(cmp.Or(getenv("XDG_CONFIG_HOME"), h.Policy.Home+"/.config"), "go/env")))
	setting := func(name string) string {
		return cmp.Or(getenv(name), environ.Lookup(strings.Split(settings, "\n"), name))
	}
	goPath, _, _ := strings.Cut(cmp.Or(setting("GOPATH"), h.Policy.Home+"/go"), ":")
	hosts := policy.Resolve(cmp.Or(setting("GOMODCACHE"), goPath+"/pkg/mod"))
	if h.Policy.Rules.At(hosts).Access != policy.Own {
		return nil
	}
	own := h.Store.goModules()
	sources := []string{hosts}
	if h.IsAgents {
		sources = append(sources, own)
		own = h.At(hosts)
	}
	var proxies []string
	for _, dir := range sources {
		if dir += "/cache/download"; kindOf(dir) == folder {
			proxies = append(proxies, (&url.URL{Scheme: "file", Path: dir}).String())
		}
	}
	if proxies != nil {
		proxies = append(proxies, cmp.Or(setting("GOPROXY"), "https://proxy.golang.org,direct"))
		variables = append(variables, "GOPROXY="+strings.Join(proxies, ","))
	}
	return append(variables, "GOMODCACHE="+own)
}

// read returns a small file as the launch has it, or "".
func (h *Home) read(path string) string {
	path = policy.Resolve(path)
	if rule := h.Policy.Rules.At(path); rule.Conceals() {
		return string(rule.Content)
	}
	if h.Setup != "" && isPlainFolder(filepath.Dir(h.Setup+path)) && kindOf(h.Setup+path) == file {
		path = h.Setup + path
	}
	in, err := tree.OpenContent(path, tree.Regular)
	if err != nil {
		return ""
	}
	defer in.Close()
	text, _ := io.ReadAll(io.LimitReader(in, largestSetting))
	return string(text)
}
