package plan

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/heddle-run/heddle/internal/text/yamlfile"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

// This file reads the keys services, secrets and sandbox. sandboxrules.go checks them.

// inner returns a reader of a map that stands under a key of r's section.
func (r *reader) inner(key string, s *section) *reader {
	return &reader{compiler: r.compiler, section: s, owner: r.owner, task: r.task, item: r.item, outer: r, outerKey: key}
}

// innerSection reports a map's unknown keys once, however many tasks share it.
func (c *compiler) innerSection(what string, n *yamlfile.Node, keys vocabulary) *section {
	if c.inners[n] == nil {
		c.inners[n], _ = newSection(c.report, what, n, keys)
	}
	return &section{line: n.Line, fields: c.inners[n].fields}
}

func (r *reader) readServices() (services []*heddlev1.Service) {
	n := r.value("services")
	if n == nil {
		return nil
	}
	items := n.Items
	if n.Kind != yamlfile.List {
		items = []*yamlfile.Node{n}
	}
	for _, item := range items {
		if !r.spend(1) {
			break
		}
		if item.Kind != yamlfile.Map {
			r.fault(item.Line, "services", errors.New("must give a command and its port, as in [{run: npm start, port: 3000}]"))
			continue
		}
		service := r.inner("services", r.innerSection("a service", item, serviceKeys))
		port, _ := parsed(service, "port", parsePort)
		services = append(services, &heddlev1.Service{Run: service.script("run"), Port: port})
	}
	return services
}

func parsePort(text string) (uint32, error) {
	port, err := yamlfile.ParseCount(text)
	if err != nil || checkPort(port) != nil {
		return 0, fmt.Errorf("must be a number from 1 to %d, not %.40q", maxPort, text)
	}
	return port, nil
}

func (r *reader) readSecrets() *heddlev1.SecretList {
	if r.value("secrets") == nil {
		return nil
	}
	names := distinct(r.texts("secrets"))
	if len(names) == 1 && meansNone(names[0]) {
		names = nil
	}
	return &heddlev1.SecretList{Names: names}
}

func meansNone(text string) bool {
	on, err := yamlfile.ParseBool(text)
	return err == nil && !on || strings.EqualFold(text, "none")
}

func meansAll(text string) bool {
	on, _ := yamlfile.ParseBool(text)
	return on || strings.EqualFold(text, "all")
}

// readSandbox returns nil for the default. A task's keys go on top of the default ones.
func (r *reader) readSandbox() *heddlev1.Sandbox {
	n := r.value("sandbox")
	if n == nil {
		return nil
	}
	if n.Kind == yamlfile.Scalar {
		if on, ok := parsed(r, "sandbox", parseSandboxSwitch); ok && !on {
			return &heddlev1.Sandbox{Off: true}
		}
	}
	keys := r.sandboxSection(r.own("sandbox"))
	keys.defaults = r.sandboxSection(r.defaults.own("sandbox"))
	inner := r.inner("sandbox", keys)
	sandbox := &heddlev1.Sandbox{
		Read:    inner.readHostPaths("read"),
		Write:   inner.readHostPaths("write"),
		Ports:   inner.readPorts(),
		Network: inner.readNetwork(),
	}
	if proto.Size(sandbox) == 0 {
		return nil
	}
	return sandbox
}

func (r *reader) sandboxSection(n *yamlfile.Node) *section {
	if n == nil || n.Kind == yamlfile.Scalar {
		return &section{}
	}
	return r.innerSection("sandbox", n, sandboxKeys)
}

func parseSandboxSwitch(text string) (on bool, err error) {
	if on, err = yamlfile.ParseBool(text); err == nil {
		return on, nil
	}
	if strings.EqualFold(text, "strict") {
		return false, errors.New("cannot be strict, which is a runner's mode: remove it, and pass --sandbox strict")
	}
	return false, fmt.Errorf("must be off, on, or a map with read, write, ports or network, not %.40q", text)
}

func (r *reader) readHostPaths(key string) (paths []string) {
	r.each(key, func(entry string, line int) {
		entry = cleanHostPath(entry)
		if err := checkHostPath(entry); err != nil {
			r.fault(line, key, err)
			return
		}
		paths = append(paths, entry)
	})
	return distinct(paths)
}

// cleanHostPath leaves a path with ".." to be refused, since a link may stand before that.
func cleanHostPath(entry string) string {
	if !path.IsAbs(entry) && !strings.HasPrefix(entry, "~/") || slices.Contains(strings.Split(entry, "/"), "..") {
		return entry
	}
	return path.Clean(entry)
}

func (r *reader) readPorts() (ports []uint32) {
	r.each("ports", func(text string, line int) {
		port, err := parsePort(text)
		if err != nil {
			r.fault(line, "ports", fmt.Errorf("has %.40q: list single ports, each a number from 1 to %d", text, maxPort))
			return
		}
		ports = append(ports, port)
	})
	return ports
}

func (r *reader) readNetwork() *heddlev1.HostList {
	n := r.value("network")
	if n == nil {
		return nil
	}
	list := &heddlev1.HostList{}
	everywhere := false
	r.each("network", func(text string, line int) {
		if meansAll(text) || meansNone(text) {
			everywhere = meansAll(text)
			if len(n.Items) > 1 {
				r.fault(line, "network", fmt.Errorf("has %q among hosts: write it alone, or remove it", text))
			}
			return
		}
		host := cleanHost(text)
		if err := checkHost(host); err != nil {
			r.fault(line, "network", err)
			return
		}
		list.Hosts = append(list.Hosts, host)
	})
	if everywhere {
		return nil
	}
	list.Hosts = distinct(list.Hosts)
	return list
}

func cleanHost(text string) string {
	text = strings.TrimSpace(text)
	if address, err := netip.ParseAddr(strings.Trim(text, "[]")); err == nil {
		return address.Unmap().String()
	}
	return strings.ToLower(strings.TrimSuffix(text, "."))
}
