package plan

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"
	"mvdan.cc/sh/v3/syntax"

	"github.com/heddle-run/heddle/internal/base/lazy"
	heddlev1 "github.com/heddle-run/heddle/proto/heddle/v1"
)

const (
	maxServices      = 16
	maxSecrets       = 64
	maxHostPaths     = 64 // of read, and of write
	maxPorts         = 64
	maxHosts         = 256
	maxPort          = 65535
	maxHostPathBytes = 4095
	maxHostBytes     = 253
)

// The last label has a letter, so that a mistyped address is not taken for a name.
var hostName = lazy.Regexp(`^(\*\.)?([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_-]*[a-z][a-z0-9_-]*$`)

func (c *checker) checkServices(task int, services []*heddlev1.Service, hostPorts []uint32) {
	if len(services) > maxServices {
		c.rule(task, "services", fmt.Errorf("has more than the limit of %d services", maxServices))
		return
	}
	var taken []uint32
	for _, service := range services {
		if err := checkInstruction(service.GetRun()); err != nil {
			c.rule(task, "services", fmt.Errorf("has a service whose run %w", err))
		}
		switch port := service.GetPort(); {
		case port == 0 || port > maxPort:
			c.rule(task, "services", fmt.Errorf("has a service without a port from 1 to %d: "+
				"add the one that it listens on, which tells when it is up", maxPort))
		case slices.Contains(taken, port):
			c.rule(task, "services", fmt.Errorf("has port %d twice: give each service its own", port))
		case slices.Contains(hostPorts, port):
			c.rule(task, "services", fmt.Errorf("has port %d, which sandbox.ports gives to the host's server: keep one", port))
		}
		taken = append(taken, service.GetPort())
	}
}

func (c *checker) checkSecrets(task int, secrets *heddlev1.SecretList) {
	if len(secrets.GetNames()) > maxSecrets {
		c.rule(task, "secrets", fmt.Errorf("has more than the limit of %d names", maxSecrets))
		return
	}
	for _, name := range secrets.GetNames() {
		if err := checkSecretName(name); err != nil {
			c.report(place{task, "secrets", name}, err)
		}
	}
}

// checkSecretName quotes no entry that may be the secret itself.
func checkSecretName(name string) error {
	switch bare := strings.Trim(name, "${}"); {
	case bare != name && syntax.ValidName(bare):
		return fmt.Errorf("has %.80q: write the name alone, as in %.80s", name, bare)
	case !syntax.ValidName(name) || len(name) > maxNameBytes:
		return errors.New("has an entry that is not a variable's name: list names alone, as in [NPM_TOKEN], " +
			"and set their values where the runner starts")
	case strings.HasPrefix(name, "HEDDLE_"):
		return fmt.Errorf("has %s, but Heddle's own variables are never given to a task: remove it", name)
	}
	return nil
}

func (c *checker) checkSandbox(task int, sandbox *heddlev1.Sandbox) {
	if sandbox == nil {
		return
	}
	if sandbox.GetOff() && !proto.Equal(sandbox, &heddlev1.Sandbox{Off: true}) {
		c.rule(task, "sandbox", errors.New("is off, and so can have no other key"))
	}
	rule := func(key string, err error) {
		if err != nil {
			c.rule(task, "sandbox", sentencef("sandbox.%s %w", key, err))
		}
	}
	rule("read", checkList(sandbox.GetRead(), maxHostPaths, checkHostPath))
	rule("write", checkList(sandbox.GetWrite(), maxHostPaths, checkHostPath))
	rule("ports", checkList(sandbox.GetPorts(), maxPorts, checkPort))
	rule("network", checkList(sandbox.GetNetwork().GetHosts(), maxHosts, checkHost))
}

func checkList[T comparable](entries []T, limit int, check func(T) error) error {
	if len(entries) > limit {
		return fmt.Errorf("has more than the limit of %d entries", limit)
	}
	for i, entry := range entries {
		if err := check(entry); err != nil {
			return err
		}
		if slices.Contains(entries[:i], entry) {
			return fmt.Errorf("has %v twice: remove one", entry)
		}
	}
	return nil
}

func checkPort(port uint32) error {
	if port == 0 || port > maxPort {
		return fmt.Errorf("has %d, which is not a port from 1 to %d", port, maxPort)
	}
	return nil
}

func checkHostPath(entry string) error {
	if err := checkText(entry, maxHostPathBytes); err != nil {
		return fmt.Errorf("has a path that %w", err)
	}
	var fault string
	switch {
	case entry == "/" || entry == "~":
		fault = "is too much: name what the task needs in it, or write sandbox: off"
	case strings.HasPrefix(entry, "$"):
		fault = "starts with a variable, which no shell expands here: start it with / or ~/"
	case !path.IsAbs(entry) && !strings.HasPrefix(entry, "~/"):
		fault = "must start with / or ~/; a task reads all of its workspace, and writes says what it may change there"
	case strings.ContainsAny(entry, "*?[{"):
		fault = "is a pattern: name a file, or a folder for all that is in it"
	case strings.ContainsFunc(entry, unicode.IsControl):
		fault = "holds a control character"
	case path.Clean(entry) != entry:
		fault = `must be written without "." and ".." parts or a spare "/"`
	default:
		return nil
	}
	return fmt.Errorf("has %.200q, which %s", entry, fault)
}

func checkHost(host string) error {
	address, notAddress := netip.ParseAddr(host)
	var fault string
	switch {
	case address.IsLoopback() || address.IsUnspecified() || host == "localhost" || strings.HasSuffix(host, ".localhost"):
		fault = "is the host's loopback: name the server's port in sandbox.ports"
	case address.IsLinkLocalUnicast() || address.Zone() != "":
		fault = "is a link-local address, and no confined task reaches those"
	case notAddress == nil && host == cleanHost(host), len(host) <= maxHostBytes && hostName().MatchString(host):
		return nil
	case host == "*":
		fault = "is no host: write network: all"
	case strings.HasPrefix(host, "."):
		fault = fmt.Sprintf(`starts with a dot: write "*%.80s"`, host)
	case isAddressRange(host):
		fault = "is a range: list each address"
	case hostIn(host) != "":
		// A URL is not quoted, since it may hold a password.
		return fmt.Errorf("takes hosts alone, with no scheme, port or path: write %.200q", hostIn(host))
	case strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII }):
		fault = "is not ASCII: write the name's xn-- form"
	default:
		fault = `is no host: write a name, "*." and a suffix, or an IP address`
	}
	return fmt.Errorf("has %.200q, which %s", host, fault)
}

func isAddressRange(text string) bool {
	_, err := netip.ParsePrefix(text)
	return err == nil
}

// hostIn returns the host of a URL or of HOST:PORT, and otherwise "".
func hostIn(text string) string {
	address := text
	if !strings.Contains(text, "://") {
		address = "//" + text
	}
	parts, err := url.Parse(address)
	if err != nil || parts.Hostname() == text {
		return ""
	}
	return parts.Hostname()
}

// checkSetupAccess holds the rules of the workspace's own secrets and sandbox.
func (c *checker) checkSetupAccess(w *heddlev1.Workspace) {
	c.checkSecrets(noTask, w.GetSecrets())
	c.checkSandbox(noTask, w.GetSandbox())
	if w.GetSetup() != "" {
		return
	}
	onlySetup := errors.New("is for setup alone, and there is none: for tasks, put it in a task or in defaults")
	if w.GetSecrets() != nil {
		c.rule(noTask, "secrets", onlySetup)
	}
	if w.GetSandbox() != nil {
		c.rule(noTask, "sandbox", onlySetup)
	}
}
